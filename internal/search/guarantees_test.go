package search

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
)

// guardOf returns a guard whose solves are counted.
func guardOf(t *testing.T, e Engine, s cluster.Snapshot) (*guard, *solves) {
	t.Helper()
	g, err := newGuard(e, s, packed(t, e.Bare(), s))
	require.NoError(t, err)
	count := new(solves)
	g.engine.Observer = count
	return g, count
}

func TestAShareOfManyGroupsTakesFewSolves(t *testing.T) {
	const families, fraction = 100, 0.02
	var types []instancetype.InstanceType
	for family := range families {
		for _, cpus := range []int64{2, 16, 64} {
			types = append(types, typeOf(fmt.Sprint(family, "-", cpus), cpus, float64(cpus)*(1+float64(family)/1000)))
		}
	}
	e := engineOf(t, types...)
	e.Shares = []model.Share{{Keys: []string{typeKey}, Fraction: fraction}}
	g, count := guardOf(t, e, cluster.Snapshot{Pods: replicas("web", 30, 1000)})
	best, err := g.search(t.Context())
	require.NoError(t, err)
	assert.Empty(t, best.exempted)
	assert.LessOrEqual(t, largestShare(e.Shares[0], best), fraction)
	assert.Less(t, int(*count), 25, "one solve for each of the 50 groups that the share needs would be too many")
}

func TestAShareWithOneGroupOnOfferIsNotSearchedFor(t *testing.T) {
	e := engineOf(t)
	e.Shares = []model.Share{{Keys: []string{constraints.LabelCapacityType}, Fraction: 0.5}}
	g, count := guardOf(t, e, cluster.Snapshot{Pods: replicas("web", 12, 1000)})
	best, err := g.searchWhatHolds(t.Context())
	require.NoError(t, err)
	assert.True(t, best.fails(e.Shares[0].Guarantee()))
	assert.Equal(t, g.plain.Cost, best.cost())
	assert.Zero(t, *count)
}

func TestSurvivalThatHoldsForNoPodCostsNothingAndLeavesTheOtherGuarantees(t *testing.T) {
	s := cluster.Snapshot{Pods: replicas("web", 12, 1000)}
	for _, pod := range s.Pods {
		pod.Spec.NodeSelector = map[string]string{zoneKey: "a"}
	}
	e := engineOf(t)
	e.Growth = 0.5
	withHeadroom := packed(t, e, s)
	e.Survive = zoneKey
	plan := packed(t, e, s)
	assert.Equal(t, withHeadroom.Cost, plan.Cost)
	assert.Len(t, plan.Relaxed, 1+len(s.Pods))
	assert.Equal(t, model.Relaxation{Guarantee: survival(zoneKey), Rule: plan.Relaxed[0].Rule}, plan.Relaxed[0])
}

func TestRoomThatDrillsMissedIsBoughtAgainInOnePiece(t *testing.T) {
	// Both nodes are full and equally large, so the first loss buys a small node, and the second another.
	e := engineOf(t, typeOf("small", 2, 0.15), typeOf("medium", 4, 0.19))
	e.Survive = corev1.LabelHostname
	var s cluster.Snapshot
	for i, pods := range [][]*corev1.Pod{replicas("web", 2, 1000), replicas("api", 4, 1000)} {
		node, err := e.Catalog.Template(fmt.Sprint("node-", i), model.Spec{Pool: "default", Offering: model.Offering{InstanceType: "medium", Zone: "a", CapacityType: "on-demand"}})
		require.NoError(t, err)
		node.Status.Allocatable[corev1.ResourceCPU] = *resource.NewQuantity(int64(len(pods)), resource.DecimalSI)
		delete(node.Labels, typeKey)
		s.Nodes = append(s.Nodes, node)
		for _, pod := range pods {
			s.Pods = append(s.Pods, cluster.On(pod, node.Name))
		}
	}
	plan := packed(t, e, s)
	assert.Empty(t, plan.Relaxed)
	assert.Equal(t, 0.19, plan.Cost)
}

func TestCapsOnNodesFollowTheLoad(t *testing.T) {
	e := engineOf(t, typeOf("large", 8, 1), typeOf("huge", 64, 7))
	e.Survive = corev1.LabelHostname
	firstSize := func(pods []*corev1.Pod) compile.NodeSize {
		g, _ := guardOf(t, e, cluster.Snapshot{Pods: pods})
		sizes, err := g.nodeSizes(1)
		require.NoError(t, err)
		return sizes[0]
	}
	few, many := firstSize(replicas("web", 100, 1000)), firstSize(replicas("web", 3000, 1000))
	assert.Less(t, few.Whole, many.Whole)

	pods := append(replicas("web", 100, 1000), replicas("db", 1, 7000)...)
	assert.Less(t, firstSize(pods).Tied.MilliCPU, int64(7000))
	pods[100].Spec.NodeSelector = map[string]string{zoneKey: "a"}
	assert.GreaterOrEqual(t, firstSize(pods).Tied.MilliCPU, int64(7000), "a zone must have room for its largest pod")
}
