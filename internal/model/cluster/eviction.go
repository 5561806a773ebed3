package cluster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	doNotDisrupt      = "karpenter.sh/do-not-disrupt"
	doNotEvict        = "karpenter.sh/do-not-evict"
	doNotConsolidate  = "karpenter.sh/do-not-consolidate"
	daemonSetPod      = "cluster-autoscaler.kubernetes.io/daemonset-pod"
	safeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	safeVolumes       = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

// NodeObjection returns the annotation that protects a node, or "".
func NodeObjection(annotations map[string]string) string {
	for _, key := range []string{doNotDisrupt, doNotConsolidate, scaleDownDisabled} {
		if annotations[key] == "true" {
			return key
		}
	}
	return ""
}

// InGracePeriod reports whether a deleted pod may still be finishing its work. It does not where the time is unknown.
func InGracePeriod(pod *corev1.Pod, now time.Time) bool {
	return pod.DeletionTimestamp != nil && !now.IsZero() && !Overdue(pod, now) && !OfNode(pod)
}

// PodObjection says which annotation of a bound pod keeps its node, as the rest of a sentence that starts with its name, or returns "".
func PodObjection(pod *corev1.Pod, now time.Time) string {
	switch {
	case pod.DeletionTimestamp != nil:
		return ""
	case undisturbed(pod, now):
		return "is annotated " + doNotDisrupt
	case pod.Annotations[doNotEvict] == "true":
		return "is annotated " + doNotEvict
	case pod.Annotations[safeToEvict] == "false", pod.Annotations[safeToEvict] == "on-completion":
		return "is annotated " + safeToEvict + "=" + pod.Annotations[safeToEvict]
	}
	return ""
}

// LostData says in the same way what a pod would lose with its node. The caller may hold an emptyDir to be expendable.
func LostData(pod *corev1.Pod, emptyDirExpendable bool) string {
	if volume := localVolume(pod, emptyDirExpendable); volume != "" && pod.Annotations[safeToEvict] != "true" {
		return fmt.Sprintf("would lose its local volume %q", volume)
	}
	return ""
}

// undisturbed reads do-not-disrupt, which is "true" or a duration counted from the pod's start.
func undisturbed(pod *corev1.Pod, now time.Time) bool {
	value := pod.Annotations[doNotDisrupt]
	if value == "" {
		return false
	}
	duration, err := time.ParseDuration(value)
	if err != nil {
		return value == "true"
	}
	return duration > 0 && (now.IsZero() || pod.Status.StartTime == nil || now.Before(pod.Status.StartTime.Add(duration)))
}

// localVolume returns a volume on the node's own disk that the pod has not declared safe to lose.
func localVolume(pod *corev1.Pod, emptyDirExpendable bool) string {
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		if v.HostPath == nil && (v.EmptyDir == nil || emptyDirExpendable || v.EmptyDir.Medium == corev1.StorageMediumMemory) {
			continue
		}
		declared := func(name string) bool { return strings.TrimSpace(name) == v.Name }
		if !slices.ContainsFunc(strings.Split(pod.Annotations[safeVolumes], ","), declared) {
			return v.Name
		}
	}
	return ""
}
