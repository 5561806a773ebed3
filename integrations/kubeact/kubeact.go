// Package kubeact does on an API server what the provisioning loop's hooks ask for.
package kubeact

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
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
)

// Hooks has a method for each of the hooks of provision.Loop that write to the cluster.
type Hooks struct {
	Client kubernetes.Interface
}

// Taint adds or removes a node's taint. It patches, since an update would drop the fields that this client does not know.
func (h Hooks) Taint(ctx context.Context, name string, taint corev1.Taint, on bool) error {
	nodes := h.Client.CoreV1().Nodes()
	return UnlessGone(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		taints := slices.DeleteFunc(node.Spec.Taints, func(other corev1.Taint) bool { return taint.MatchTaint(&other) })
		if on {
			taints = append(taints, taint)
		}
		list, err := json.Marshal(taints)
		if err != nil {
			return err
		}
		patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q}, "spec": {"taints": %s}}`, node.ResourceVersion, list)
		_, err = nodes.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	}))
}

// SetDeletionCost sets the annotation by which a ReplicaSet picks the pods to drop.
func (h Hooks) SetDeletionCost(ctx context.Context, pod *corev1.Pod, cost int32) error {
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "%d"}}}`, corev1.PodDeletionCost, cost)
	_, err := h.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return UnlessGone(err)
}

// Bind gives the pod's UID, as does [Hooks.Evict], so that neither touches a later pod of the same name.
func (h Hooks) Bind(ctx context.Context, pod *corev1.Pod, node string) error {
	return h.Client.CoreV1().Pods(pod.Namespace).Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node},
	}, metav1.CreateOptions{})
}

// Evict asks once. The client's own EvictV1 would sleep through a refusal's Retry-After, ten times over, and stall the loop.
func (h Hooks) Evict(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	}
	return h.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
}

// Restart rolls the pod's Deployment, by the annotation that "kubectl rollout restart" sets.
// It signs the change as nodepack, since Flux undoes those that kubectl has signed.
func (h Hooks) Restart(ctx context.Context, pod *corev1.Pod) error {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || owner.Kind != "ReplicaSet" {
		return fmt.Errorf("pod %s/%s is not a Deployment's", pod.Namespace, pod.Name)
	}
	set, err := h.Client.AppsV1().ReplicaSets(pod.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if owner = metav1.GetControllerOf(set); owner == nil || owner.Kind != "Deployment" {
		return fmt.Errorf("ReplicaSet %s/%s is not a Deployment's", set.Namespace, set.Name)
	}
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q}, "spec": {"template": {"metadata": {"annotations": {%q: %q}}}}}`,
		owner.UID, "kubectl.kubernetes.io/restartedAt", time.Now().UTC().Format(time.RFC3339))
	_, err = h.Client.AppsV1().Deployments(pod.Namespace).
		Patch(ctx, owner.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "nodepack"})
	return err
}

// UnlessGone returns nil for an error that says the object does not exist.
func UnlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
