package autoscaler

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/integrations/kubeact"
)

var holdTaint = corev1.Taint{Key: provision.HoldTaint, Effect: corev1.TaintEffectNoSchedule}

func (c *cluster) Launch(ctx context.Context, packing binpack.Packing) ([]*corev1.Node, error) {
	var taints []corev1.Taint
	if c.Steered {
		taints = append(taints, holdTaint)
	}
	nodes, err := c.Cloud.Launch(ctx, packing, taints)
	if err != nil {
		c.listed = time.Time{} // the cloud may have made more than it told
	}
	return nodes, err
}

func (c *cluster) Terminate(ctx context.Context, node string) error {
	if err := c.Cloud.Terminate(ctx, node); err != nil {
		return err
	}
	return kubeact.UnlessGone(c.Client.CoreV1().Nodes().Delete(ctx, node, metav1.DeleteOptions{}))
}
