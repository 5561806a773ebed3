package beside

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/constraints"
)

const (
	// ManagedAnnotation opts a NodePool in if it is "true". The leader then stops Karpenter in that pool with two brakes,
	// the limit "nodes: 0" and a first budget of "0" nodes, which nodepack passes over.
	ManagedAnnotation = "nodepack/managed"
	// MaxNodesAnnotation holds a NodePool's limit on nodes while the brake is in its place.
	MaxNodesAnnotation = "nodepack/max-nodes"
	// brakedAnnotation tells the brakes from a pool's own zeros once it has opted out.
	brakedAnnotation = "nodepack/karpenter-stopped"
)

func optsIn(pool *v1.NodePool) bool { return pool.Annotations[ManagedAnnotation] == "true" }

func isZero(b v1.Budget) bool { return b.Nodes == "0" && len(b.Reasons) == 0 && b.Schedule == nil }

func buysNothing(pool *v1.NodePool) bool {
	limit, limited := pool.Spec.Limits[constraints.ResourceNodes]
	return limited && limit.IsZero()
}

// isStopped reports whether Karpenter neither buys nor removes a node in the pool.
func isStopped(pool *v1.NodePool) bool {
	return buysNothing(pool) && slices.ContainsFunc(pool.Spec.Disruption.Budgets, isZero)
}

// isBraked is also true of a pool whose owner has written the brakes beside the annotation.
func isBraked(pool *v1.NodePool) bool {
	return pool.Annotations[brakedAnnotation] != "" || optsIn(pool) && buysNothing(pool)
}

// maxNodes returns nil if the pool has no such annotation.
func maxNodes(pool *v1.NodePool) (*resource.Quantity, error) {
	text, set := pool.Annotations[MaxNodesAnnotation]
	if !set {
		return nil, nil
	}
	nodes, err := resource.ParseQuantity(text)
	if _, whole := nodes.AsInt64(); err != nil || !whole || nodes.Sign() < 0 {
		return nil, fmt.Errorf("metadata.annotations: %s: %.40q is not a number of nodes", MaxNodesAnnotation, text)
	}
	return &nodes, nil
}

// ownFault says why nodepack could not serve the pool, whatever the prices.
func ownFault(pool *v1.NodePool) error {
	if pool.Spec.Replicas != nil {
		return errors.New("spec.replicas: a static pool stays with Karpenter")
	}
	_, err := maxNodes(pool)
	return err
}

// withoutBrakes returns the pool as its owner means it. A zero that stands alone is a freeze, and stays.
// So is a later one, once the controller has put its brake first.
func withoutBrakes(pool *v1.NodePool) *v1.NodePool {
	if !isBraked(pool) {
		return pool
	}
	pool = pool.DeepCopy()
	budgets := pool.Spec.Disruption.Budgets
	if brake := slices.IndexFunc(budgets, isZero); len(budgets) > 1 && (brake == 0 || brake > 0 && pool.Annotations[brakedAnnotation] == "") {
		pool.Spec.Disruption.Budgets = slices.Delete(budgets, brake, brake+1)
	}
	delete(pool.Annotations, brakedAnnotation)
	if buysNothing(pool) {
		delete(pool.Spec.Limits, constraints.ResourceNodes)
	}
	if nodes, _ := maxNodes(pool); nodes != nil {
		pool.Spec.Limits = lo.Assign(v1.Limits{constraints.ResourceNodes: *nodes}, pool.Spec.Limits)
		delete(pool.Annotations, MaxNodesAnnotation)
	}
	if len(pool.Spec.Limits) == 0 {
		pool.Spec.Limits = nil
	}
	return pool
}

// withBrakes changes nothing the second time.
func withBrakes(pool *v1.NodePool) *v1.NodePool {
	pool = withoutBrakes(pool).DeepCopy()
	if limit, limited := pool.Spec.Limits[constraints.ResourceNodes]; limited {
		pool.Annotations[MaxNodesAnnotation] = limit.String()
	}
	pool.Annotations[brakedAnnotation] = "true"
	pool.Spec.Limits = lo.Assign(pool.Spec.Limits, v1.Limits{constraints.ResourceNodes: resource.MustParse("0")})
	own := lo.CoalesceSliceOrEmpty(pool.Spec.Disruption.Budgets, []v1.Budget{{Nodes: "100%"}})
	pool.Spec.Disruption.Budgets = append([]v1.Budget{{Nodes: "0"}}, own...)
	return pool
}

// rewrite patches a pool if it is not as wanted, unless it has changed meanwhile. It reports whether it did.
func (c *controller) rewrite(ctx context.Context, pool, wanted *v1.NodePool) (bool, error) {
	if equality.Semantic.DeepEqual(pool, wanted) {
		return false, nil
	}
	err := c.live.Patch(ctx, wanted, client.MergeFromWithOptions(pool, client.MergeFromWithOptimisticLock{}))
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("changing NodePool %s: %w", pool.Name, err)
	}
	return true, nil
}

// setBrakes stops Karpenter in the pools that nodepack serves, and lets it go on in all others, so that none is left to nobody.
func (c *controller) setBrakes(ctx context.Context, pools []*v1.NodePool, serves func(*v1.NodePool) bool) error {
	var errs []error
	for _, pool := range pools {
		wanted, event, message := withoutBrakes(pool), "poolHandedBack", "Handed a pool back to Karpenter"
		if serves(pool) {
			wanted, event, message = withBrakes(pool), "poolTakenOver", "Stopped Karpenter in a pool that has opted in"
		}
		changed, err := c.rewrite(ctx, pool, wanted)
		if errs = append(errs, err); changed {
			c.log.LogAttrs(ctx, slog.LevelInfo, message, slog.String("event", event), slog.String("pool", pool.Name))
		}
	}
	return errors.Join(errs...)
}

// leastKarpenter is the first release that keeps to a limit of no nodes.
var leastKarpenter = version.MustParseGeneric("1.11")

// tooOld says so if AWS's chart has installed an earlier one. Other providers number their releases in their own way.
func tooOld(pool *v1.NodePool, deployments []*appsv1.Deployment) error {
	if lo.FromPtr(pool.Spec.Template.Spec.NodeClassRef).Group != "karpenter.k8s.aws" {
		return nil
	}
	for _, d := range deployments {
		release, err := version.ParseGeneric(d.Labels["app.kubernetes.io/version"])
		if d.Labels["app.kubernetes.io/name"] == "karpenter" && err == nil && release.LessThan(leastKarpenter) {
			return fmt.Errorf("the cluster runs Karpenter %s, and only %s and later can be stopped from buying", release, leastKarpenter)
		}
	}
	return nil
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
