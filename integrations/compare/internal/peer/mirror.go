package peer

import (
	"context"

	"github.com/awslabs/operatorpkg/object"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/binpack/simulate"
)

// A mirror keeps a store like the simulated cluster.
type mirror struct {
	cluster *simulate.Cluster
	store   *store
	// These are the cluster's own objects, as last seen. A new version is a new pointer.
	nodes     map[client.ObjectKey]*corev1.Node
	pods      map[client.ObjectKey]*corev1.Pod
	instances map[string]instance
	// finished are the pods that stay in the store until the next change, so that Karpenter can read how they ended.
	finished []*corev1.Pod
}

func (m *mirror) refresh(ctx context.Context) error {
	now := m.cluster.Snapshot()
	disruption, err := m.cluster.Disruption(ctx)
	if err != nil {
		return err
	}
	m.refreshBudgets(disruption.Budgets)
	m.refreshNodes(now.Nodes)
	m.refreshPods(now.Pods)
	return m.refreshInstances(ctx)
}

// diff returns what has been added or replaced since the last call, and what is gone.
func diff[T client.Object](seen *map[client.ObjectKey]T, objects []T) (changed, gone []T) {
	before := *seen
	*seen = make(map[client.ObjectKey]T, len(objects))
	for _, o := range objects {
		key := client.ObjectKeyFromObject(o)
		if client.Object(before[key]) != client.Object(o) {
			changed = append(changed, o)
		}
		(*seen)[key] = o
		delete(before, key)
	}
	return changed, lo.Values(before)
}

func (m *mirror) refreshBudgets(budgets []*policyv1.PodDisruptionBudget) {
	for _, budget := range budgets {
		m.store.put(budget.DeepCopy())
	}
}

func (m *mirror) refreshNodes(nodes []*corev1.Node) {
	changed, gone := diff(&m.nodes, nodes)
	for _, node := range changed {
		// A simulated node is ready from the moment that it registers.
		node = node.DeepCopy()
		node.Labels[v1.NodeRegisteredLabelKey], node.Labels[v1.NodeInitializedLabelKey] = "true", "true"
		m.store.put(node)
	}
	for _, node := range gone {
		m.store.remove(node)
	}
}

func (m *mirror) refreshPods(pods []*corev1.Pod) {
	for _, pod := range m.finished {
		m.store.remove(pod)
	}
	m.finished = nil
	changed, gone := diff(&m.pods, pods)
	for _, pod := range changed {
		m.store.put(pod.DeepCopy())
	}
	for _, pod := range gone {
		if pod.Spec.RestartPolicy == corev1.RestartPolicyNever && pod.DeletionTimestamp == nil {
			pod = pod.DeepCopy()
			pod.Status.Phase = corev1.PodSucceeded
			m.store.put(pod)
			m.finished = append(m.finished, pod)
		} else {
			m.store.remove(pod)
		}
	}
}

// refreshInstances has the controllers look again at each claim whose instance has changed.
func (m *mirror) refreshInstances(ctx context.Context) error {
	instances, err := listInstances(ctx, m.cluster)
	if err != nil {
		return err
	}
	for _, claim := range m.store.list(object.GVK(&v1.NodeClaim{})) {
		if name := instanceOf(claim.(*v1.NodeClaim)); instances[name] != m.instances[name] {
			m.store.informer(claim).Update(claim, claim)
		}
	}
	m.instances = instances
	return nil
}
