package search

import (
	"fmt"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

func TestAReservationIsBoughtAndNeverListed(t *testing.T) {
	pods := replicas("web", 1, 1000)
	plan := packed(t, engineOf(t), cluster.Snapshot{Pods: pods, Reservations: []model.Reservation{
		{Like: pods[0], Count: 3, Zone: "b"},
		{Requests: resources(99_000, 0), Count: 1}, // which no node holds
	}})
	assert.Equal(t, map[string]int64{"b": 4}, cpusBy(plan, byZone))
	assert.Equal(t, keys(pods), plan.Order)
	assert.Empty(t, plan.Left)
	assert.Equal(t, int64(1000), plan.Packings[0].Pods.Cpu().MilliValue())
}

func TestAReservationTakesNoPodsRoom(t *testing.T) {
	e, pods := engineOf(t), replicas("web", 2, 1000)
	node, err := e.Catalog.Template("only", model.Spec{Pool: "default", Offering: model.Offering{InstanceType: "small", Zone: "a", CapacityType: "on-demand"}})
	require.NoError(t, err)
	plan := packed(t, e, cluster.Snapshot{
		Pods: pods, Nodes: []*corev1.Node{node}, BuysNothing: true, Reservations: []model.Reservation{{Requests: resources(100, 0), Count: 20}},
	})
	assert.ElementsMatch(t, keys(pods), plan.Order)
}

func TestArrivalsThatShareAPodArePlacedAndLeftOutByName(t *testing.T) {
	like := replicas("web", 1, 1000)[0]
	plan := packed(t, engineOf(t), cluster.Snapshot{Arrivals: []model.Arrival{
		{Name: "first", Like: like, Zone: "c"}, {Name: "second", Like: like, Zone: "nowhere"}, {Name: "third", Like: like, Zone: "c"},
	}})
	assert.Equal(t, map[string]int64{"c": 2}, cpusBy(plan, byZone))
	assert.ElementsMatch(t, []string{"first", "third"}, plan.Order)
	require.Len(t, plan.Left, 1)
	assert.Equal(t, "second", plan.Left[0].Pod)
}

func TestALostNodeTakesNoPodButCountsAgainstLimits(t *testing.T) {
	e := engineOf(t)
	pool := constraints.Pool{Name: "default", Limits: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}}
	var err error
	e.Catalog, err = compile.NewCatalog(&instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{typeOf("small", 2, 0.1)}}, []constraints.Pool{pool}, nil, 0)
	require.NoError(t, err)
	node, err := e.Catalog.Template("lost", model.Spec{Pool: "default", Offering: model.Offering{InstanceType: "small", Zone: "a", CapacityType: "on-demand"}})
	require.NoError(t, err)
	plan := packed(t, e, cluster.Snapshot{Pods: replicas("web", 2, 2000), Nodes: []*corev1.Node{node}, Lost: sets.New("lost")})
	assert.Empty(t, plan.Existing)
	assert.Len(t, plan.Order, 1)
}

func TestADrillCallsRoomTightThatOnlyASearchFinds(t *testing.T) {
	e := engineOf(t)
	// These fill four medium nodes exactly, in threes.
	pods := lo.Map([]int64{1010, 1290, 1700, 1030, 1440, 1530, 1090, 1160, 1750, 1020, 1370, 1610}, func(milliCPU int64, i int) *corev1.Pod {
		return replicas(fmt.Sprint("app", i), 1, milliCPU)[0]
	})
	recovery := func(types ...string) compile.Recovery {
		s := cluster.Snapshot{Pods: pods, BuysNothing: true}
		for i, name := range types {
			node, err := e.Catalog.Template(fmt.Sprint(i), model.Spec{Pool: "default", Offering: model.Offering{InstanceType: name, Zone: "a", CapacityType: "on-demand"}})
			require.NoError(t, err)
			s.Nodes = append(s.Nodes, node)
		}
		compiled, err := e.Compile(s)
		require.NoError(t, err)
		recovery, err := compiled.NewDrill(solver.Default).Recover(compile.Loss{Nodes: sets.New("0"), Pods: keys(pods), Margin: keys(pods[:1])}, stopper(t.Context()))
		require.NoError(t, err)
		return recovery
	}
	assert.Len(t, recovery("large", "medium").Left, len(pods))
	tight := recovery("large", "medium", "medium", "medium", "medium")
	assert.Empty(t, tight.Left)
	assert.True(t, tight.Tight)
	assert.False(t, recovery("large", "large", "large", "large").Tight)
}
