package beside

import (
	"errors"
	"fmt"
	"slices"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/constraints"
)

const (
	// ManagedAnnotation opts a NodePool in if it is "true". The pool must also have the limit "nodes: 0" and a budget of
	// "0" nodes, which stop Karpenter from buying and removing, and which nodepack passes over.
	ManagedAnnotation = "nodepack/managed"
	// MaxNodesAnnotation on a NodePool is the limit on nodes that nodepack keeps to.
	MaxNodesAnnotation = "nodepack/max-nodes"
)

// optIn returns the pool without what stops Karpenter, or nil if it has not opted in.
// An error means that it asks to, and may not: Karpenter would act on it too.
func optIn(pool *v1.NodePool) (*v1.NodePool, error) {
	if pool.Annotations[ManagedAnnotation] != "true" {
		return nil, nil
	}
	limit, limited := pool.Spec.Limits[constraints.ResourceNodes]
	brake := slices.IndexFunc(pool.Spec.Disruption.Budgets, func(b v1.Budget) bool {
		return b.Nodes == "0" && len(b.Reasons) == 0 && b.Schedule == nil
	})
	switch {
	case pool.Spec.Replicas != nil:
		return nil, errors.New("spec.replicas: a static pool stays with Karpenter")
	case !limited || !limit.IsZero():
		return nil, errors.New("spec.limits: needs nodes: 0, or Karpenter would buy for the same pods")
	case brake < 0:
		return nil, errors.New(`spec.disruption.budgets: needs {nodes: "0"}, or Karpenter would remove nodes too`)
	}
	pool = pool.DeepCopy()
	delete(pool.Spec.Limits, constraints.ResourceNodes)
	pool.Spec.Disruption.Budgets = slices.Delete(pool.Spec.Disruption.Budgets, brake, brake+1)
	if text, set := pool.Annotations[MaxNodesAnnotation]; set {
		nodes, err := resource.ParseQuantity(text)
		if _, whole := nodes.AsInt64(); err != nil || !whole || nodes.Sign() < 0 {
			return nil, fmt.Errorf("metadata.annotations: %s: %.40q is not a number of nodes", MaxNodesAnnotation, text)
		}
		pool.Spec.Limits[constraints.ResourceNodes] = nodes
	}
	return pool, nil
}

// canLaunch is false, for one, while the pool's node class is not ready.
func canLaunch(pool *v1.NodePool) bool {
	return pool.DeletionTimestamp == nil && holds(pool.Status.Conditions, status.ConditionReady)
}

// holds reads conditions without Karpenter's StatusConditions, which writes to the object.
func holds(conditions []status.Condition, name string) bool {
	return slices.ContainsFunc(conditions, func(c status.Condition) bool { return c.Type == name && c.IsTrue() })
}

func poolOf(labels map[string]string) string { return labels[v1.NodePoolLabelKey] }

func isInitialized(node *corev1.Node) bool { return node.Labels[v1.NodeInitializedLabelKey] == "true" }
