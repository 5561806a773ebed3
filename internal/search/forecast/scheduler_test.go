package forecast

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

// schedule returns "pod node" for each binding, and checks that no tie decided it.
func schedule(t *testing.T, snapshot cluster.Snapshot) []string {
	results := lo.Times(8, func(seed int) []string {
		bindings, err := NewScheduler(rand.New(rand.NewPCG(uint64(seed), 0))).Schedule(snapshot)
		require.NoError(t, err)
		return lo.Map(bindings, func(b Binding, _ int) string { return b.Pod.Name + " " + b.Node })
	})
	for _, result := range results {
		require.Equal(t, results[0], result)
	}
	return results[0]
}

func on(node string) func(*corev1.Pod) { return func(p *corev1.Pod) { p.Spec.NodeName = node } }

func memory(amount string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = resource.MustParse(amount)
	}
}

func twoNodes(pods ...[]*corev1.Pod) cluster.Snapshot {
	return cluster.Snapshot{Pods: slices.Concat(pods...), Nodes: []*corev1.Node{machine("a", "4"), machine("b", "4")}}
}

func TestPodsGoByPriorityAndThenInTheirOrder(t *testing.T) {
	urgent := func(p *corev1.Pod) { p.Spec.Priority = new(int32(1)) }
	snapshot := twoNodes(replicas("z", 1, "2"), replicas("y", 1, "2"), replicas("urgent", 1, "2", urgent))
	snapshot.Closed = sets.New("a")
	assert.Equal(t, []string{"urgent0 b", "z0 b"}, schedule(t, snapshot))
}

func TestMissingRequestsCountForTheLeastAllocatedScore(t *testing.T) {
	silent := func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests = nil }
	beside := func(idle []*corev1.Pod) []string {
		return schedule(t, twoNodes(idle, replicas("busy", 1, "500m", memory("1Gi"), on("b")), replicas("web", 1, "500m", memory("1Gi"))))
	}
	assert.Equal(t, []string{"web0 b"}, beside(replicas("idle", 10, "0", silent, on("a"))))
	assert.Equal(t, []string{"web0 a"}, beside(replicas("idle", 10, "0", memory("0"), on("a"))), "a stated zero")
}

// Node a is in balance and stays nearly so. Node b is far from it, and the pod brings it closer.
func TestTheBalancedScoreFollowsTheNodesVersion(t *testing.T) {
	snapshot := twoNodes(
		replicas("even", 1, "1", memory("2Gi"), on("a")), replicas("cached", 1, "0", memory("4608Mi"), on("b")),
		replicas("web", 1, "600m", memory("0")))
	for version, node := range map[string]string{"": "a", "v1.35.9": "a", "v1.36.0-eks-4f2d": "b"} {
		snapshot.Nodes[1].Status.NodeInfo.KubeletVersion = version
		assert.Equal(t, []string{"web0 " + node}, schedule(t, snapshot), version)
	}
}

func TestAStoppingPodHoldsRoomAndRepelsButIsNotSpread(t *testing.T) {
	stopping := func(p *corev1.Pod) { p.Name, p.DeletionTimestamp = "old-"+p.Name, &metav1.Time{} }
	beside := func(cores string, change func(*corev1.Pod)) []string {
		snapshot := twoNodes(replicas("web", 2, "1", stopping, on("a")), replicas("web", 1, cores, change))
		snapshot.Nodes[1].Spec.Unschedulable = true
		return schedule(t, snapshot)
	}
	assert.Empty(t, beside("3", func(*corev1.Pod) {}))
	assert.Empty(t, beside("1", avoiding))
	assert.Equal(t, []string{"web0 a"}, beside("1", spreading))
}

func TestPreferencesAreScoredAndNotRequired(t *testing.T) {
	inB := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{"b"}},
	}}
	near := func(app string) []corev1.WeightedPodAffinityTerm {
		return []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: terms(app)[0]}}
	}
	for name, affinity := range map[string]*corev1.Affinity{
		"node":          {NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 1, Preference: inB}}}},
		"affinity":      {PodAffinity: &corev1.PodAffinity{PreferredDuringSchedulingIgnoredDuringExecution: near("db")}},
		"anti-affinity": {PodAntiAffinity: &corev1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: near("cache")}},
	} {
		web := replicas("web", 2, "2", func(p *corev1.Pod) { p.Spec.Affinity = affinity })
		assert.Equal(t, []string{"web0 b", "web1 a"}, schedule(t, twoNodes(replicas("cache", 1, "0", on("a")), replicas("db", 1, "1", on("b")), web)), name)
	}
}

func TestANodeThatIsNotReadyTakesThePodsThatTolerateIt(t *testing.T) {
	tolerant := func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} }
	node := machine("a", "4")
	node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}}
	pods := slices.Concat(replicas("web", 1, "1"), replicas("agent", 1, "1", tolerant))
	assert.Equal(t, []string{"agent0 a"}, schedule(t, cluster.Snapshot{Pods: pods, Nodes: []*corev1.Node{node}}))
}

func TestTheLoopsMarksOutweighAnEmptyNode(t *testing.T) {
	snapshot := twoNodes(replicas("db", 1, "2", on("b")), replicas("web", 1, "1"))
	snapshot.Nodes[0].Spec.Taints = []corev1.Taint{{Key: cluster.AvoidPrefix + "1", Effect: corev1.TaintEffectPreferNoSchedule}}
	assert.Equal(t, []string{"web0 b"}, schedule(t, snapshot))
}
