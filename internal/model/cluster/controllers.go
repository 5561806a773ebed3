package cluster

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Controllers tell whether a pod comes back once it is evicted, and whether it can be restarted instead.
type Controllers struct {
	Templates
	deployments map[string]*appsv1.Deployment
	jobs        map[string]*batchv1.Job
	claims      map[string]*corev1.PersistentVolumeClaim
	// running counts each Job's pods.
	running map[Workload]int
}

// Controllers indexes those of the snapshot.
func (s Snapshot) Controllers() *Controllers {
	c := &Controllers{
		Templates: s.Templates(), deployments: byKey(s.Deployments), jobs: byKey(s.Jobs), claims: byKey(s.Claims), running: map[Workload]int{},
	}
	for _, pod := range lo.Ternary(len(s.Jobs) > 0, s.Pods, nil) {
		if w := WorkloadOf(pod); w.Kind == "Job" && pod.Spec.NodeName != "" && IsReplica(pod) {
			c.running[w]++
		}
	}
	return c
}

func byKey[T interface {
	comparable
	metav1.Object
}](objects []T) map[string]T {
	return lo.KeyBy(lo.Compact(objects), func(object T) string { return Key(object) })
}

// WhyGoneForGood says why nothing would take an evicted pod's place elsewhere,
// as the rest of a sentence that starts with its name, or returns "".
func (c *Controllers) WhyGoneForGood(pod *corev1.Pod) string {
	owner := WorkloadOf(pod)
	switch template := c.Templates[owner].spec; {
	case pod.Annotations[safeToEvict] == "true":
		return ""
	case owner.Kind == "":
		return "has no controller to make it again"
	case template != nil && template.NodeName != "":
		return "has a template that names its node"
	case owner.Kind == "Job":
		return c.whyJobWouldFail(pod, owner)
	case cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyAlways) != corev1.RestartPolicyAlways:
		return fmt.Sprintf("runs once, and its %s may not make it again", owner.Kind)
	}
	return ""
}

func (c *Controllers) whyJobWouldFail(pod *corev1.Pod, owner Workload) string {
	job := c.jobs[owner.Namespace+"/"+owner.Name]
	if job == nil {
		return "belongs to a Job that is not in the input, and may be on its last try"
	}
	if job.Spec.Template.Spec.NodeName != "" {
		return "has a template that names its node"
	}
	switch actionOnEviction(job.Spec.PodFailurePolicy) {
	case batchv1.PodFailurePolicyActionIgnore:
		return ""
	case batchv1.PodFailurePolicyActionCount:
	default:
		return "would fail its Job, by the Job's podFailurePolicy"
	}
	limit := int32(defaultBackoffLimit)
	if perIndex := job.Spec.BackoffLimitPerIndex; perIndex != nil {
		limit = math.MaxInt32
		if failures, _ := strconv.Atoi(pod.Annotations[batchv1.JobIndexFailureCountAnnotation]); failures >= int(*perIndex) {
			return "is on the last try of its index"
		}
	}
	failed := int(job.Status.Failed) + len(lo.FromPtr(job.Status.UncountedTerminatedPods).Failed)
	switch retries := int(lo.FromPtrOr(job.Spec.BackoffLimit, limit)) - failed; {
	case retries <= 0:
		return "is on its Job's last try"
	case retries < c.running[owner]:
		return "belongs to a Job with more pods than retries left"
	}
	return ""
}

const defaultBackoffLimit = 6

// actionOnEviction returns what a Job does about an evicted pod. The first rule that matches decides.
func actionOnEviction(policy *batchv1.PodFailurePolicy) batchv1.PodFailurePolicyAction {
	// A container that is stopped ends with one of these, unless it handles the signal.
	const killed, terminated = 137, 143
	for _, rule := range lo.FromPtr(policy).Rules {
		if slices.ContainsFunc(rule.OnPodConditions, func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
			return c.Type == corev1.DisruptionTarget && cmp.Or(c.Status, corev1.ConditionTrue) == corev1.ConditionTrue
		}) {
			return rule.Action
		}
		// A rule on exit codes may or may not match, so only its harm counts.
		if codes := rule.OnExitCodes; codes != nil && rule.Action != batchv1.PodFailurePolicyActionIgnore {
			matches := func(code int32) bool {
				return slices.Contains(codes.Values, code) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
			}
			if matches(killed) || matches(terminated) {
				return rule.Action
			}
		}
	}
	return batchv1.PodFailurePolicyActionCount
}

// WhyNoRestart says why a rolling restart would not have a new pod ready before an only replica goes, or returns "".
// A Deployment that is not in the input is taken to have the default strategy.
func (c *Controllers) WhyNoRestart(pod *corev1.Pod) string {
	service := ServiceOf(pod)
	if service.Kind != "Deployment" {
		return "only a Deployment can start a new pod first"
	}
	if i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return c.isForOneNode(pod, &v) }); i >= 0 {
		return fmt.Sprintf("only one node can have its volume %q", pod.Spec.Volumes[i].Name)
	}
	if slices.ContainsFunc(pod.Spec.ResourceClaims, func(claim corev1.PodResourceClaim) bool { return claim.ResourceClaimName != nil }) {
		return "it holds a device claim that the new pod would need"
	}
	deployment := c.deployments[service.Namespace+"/"+service.Name]
	if deployment == nil {
		return ""
	}
	rolling, quarter := lo.FromPtr(deployment.Spec.Strategy.RollingUpdate), new(intstr.FromString("25%"))
	surge, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(rolling.MaxSurge, quarter), 1, true)
	unavailable, err := intstr.GetScaledValueFromIntOrPercent(cmp.Or(rolling.MaxUnavailable, quarter), 1, false)
	switch {
	case deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return "its Deployment's strategy is Recreate"
	case surge < 1 || unavailable > 0 || err != nil:
		return "its Deployment's strategy stops the old pod first"
	case deployment.Spec.Paused:
		return "its Deployment is paused"
	case isRolling(deployment):
		return "its Deployment has not finished a rollout"
	}
	return ""
}

// isRolling takes the status's word, if there is one.
func isRolling(d *appsv1.Deployment) bool {
	status := &d.Status
	return lo.FromPtrOr(d.Spec.Replicas, 1) != 1 ||
		status.ObservedGeneration > 0 && status.ObservedGeneration < d.Generation ||
		status.Replicas > status.UpdatedReplicas
}

// isForOneNode takes a claim that is not in the input to be so.
func (c *Controllers) isForOneNode(pod *corev1.Pod, v *corev1.Volume) bool {
	if v.PersistentVolumeClaim == nil {
		return v.AWSElasticBlockStore != nil || v.GCEPersistentDisk != nil || v.AzureDisk != nil || v.Cinder != nil ||
			v.VsphereVolume != nil || v.ISCSI != nil || v.RBD != nil || v.FC != nil
	}
	claim := c.claims[Namespace(pod)+"/"+v.PersistentVolumeClaim.ClaimName]
	return claim == nil || !IsForManyNodes(claim)
}

// IsForManyNodes reports whether several nodes can mount the claim at once.
func IsForManyNodes(claim *corev1.PersistentVolumeClaim) bool {
	return slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany)
}

// DefaultClass returns the class that admission gives to a new claim without one, or "". Of several, the newest counts.
func DefaultClass(classes []*storagev1.StorageClass) string {
	marked := lo.Filter(classes, func(class *storagev1.StorageClass, _ int) bool {
		return class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
	})
	if len(marked) == 0 {
		return ""
	}
	return slices.MinFunc(marked, func(a, b *storagev1.StorageClass) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}).Name
}
