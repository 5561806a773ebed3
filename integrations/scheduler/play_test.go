package scheduler

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

const (
	// patience is how long a refused pod may go on being refused. The scheduler can hear of a claim after
	// its pod, and then tries again. No other pod is let in meanwhile, so the order holds.
	patience = 10 * time.Second
	deadline = 2 * time.Minute
)

// play has the scheduler bind the plan's pods in order. It returns the first refusal.
func (s *stage) play(in *scenario.Scenario, plan *binpack.Plan, patience time.Duration) error {
	homes := s.set(in, plan)
	require.Len(s.t, plan.Order, len(homes))
	pods := map[string]*corev1.Pod{}
	for _, pod := range in.Pods {
		pods[pod.Namespace+"/"+pod.Name] = pod
	}
	offered := map[string]string{}
	for _, name := range plan.Order {
		if err := s.offer(pods[name], homes[name], patience); err != nil {
			return err
		}
		offered[name] = homes[name]
		if mountsUnboundClaim(pods[name], in.Claims) || slices.ContainsFunc(pods[name].Spec.ResourceClaims, isNamed) {
			// The next pod may share the claim, and the two bindings would race to update it.
			s.awaitBindings(offered)
		}
	}
	s.awaitBindings(homes)
	return nil
}

// offer creates a pod and waits until it passes the filters on its node. The scheduler counts
// it there before it looks at another pod, so there is no need to wait for the binding.
func (s *stage) offer(pod *corev1.Pod, node string, patience time.Duration) error {
	pod = pod.DeepCopy()
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, annotationPlanned, node)
	pod = s.createPod(pod)
	s.createEphemeralClaims(pod)
	s.createDeviceClaims(pod)

	var refusedAt time.Time
	for start := time.Now(); time.Since(start) < deadline; {
		select {
		case <-s.extender.passing(pod):
			return nil
		case <-time.After(200 * time.Millisecond):
		}
		refusal := s.refusalOf(pod)
		if refusal != "" && refusedAt.IsZero() {
			refusedAt = time.Now()
		}
		if refusal != "" && time.Since(refusedAt) > patience {
			return fmt.Errorf("pod %s is refused on node %s: %s", pod.Name, node, refusal)
		}
	}
	require.FailNow(s.t, "the scheduler gave no answer", pod.Name)
	return nil
}

func (s *stage) refusalOf(pod *corev1.Pod) string {
	stored, err := s.client.CoreV1().Pods(pod.Namespace).Get(s.t.Context(), pod.Name, metav1.GetOptions{})
	require.NoError(s.t, err)
	for _, condition := range stored.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return condition.Message
		}
	}
	return ""
}

func (s *stage) awaitBindings(homes map[string]string) {
	var astray string
	err := wait.PollUntilContextTimeout(s.t.Context(), 20*time.Millisecond, deadline, true, func(ctx context.Context) (bool, error) {
		s.provision()
		pods, err := s.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, err
		}
		bound := map[string]string{}
		for _, pod := range pods.Items {
			bound[pod.Namespace+"/"+pod.Name] = pod.Spec.NodeName
		}
		for pod, node := range homes {
			if astray = pod; bound[pod] != node {
				return false, nil
			}
		}
		return true, nil
	})
	require.NoError(s.t, err, "pod %s is not bound to node %s", astray, homes[astray])
}

// createEphemeralClaims stands in for the controller of generic ephemeral volumes.
func (s *stage) createEphemeralClaims(pod *corev1.Pod) {
	for i, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil {
			createAll(s, s.client.CoreV1().PersistentVolumeClaims(pod.Namespace).Create, &corev1.PersistentVolumeClaim{
				ObjectMeta: metav1.ObjectMeta{
					Name:            ephemeral.VolumeClaimName(pod, &pod.Spec.Volumes[i]),
					OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
				},
				Spec: volume.Ephemeral.VolumeClaimTemplate.Spec,
			})
		}
	}
}

// provision stands in for a CSI driver: each claim for which the scheduler has chosen a node gets a volume there.
func (s *stage) provision() {
	claims, err := s.client.CoreV1().PersistentVolumeClaims(metav1.NamespaceAll).List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	for _, claim := range claims.Items {
		node := claim.Annotations["volume.kubernetes.io/selected-node"]
		if node == "" || claim.Spec.VolumeName != "" {
			continue
		}
		volume := scenario.Provision(&claim)
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
		}}}}
		createAll(s, s.client.CoreV1().PersistentVolumes().Create, volume)
		_, err := s.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(s.t.Context(), &claim, metav1.UpdateOptions{})
		require.NoError(s.t, err)
	}
}

func mountsUnboundClaim(pod *corev1.Pod, claims []*corev1.PersistentVolumeClaim) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.PersistentVolumeClaim != nil && slices.ContainsFunc(claims, func(claim *corev1.PersistentVolumeClaim) bool {
			return claim.Name == volume.PersistentVolumeClaim.ClaimName && claim.Spec.VolumeName == ""
		})
	})
}
