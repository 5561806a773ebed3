package consolidate

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/compile"
	"github.com/nodepack/nodepack/internal/engine"
)

// standIns returns a pod for each node by which a pool would fall below its least size once the given ones are gone.
// Each asks for nothing but a new node of that pool that holds no other stand-in, so packing buys the replacements.
func (c *state) standIns(leaving []*host) []*corev1.Pod {
	const namespace, port = "nodepack-stand-in", 65535
	var pods []*corev1.Pod
	var onNewNode *corev1.Affinity
	lost := map[*poolSize]int{}
	for _, h := range leaving {
		if lost[h.pool]++; h.pool == nil || lost[h.pool] <= h.pool.spare() {
			continue
		}
		if onNewNode == nil {
			onNewNode = c.avoidingRunningNodes()
		}
		pods = append(pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("node-", len(pods))},
			Spec: corev1.PodSpec{
				NodeSelector: map[string]string{constraints.LabelPool: h.pool.Name},
				Affinity:     onNewNode,
				Tolerations:  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
				Priority:     new(int32(-1 << 31)),
				Containers: []corev1.Container{{
					Name: "main", Ports: []corev1.ContainerPort{{ContainerPort: port, HostPort: port, Protocol: corev1.ProtocolSCTP}},
				}},
			},
		})
	}
	return pods
}

func (c *state) avoidingRunningNodes() *corev1.Affinity {
	var term corev1.NodeSelectorTerm
	for _, h := range c.nodes {
		term.MatchFields = append(term.MatchFields,
			corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: []string{h.node.Name}})
	}
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
	}}
}

// dropStandIns leaves only the given pods on the plan's nodes.
func dropStandIns(plan *engine.Plan, pods map[string]*tenant) {
	standIn := func(key string) bool { return pods[key] == nil }
	plan.Order = slices.DeleteFunc(plan.Order, standIn)
	plan.Relaxed = slices.DeleteFunc(plan.Relaxed, func(r compile.Relaxation) bool { return standIn(r.Pod) })
	for i := range plan.Packings {
		packing := &plan.Packings[i]
		for j := range packing.Nodes {
			packing.Nodes[j] = slices.DeleteFunc(packing.Nodes[j], standIn)
		}
		packing.Pods[corev1.ResourcePods] = *resource.NewQuantity(int64(len(slices.Concat(packing.Nodes...))), resource.DecimalSI)
	}
}
