package binpack_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

func controlledBy(name string) podEdit {
	return func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name, Controller: new(true)}}
	}
}

func replicasOf(app string, n int, cpu string, edits ...podEdit) []*corev1.Pod {
	return podsOf(app, n, cpu, append(edits, controlledBy(app))...)
}

// placesOf returns the nodes and zones that a plan gives to an app's pods.
func placesOf(plan *binpack.Plan, app string) (nodes, zones sets.Set[string]) {
	nodes, zones = sets.New[string](), sets.New[string]()
	has := func(pods []string) bool {
		return slices.ContainsFunc(pods, func(pod string) bool { return strings.Contains(pod, "/"+app+"-") })
	}
	for i, packing := range plan.Packings {
		for j, n := range packing.Nodes {
			if has(n.Pods) {
				nodes.Insert(fmt.Sprint(i, "/", j))
				zones.Insert(packing.Zone)
			}
		}
	}
	for _, assignment := range plan.Existing {
		if has(assignment.Pods) {
			nodes.Insert(assignment.Node)
		}
	}
	return nodes, zones
}

func TestEveryReplicaThatIsLeftOutIsListed(t *testing.T) {
	pods := slices.Concat(replicasOf("a", 2, "3"), replicasOf("b", 4, "3"), replicasOf("c", 3, "3"))
	for nodes := range 4 {
		limit := constraints.Pool{Name: "default", Limits: corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(int64(4*nodes), resource.DecimalSI)}}
		plan := validPlan(t, catalogOf(typeOf("only", 4, 1)), binpack.Request{Pods: pods}, binpack.WithPools(limit))
		assert.Len(t, plan.Unschedulable, len(pods)-nodes)
	}
}

func TestReplicasStandApartWhereThatIsFree(t *testing.T) {
	oneSize := catalogOf(typeOf("only", 4, 1))
	for name, pods := range map[string][]*corev1.Pod{
		"of one size":   slices.Concat(replicasOf("a", 2, "2"), replicasOf("b", 2, "2"), replicasOf("c", 2, "2")),
		"of many sizes": slices.Concat(replicasOf("a", 2, "1900m"), replicasOf("b", 2, "1800m"), replicasOf("c", 2, "1700m")),
		"under a cap":   slices.Concat(replicasOf("a", 2, "2", holdingPort(80)), replicasOf("b", 2, "2"), replicasOf("c", 2, "2")),
	} {
		t.Run(name, func(t *testing.T) {
			plan := validPlan(t, oneSize, binpack.Request{Pods: pods})
			assert.Equal(t, 3, plan.NodeCount())
			for _, app := range []string{"a", "b", "c"} {
				nodes, zones := placesOf(plan, app)
				assert.Len(t, nodes, 2, app)
				assert.Len(t, zones, 2, app)
			}
		})
	}
}

func TestNothingIsBoughtToKeepReplicasApart(t *testing.T) {
	plan := validPlan(t, threeSizes(), binpack.Request{Pods: replicasOf("web", 3, "100m")})
	assert.Equal(t, 1, plan.NodeCount())
}

func TestAReplicaAvoidsItsRunningSiblings(t *testing.T) {
	const zone = corev1.LabelTopologyZone
	running := func(app, node string) []*corev1.Pod {
		return podsOf(app+"-on-"+node, 1, "1", runningOn(node), controlledBy(app))
	}
	for _, sibling := range []string{"n1", "n2"} {
		other := map[string]string{"n1": "n2", "n2": "n1"}[sibling]
		req := binpack.Request{
			Nodes: []*corev1.Node{nodeOf("n1", "4", zone, "a"), nodeOf("n2", "4", zone, "a")},
			Pods:  slices.Concat(running("web", sibling), running("api", other), replicasOf("web", 1, "1")),
		}
		assert.Equal(t, map[string]int{other: 1}, podsOnExisting(validPlan(t, threeSizes(), req)))
	}
	t.Run("when it needs a new node", func(t *testing.T) {
		req := binpack.Request{
			Nodes: []*corev1.Node{nodeOf("n1", "1", zone, "a"), nodeOf("n2", "8", zone, "b"), nodeOf("n3", "8", zone, "c")},
			Pods:  slices.Concat(running("web", "n1"), replicasOf("web", 1, "1")),
		}
		req.Nodes[1].Spec.Unschedulable, req.Nodes[2].Spec.Unschedulable = true, true
		_, zones := placesOf(validPlan(t, threeSizes(), req), "web")
		assert.Len(t, zones, 1)
		assert.NotContains(t, zones, "a", "the emptiest zone has its sibling")
	})
}

// Real workloads often differ only in their controllers, and random ones seldom do.
func TestPropertyPlansForAlikeWorkloadsVerify(t *testing.T) {
	t.Parallel()
	generate := func(seed uint64) *scenario.Scenario {
		s, random := scenario.Generate(seed, 20), rand.New(rand.NewPCG(seed, 0))
		for _, pod := range s.Pods {
			if len(pod.OwnerReferences) == 0 {
				controlledBy(fmt.Sprint("twin-", random.IntN(3)))(pod)
			}
		}
		return s
	}
	forSeeds(t, 160, generate, func(seed uint64, s *scenario.Scenario) error {
		options := []binpack.Option{binpack.WithEffort(binpack.EffortFast), binpack.WithUnsteered()}
		_, err := packAndVerify(t.Context(), s, options[:1+seed%2]...)
		return err
	})
}

func TestPropertyKeepingReplicasApartIsFreeAndValid(t *testing.T) {
	t.Parallel()
	generate := func(seed uint64) *scenario.Scenario { return scenario.Generate(seed, 40) }
	forSeeds(t, 60, generate, func(_ uint64, s *scenario.Scenario) error {
		planWith := func(controller func(*corev1.Pod) string) (*binpack.Plan, error) {
			owned := *s
			owned.Pods = nil
			for _, pod := range s.Pods {
				if pod = pod.DeepCopy(); pod.Spec.NodeName == "" && len(pod.OwnerReferences) == 0 {
					controlledBy(controller(pod))(pod)
				}
				owned.Pods = append(owned.Pods, pod)
			}
			return packAndVerify(t.Context(), &owned, binpack.WithEffort(binpack.EffortFast))
		}
		lone, loneErr := planWith(func(p *corev1.Pod) string { return p.Name })
		apart, err := planWith(func(p *corev1.Pod) string { return strings.Split(p.Name, "-")[0] })
		if err = cmp.Or(loneErr, err); err != nil {
			return err
		}
		if apart.Cost != lone.Cost || !lo.ElementsMatch(apart.Order, lone.Order) || !slices.Equal(apart.Relaxed, lone.Relaxed) {
			// Controllers also decide the order in which the search meets pods, so now and then it draws another plan.
			return fmt.Errorf("%w: it was not free:\n%s\n%s", errMissed, sketch(binpack.VerifyPlan(lone)), sketch(binpack.VerifyPlan(apart)))
		}
		return nil
	})
}
