package beside

import (
	"context"
	"errors"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/integrations/kubeact"
	model "github.com/nodepack/nodepack/internal/model/cluster"
)

// abandonedAfter leaves time for a new leader to take over, and with a run each minute still hands back within five.
const abandonedAfter = 3 * time.Minute

// HandBack lets Karpenter go on in every pool, and lifts nodepack's taints, unless an active leader has been seen in the last three minutes.
// The manifests run it each minute. It needs only Kube and Namespace. The next leader takes over the pools that still opt in.
func HandBack(ctx context.Context, config Config) error {
	c, err := newController(config)
	if err != nil {
		return err
	}
	lease, err := c.kube.CoordinationV1().Leases(c.Namespace).Get(ctx, activeLease, metav1.GetOptions{})
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if err == nil && time.Since(lo.FromPtr(lease.Spec.RenewTime).Time) < abandonedAfter {
		return nil
	}
	var pools v1.NodePoolList
	if err := c.live.List(ctx, &pools); err != nil {
		return err
	}
	return errors.Join(c.setBrakes(ctx, lo.ToSlicePtr(pools.Items), func(*v1.NodePool) bool { return false }), c.liftTaints(ctx))
}

// liftTaints opens the nodes that the loop holds, and then those that it has marked.
func (c *controller) liftTaints(ctx context.Context) error {
	nodes, err := c.kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var errs []error
	for _, isOurs := range []func(corev1.Taint) bool{func(t corev1.Taint) bool { return t.Key == provision.HoldTaint }, model.IsAvoidMark} {
		for i := range nodes.Items {
			for _, taint := range nodes.Items[i].Spec.Taints {
				if isOurs(taint) && ctx.Err() == nil {
					errs = append(errs, kubeact.Hooks{Client: c.kube}.Taint(ctx, nodes.Items[i].Name, taint, false))
				}
			}
		}
	}
	return errors.Join(append(errs, ctx.Err())...)
}
