package cluster

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/units"
)

// Namespace returns an object's namespace, which a manifest may leave out.
func Namespace(object metav1.Object) string {
	return cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
}

// Key returns "namespace/name", as plans name a pod.
func Key(object metav1.Object) string { return Namespace(object) + "/" + object.GetName() }

// A Workload is the pods of one controller. A pod without a controller is a workload of its own, with no Kind.
type Workload struct{ Namespace, Kind, Name string }

// WorkloadOf returns the workload that a pod belongs to.
func WorkloadOf(pod *corev1.Pod) Workload {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return Workload{Namespace(pod), owner.Kind, owner.Name}
	}
	return Workload{Namespace: Namespace(pod), Name: pod.Name}
}

// ServiceOf takes a Deployment's ReplicaSets together, since they serve as one and their names change with each release.
func ServiceOf(pod *corev1.Pod) Workload {
	w := WorkloadOf(pod)
	if hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; hash != "" && w.Kind == "ReplicaSet" {
		if name, hashed := strings.CutSuffix(w.Name, "-"+hash); hashed {
			w.Kind, w.Name = "Deployment", name
		}
	}
	return w
}

// Serves reports whether the pod is a replica of a service. A Job serves nobody, and a bare pod is no replica.
func Serves(pod *corev1.Pod) bool { return IsReplica(pod) && WorkloadOf(pod).Kind != "Job" }

// Finished reports whether the pod has run to its end, and so holds nothing.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Pending reports whether the pod waits for a node.
func Pending(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && !Finished(pod)
}

// PodReady reports whether the pod serves. A bound pod that reports nothing, as in a manifest, does.
func PodReady(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodPending
}

// Overdue reports whether a deleted pod has outlived its grace period, as those on a dead node do for good.
func Overdue(pod *corev1.Pod, now time.Time) bool {
	return pod.DeletionTimestamp != nil && !now.Before(pod.DeletionTimestamp.Time)
}

// OfNode reports whether the pod comes and goes with its node, as DaemonSet pods and static pods do.
func OfNode(pod *corev1.Pod) bool {
	if IsStatic(pod) || pod.Annotations[daemonSetPod] == "true" {
		return true
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

// IsStatic reports whether the pod mirrors one that a kubelet runs by itself.
func IsStatic(pod *corev1.Pod) bool {
	_, annotated := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOfNoCopy(pod)
	return annotated || owner != nil && owner.Kind == "Node"
}

// StaticKey is the same for a static pod on every node. The kubelet adds its node's name to the pod's.
func StaticKey(pod *corev1.Pod) Workload {
	return Workload{Namespace: Namespace(pod), Name: strings.TrimSuffix(pod.Name, "-"+pod.Spec.NodeName)}
}

// ByAge orders pods with the newest last.
func ByAge(a, b *corev1.Pod) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
}

// DaemonNode returns the node that a DaemonSet's pod runs on or was made for, or "" for any other pod.
func DaemonNode(pod *corev1.Pod) string {
	if !slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "DaemonSet" }) {
		return ""
	}
	terms := NodeTerms(&pod.Spec)
	if pod.Spec.NodeName != "" || len(terms) != 1 {
		return pod.Spec.NodeName
	}
	for _, field := range terms[0].MatchFields {
		if field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
			return field.Values[0]
		}
	}
	return ""
}

// LabelFargateProfile is what EKS gives to a pod that Fargate will run.
const LabelFargateProfile = "eks.amazonaws.com/fargate-profile"

// IsServerless reports whether the pod is meant for a virtual node, and will never be bound to a machine.
func IsServerless(pod *corev1.Pod) bool {
	return pod.Spec.SchedulerName == "fargate-scheduler" || pod.Labels[LabelFargateProfile] != "" ||
		pod.Spec.NodeSelector["type"] == "virtual-kubelet"
}

// NeedsPlace reports whether a bound pod needs another node when its own goes.
// A pod that is being deleted has been replaced already.
func NeedsPlace(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !OfNode(pod) }

// IsReplica reports whether the pod is one of those that a controller keeps alive, wherever they run.
func IsReplica(pod *corev1.Pod) bool {
	return metav1.GetControllerOfNoCopy(pod) != nil && NeedsPlace(pod) && !Finished(pod)
}

// SeesOtherPods reports whether the pod has a rule that other pods' places bear on.
func SeesOtherPods(pod *corev1.Pod) bool {
	affinity := pod.Spec.Affinity
	return len(pod.Spec.TopologySpreadConstraints) > 0 ||
		(affinity != nil && (affinity.PodAffinity != nil || affinity.PodAntiAffinity != nil)) ||
		hasClaim(pod)
}

func hasClaim(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
}

// Charge returns what a pod takes of a node, with its slot.
func Charge(pod *corev1.Pod) corev1.ResourceList {
	return lo.Assign(constraints.PodRequests(pod), corev1.ResourceList{corev1.ResourcePods: units.Quantity(corev1.ResourcePods, 1)})
}

// NodeTerms returns the terms of a pod's required node affinity.
func NodeTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	return nil
}

// On returns a shallow copy of the pod that is bound to the node, or pending if that is "".
func On(pod *corev1.Pod, node string) *corev1.Pod {
	copied := *pod
	copied.Spec.NodeName, copied.Status.NominatedNodeName = node, ""
	return &copied
}

// RepelsAfar reports whether the pod has a required anti-affinity that reaches beyond its own node.
func RepelsAfar(pod *corev1.Pod) bool {
	affinity := pod.Spec.Affinity
	return affinity != nil && affinity.PodAntiAffinity != nil &&
		slices.ContainsFunc(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
			return term.TopologyKey != corev1.LabelHostname
		})
}

// Sees returns a test that is true of each pod that a required spread or affinity of these could select, in any namespace,
// or that could share a claim with one.
func Sees(pods ...*corev1.Pod) func(other *corev1.Pod) bool {
	selectors := map[string]labels.Selector{}
	for _, pod := range pods {
		given := lo.Map(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint, _ int) *metav1.LabelSelector { return c.LabelSelector })
		affinity := lo.FromPtr(pod.Spec.Affinity)
		for _, term := range slices.Concat(lo.FromPtr(affinity.PodAffinity).RequiredDuringSchedulingIgnoredDuringExecution,
			lo.FromPtr(affinity.PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution) {
			given = append(given, term.LabelSelector)
		}
		for _, one := range lo.Compact(given) {
			selector, err := metav1.LabelSelectorAsSelector(one)
			if err != nil {
				selector = labels.Everything()
			}
			selectors[selector.String()] = selector
		}
	}
	all, claims := lo.Values(selectors), slices.ContainsFunc(pods, hasClaim)
	return func(other *corev1.Pod) bool {
		return claims && hasClaim(other) || slices.ContainsFunc(all, func(s labels.Selector) bool { return s.Matches(labels.Set(other.Labels)) })
	}
}

// Tolerates reports whether a toleration covers a taint. Gt and Lt match nothing while their feature gate is off, as it is by default.
func Tolerates(toleration *corev1.Toleration, taint *corev1.Taint) bool {
	if toleration.Effect != "" && toleration.Effect != taint.Effect || toleration.Key != "" && toleration.Key != taint.Key {
		return false
	}
	equal := toleration.Operator == "" || toleration.Operator == corev1.TolerationOpEqual
	return toleration.Operator == corev1.TolerationOpExists || equal && toleration.Value == taint.Value
}
