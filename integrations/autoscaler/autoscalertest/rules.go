package autoscalertest

import (
	"maps"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/constraints"
)

// AssertNothingLeaked checks that every instance is a node that runs a pod of its own and is open to the scheduler.
func (c *Cluster) AssertNothingLeaked() {
	c.t.Helper()
	var instances, nodes []string
	for _, instance := range c.Instances() {
		instances = append(instances, instance.Name)
	}
	used := map[string]bool{}
	for _, pod := range c.Pods() {
		used[pod.Spec.NodeName] = true
	}
	for _, node := range c.Nodes() {
		nodes = append(nodes, node.Name)
		assert.True(c.t, used[node.Name], "node %s is empty", node.Name)
		for _, taint := range node.Spec.Taints {
			assert.NotEqual(c.t, provision.HoldTaint, taint.Key, "node %s is still held", node.Name)
		}
	}
	assert.ElementsMatch(c.t, instances, nodes)
}

// AssertRulesHold checks what a binding bypasses: room, required anti-affinity, and required spread
// of pods that may use every node.
func (c *Cluster) AssertRulesHold() {
	c.t.Helper()
	c.Await("the DaemonSets' pods to be bound", func() bool {
		return !slices.ContainsFunc(c.allPods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
	})
	pods := c.allPods()
	nodes := map[string]*corev1.Node{}
	for _, node := range c.Nodes() {
		nodes[node.Name] = node
	}
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil || nodes[pod.Spec.NodeName] == nil })
	c.assertRoom(pods, nodes)

	// count returns, for each value of the key, how many of a namespace's pods the selector picks.
	type query struct{ namespace, selector, key string }
	answers := map[query]map[string]int{}
	count := func(namespace string, selector *metav1.LabelSelector, key string) map[string]int {
		q := query{namespace, metav1.FormatLabelSelector(selector), key}
		if answers[q] == nil {
			matcher, err := metav1.LabelSelectorAsSelector(selector)
			require.NoError(c.t, err)
			answers[q] = map[string]int{}
			for _, node := range nodes {
				answers[q][node.Labels[key]] = 0
			}
			for _, pod := range pods {
				if pod.Namespace == namespace && matcher.Matches(labels.Set(pod.Labels)) {
					answers[q][nodes[pod.Spec.NodeName].Labels[key]]++
				}
			}
		}
		return answers[q]
	}
	for _, pod := range pods {
		domains := nodes[pod.Spec.NodeName].Labels
		for _, spread := range pod.Spec.TopologySpreadConstraints {
			if spread.WhenUnsatisfiable == corev1.DoNotSchedule {
				counts := count(pod.Namespace, spread.LabelSelector, spread.TopologyKey)
				skew := counts[domains[spread.TopologyKey]] - slices.Min(slices.Collect(maps.Values(counts)))
				require.LessOrEqual(c.t, skew, int(spread.MaxSkew), "spread of %s over %s", pod.Name, spread.TopologyKey)
			}
		}
		if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
			for _, term := range affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
				sharers := count(pod.Namespace, term.LabelSelector, term.TopologyKey)[domains[term.TopologyKey]]
				require.LessOrEqual(c.t, sharers, 1, "anti-affinity of %s over %s", pod.Name, term.TopologyKey)
			}
		}
	}
}

func (c *Cluster) assertRoom(pods []*corev1.Pod, nodes map[string]*corev1.Node) {
	c.t.Helper()
	type room struct {
		node     string
		resource corev1.ResourceName
	}
	used := map[room]int64{}
	for _, pod := range pods {
		used[room{pod.Spec.NodeName, corev1.ResourcePods}] += 1000
		for name, quantity := range constraints.PodRequests(pod) {
			used[room{pod.Spec.NodeName, name}] += quantity.MilliValue()
		}
	}
	for r, millis := range used {
		allocatable := nodes[r.node].Status.Allocatable[r.resource]
		require.LessOrEqual(c.t, millis, allocatable.MilliValue(), "%s on node %s", r.resource, r.node)
	}
}
