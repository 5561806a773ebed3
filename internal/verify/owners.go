package verify

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// This file tells what a pod's controller does when the pod is evicted or restarted.

func named[T interface {
	comparable
	metav1.Object
}](objects []T, pod *corev1.Pod, name string) T {
	var none T
	return lo.FindOrElse(objects, none, func(o T) bool { return o != none && o.GetName() == name && namespaceOf(o) == namespaceOf(pod) })
}

// whyGone says why an evicted pod would not be made again on another node, or returns "".
func (c *Cluster) whyGone(object *corev1.Pod) string {
	owner := metav1.GetControllerOf(object)
	if object.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "true" {
		return ""
	}
	if owner == nil {
		return "it has no controller"
	}
	var template corev1.PodTemplateSpec
	switch owner.Kind {
	case "ReplicaSet":
		template = lo.FromPtr(named(c.in.ReplicaSets, object, owner.Name)).Spec.Template
	case "StatefulSet":
		template = lo.FromPtr(named(c.in.StatefulSets, object, owner.Name)).Spec.Template
	case "Job":
		job := named(c.in.Jobs, object, owner.Name)
		if job == nil || !survivesEviction(job, object) {
			return "its Job is missing, or would fail"
		}
		template = job.Spec.Template
	default:
		if policy := object.Spec.RestartPolicy; policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure {
			return "it runs once"
		}
	}
	return lo.Ternary(template.Spec.NodeName != "", "its template names its node", "")
}

func survivesEviction(job *batchv1.Job, object *corev1.Pod) bool {
	rule, found := lo.Find(lo.FromPtr(job.Spec.PodFailurePolicy).Rules, func(rule batchv1.PodFailurePolicyRule) bool {
		return lo.SomeBy(rule.OnPodConditions, func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
			return c.Type == corev1.DisruptionTarget && c.Status != corev1.ConditionFalse
		})
	})
	if found && rule.Action != batchv1.PodFailurePolicyActionCount {
		return rule.Action == batchv1.PodFailurePolicyActionIgnore
	}
	if perIndex := job.Spec.BackoffLimitPerIndex; perIndex != nil {
		failures, _ := strconv.Atoi(object.Annotations[batchv1.JobIndexFailureCountAnnotation])
		return failures < int(*perIndex) && (job.Spec.BackoffLimit == nil || job.Status.Failed < *job.Spec.BackoffLimit)
	}
	return job.Status.Failed < lo.FromPtrOr(job.Spec.BackoffLimit, 6)
}

// whyNoSurge says why a restart would not start a new pod beside the old one, or returns "".
func (c *Cluster) whyNoSurge(object *corev1.Pod) string {
	if deploymentOf(object) == "" {
		return "it has no Deployment"
	}
	if lo.SomeBy(object.Spec.ResourceClaims, func(claim corev1.PodResourceClaim) bool { return claim.ResourceClaimTemplateName == nil }) {
		return "its device claim stays with the old pod"
	}
	for _, volume := range object.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		modes := lo.FromPtr(c.claims[namespaceOf(object)+"/"+volume.PersistentVolumeClaim.ClaimName]).Spec.AccessModes
		if !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany) {
			return fmt.Sprintf("only one node can have its volume %q", volume.Name)
		}
	}
	d := lo.FromPtr(named(c.in.Deployments, object, deploymentOf(object)))
	rolling := lo.FromPtr(d.Spec.Strategy.RollingUpdate)
	ofOne := func(amount *intstr.IntOrString, roundUp bool) int {
		n, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(amount, intstr.FromString("25%")), 1, roundUp)
		return n
	}
	switch {
	case d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType, ofOne(rolling.MaxSurge, true) == 0, ofOne(rolling.MaxUnavailable, false) > 0:
		return "its strategy stops the old pod first"
	case d.Spec.Paused, d.Status.UpdatedReplicas < d.Status.Replicas:
		return "its rollout is paused or unfinished"
	}
	return ""
}
