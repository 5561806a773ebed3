package peer

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	claimlifecycle "sigs.k8s.io/karpenter/pkg/controllers/nodeclaim/lifecycle"
	claimutils "sigs.k8s.io/karpenter/pkg/utils/nodeclaim"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"
)

// A lifecycle takes each NodeClaim from its launch to its end. It stands in for Karpenter's controllers
// that do so, which write to Nodes in ways that the simulated cluster does not offer. It is no slower than they are.
type lifecycle struct {
	kube  *kubeClient
	cloud *provider
}

func (l *lifecycle) Register(_ context.Context, m manager.Manager) error {
	return builder.ControllerManagedBy(m).Named("lifecycle").
		For(&v1.NodeClaim{}).
		Watches(&corev1.Node{}, claimutils.NodeEventHandler(l.kube, l.cloud)).
		Complete(reconcile.AsReconciler(l.kube, l))
}

func (l *lifecycle) Reconcile(ctx context.Context, claim *v1.NodeClaim) (reconcile.Result, error) {
	instances, err := listInstances(ctx, l.cloud.cluster)
	if err != nil {
		return reconcile.Result{}, err
	}
	name := instanceOf(claim)
	switch instance, exists := instances[name]; {
	case name == "" && claim.DeletionTimestamp == nil:
		err = l.launch(ctx, claim)
	case !exists:
		l.kube.store.remove(claim)
	case claim.DeletionTimestamp != nil:
		return reconcile.Result{RequeueAfter: time.Second}, l.drain(ctx, name)
	case instance.noticed: // as the AWS provider's interruption controller does
		l.cloud.withhold(instance.offering)
		err = l.kube.Delete(ctx, claim)
	case claim.Status.NodeName == "":
		err = l.initialize(ctx, claim)
	}
	return reconcile.Result{}, err
}

func (l *lifecycle) launch(ctx context.Context, claim *v1.NodeClaim) error {
	// The provisioner notes a claim after it has created it, which would undo a launch in the same instant.
	time.Sleep(time.Millisecond)
	created, err := l.cloud.Create(ctx, claim)
	if cloudprovider.IsInsufficientCapacityError(err) {
		return l.kube.Delete(ctx, claim)
	}
	if err != nil {
		return err
	}
	if err := l.kube.Get(ctx, client.ObjectKeyFromObject(claim), claim); err != nil { // others have written since
		return err
	}
	claim = claimlifecycle.PopulateNodeClaimDetails(claim, created)
	claim.StatusConditions().SetTrue(v1.ConditionTypeLaunched)
	return l.kube.Update(ctx, claim)
}

func (l *lifecycle) initialize(ctx context.Context, claim *v1.NodeClaim) error {
	node := &corev1.Node{}
	if err := l.kube.Get(ctx, client.ObjectKey{Name: instanceOf(claim)}, node); err != nil {
		return client.IgnoreNotFound(err)
	}
	claim.Status.NodeName = node.Name
	claim.StatusConditions().SetTrue(v1.ConditionTypeRegistered)
	claim.StatusConditions().SetTrue(v1.ConditionTypeInitialized)
	return l.kube.Update(ctx, claim)
}

// drain evicts what Karpenter's own tests allow, and ends the instance once no pod is left to wait for.
func (l *lifecycle) drain(ctx context.Context, node string) error {
	cluster := l.cloud.cluster
	now := cluster.Snapshot()
	if slices.ContainsFunc(now.Nodes, func(n *corev1.Node) bool { return n.Name == node && !isDisrupted(n) }) {
		return cluster.Taint(ctx, node, v1.DisruptedNoScheduleTaint, true) // the change brings the claim back here
	}
	waiting := lo.Filter(now.Pods, func(pod *corev1.Pod, _ int) bool {
		return pod.Spec.NodeName == node && !podutils.IsOwnedByDaemonSet(pod) && podutils.IsWaitingEviction(pod, clock.RealClock{})
	})
	if len(waiting) == 0 {
		return cluster.Terminate(ctx, node)
	}
	for _, pod := range waiting {
		if !podutils.IsEvictable(pod, clock.RealClock{}, noEvents{}) {
			continue
		}
		if err := cluster.Evict(ctx, pod); client.IgnoreNotFound(err) != nil && !apierrors.IsTooManyRequests(err) {
			return err
		}
	}
	return nil
}
