package provision

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/verify"
)

// newJudge returns kube-scheduler's filters for these pods, over the cluster as it is. The view will not do: it shows
// the cluster as the steps will leave it, and a plan counts on nodes that are still booting.
func (b *binder) newJudge(v *view, pods []*corev1.Pod) (*verify.Filters, error) {
	in := model.Request{
		Pods: slices.Clone(pods), Namespaces: v.state.Namespaces,
		Claims: v.state.Claims, Volumes: v.state.Volumes, StorageClasses: v.state.StorageClasses, CSINodes: v.state.CSINodes,
		StorageCapacities: v.state.StorageCapacities,
	}
	for _, own := range v.state.Nodes {
		node := v.nodes[own.Name]
		if node == nil {
			continue
		}
		if !maps.Equal(node.Labels, own.Labels) { // a selector goes by the labels that it has
			node = new(*node)
			node.Labels = own.Labels
		}
		if v.leaving[own.Name] {
			node = tainted(node, holdTaint)
		}
		in.Nodes = append(in.Nodes, node)
	}
	in.Nodes = slices.AppendSeq(in.Nodes, maps.Values(v.ending))

	sees := cluster.Sees(pods...)
	for _, pod := range v.state.Pods {
		if pod.Spec.NodeName == "" {
			node, bound := b.unseen.bound[idOf(pod)]
			if !bound {
				continue
			}
			pod = cluster.On(pod, node)
		}
		if b.targets[pod.Spec.NodeName] == nil && !cluster.RepelsAfar(pod) && !sees(pod) {
			continue
		}
		if len(b.unseen.evicted) > 0 && b.unseen.evicted[idOf(pod)] {
			pod = cluster.On(pod, pod.Spec.NodeName)
			pod.DeletionTimestamp = &metav1.Time{Time: v.taken}
		}
		in.Pods = append(in.Pods, pod)
	}
	return verify.NewFilters(in)
}

// admit reports whether the pod may be bound to its place now. If not, it may take that of a pod like it, which gets its own:
// the plan is then the same, and only the order differs.
func (b *binder) admit(ctx context.Context, v *view, at *clock, judge *verify.Filters, pod *corev1.Pod) bool {
	name := cluster.Key(pod)
	p := b.places[name]
	if !b.isBindable(v, p.node) {
		return false
	}
	objection := judge.Refusal(name, p.node)
	if objection == nil {
		return true
	}
	tried := map[string]bool{p.node: true}
	for _, otherName := range b.places.inOrder() {
		other := b.places[otherName]
		if tried[other.node] || !b.isBindable(v, other.node) || !areAlike(pod, v.pending[otherName]) {
			continue
		}
		if tried[other.node] = true; judge.Refusal(name, other.node) == nil {
			p.node, other.node = other.node, p.node
			return true
		}
	}
	if p.blocked.IsZero() {
		p.blocked = at.now
	} else if at.reached(p.blocked.Add(blockedFor)) {
		p.refusals = maxRefusals
		b.log.leftToScheduler(ctx, b.targets[p.node], name, objection)
	}
	return false
}

func (b *binder) isBindable(v *view, node string) bool {
	t := b.targets[node]
	return t != nil && !t.isComing() && t.held && v.held[node] && b.isOpen(v, node)
}

// areAlike reports whether one template made both pods. A StatefulSet's pods have disks and labels of their own.
func areAlike(a, b *corev1.Pod) bool {
	workload := cluster.WorkloadOf(a)
	return workload.Kind == "ReplicaSet" && workload == cluster.WorkloadOf(b)
}
