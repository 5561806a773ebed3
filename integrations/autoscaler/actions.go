package autoscaler

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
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
	return unlessGone(c.Client.CoreV1().Nodes().Delete(ctx, node, metav1.DeleteOptions{}))
}

func (c *cluster) taint(ctx context.Context, name string, taint corev1.Taint, on bool) error {
	nodes := c.Client.CoreV1().Nodes()
	return unlessGone(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(other corev1.Taint) bool { return taint.MatchTaint(&other) })
		if on {
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
		_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
		return err
	}))
}

func (c *cluster) setDeletionCost(ctx context.Context, pod *corev1.Pod, cost int32) error {
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "%d"}}}`, corev1.PodDeletionCost, cost)
	_, err := c.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return unlessGone(err)
}

// bind and evict give the pod's UID, so that they never touch a later pod of the same name.
func (c *cluster) bind(ctx context.Context, pod *corev1.Pod, node string) error {
	return c.Client.CoreV1().Pods(pod.Namespace).Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node},
	}, metav1.CreateOptions{})
}

func (c *cluster) evict(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	}
	// EvictV1 would sleep through a refusal's Retry-After, ten times over, and stall the loop.
	return c.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
