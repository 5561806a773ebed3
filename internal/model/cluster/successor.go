package cluster

import (
	"maps"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/storage/ephemeral"
)

// Templates tell how evicted pods come back.
type Templates map[Workload]template

type template struct {
	spec *corev1.PodSpec
	// revision is the one that a StatefulSet gives to its next pod.
	revision string
}

// Templates indexes those of the snapshot's controllers.
func (s Snapshot) Templates() Templates {
	t := make(Templates, len(s.ReplicaSets)+len(s.StatefulSets))
	for _, set := range s.ReplicaSets {
		if set != nil {
			t[Workload{Namespace(set), "ReplicaSet", set.Name}] = template{spec: &set.Spec.Template.Spec}
		}
	}
	for _, set := range s.StatefulSets {
		if set != nil {
			t[Workload{Namespace(set), "StatefulSet", set.Name}] = template{&set.Spec.Template.Spec, set.Status.UpdateRevision}
		}
	}
	return t
}

// Successor returns the pending pod that takes a bound one's place, under the same name.
// Admission adds to a template, as it does sidecars and defaults, so the successor asks for what either does.
func (t Templates) Successor(pod *corev1.Pod) *corev1.Pod {
	next := *pod
	next.DeletionTimestamp, next.Spec.NodeName, next.Status = nil, "", corev1.PodStatus{}
	from, known := t[WorkloadOf(pod)]
	if !known {
		return &next
	}
	spec := &next.Spec
	Grow(spec, from.spec)
	if len(from.spec.NodeSelector) > 0 {
		spec.NodeSelector = map[string]string{}
		maps.Copy(spec.NodeSelector, pod.Spec.NodeSelector)
		maps.Copy(spec.NodeSelector, from.spec.NodeSelector)
	}
	outdated := from.revision != "" && from.revision != pod.Labels[appsv1.StatefulSetRevisionLabel]
	if outdated || spec.Affinity == nil {
		spec.Affinity = from.spec.Affinity
	}
	if outdated || spec.TopologySpreadConstraints == nil {
		spec.TopologySpreadConstraints = from.spec.TopologySpreadConstraints
	}
	return &next
}

// Grow raises a spec to what another asks for too. What the spec shares with others is replaced, and not changed.
func Grow(spec, other *corev1.PodSpec) {
	spec.Containers = grown(spec.Containers, other.Containers)
	spec.InitContainers = grown(spec.InitContainers, other.InitContainers)
	if spec.Resources != nil && other.Resources != nil {
		spec.Resources = &corev1.ResourceRequirements{Requests: larger(spec.Resources.Requests, other.Resources), Limits: spec.Resources.Limits}
	}
	if spec.Overhead == nil {
		spec.Overhead = other.Overhead
	}
}

func grown(running, templates []corev1.Container) []corev1.Container {
	containers := slices.Clone(running)
	for i := range templates {
		at := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == templates[i].Name })
		if at < 0 {
			at, containers = len(containers), append(containers, templates[i])
		}
		containers[at].Resources.Requests = larger(lo.Assign(containers[at].Resources.Limits, containers[at].Resources.Requests), &templates[i].Resources)
	}
	return containers
}

// larger raises requests to a template's, where a limit stands for a missing request.
func larger(requests corev1.ResourceList, template *corev1.ResourceRequirements) corev1.ResourceList {
	raised := corev1.ResourceList{}
	maps.Copy(raised, template.Limits)
	maps.Copy(raised, template.Requests)
	for name, quantity := range requests {
		if quantity.Cmp(raised[name]) >= 0 {
			raised[name] = quantity
		}
	}
	return raised
}

// WithFreshScratch returns the claims with those of the pods' ephemeral volumes unbound, since a successor gets a new volume.
// A claim stays as it is unless its class waits for the pod: then the old volume is the best guess at the new one.
func (s Snapshot) WithFreshScratch(pods []*corev1.Pod) []*corev1.PersistentVolumeClaim {
	scratch, waiting := sets.New[string](), sets.New[string]()
	for _, pod := range pods {
		for i := range pod.Spec.Volumes {
			if volume := &pod.Spec.Volumes[i]; volume.Ephemeral != nil {
				scratch.Insert(Namespace(pod) + "/" + ephemeral.VolumeClaimName(pod, volume))
			}
		}
	}
	if len(scratch) == 0 {
		return s.Claims
	}
	for _, class := range s.StorageClasses {
		if class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer {
			waiting.Insert(class.Name)
		}
	}
	claims := slices.Clone(s.Claims)
	for i, claim := range claims {
		if claim != nil && scratch.Has(Key(claim)) && claim.Spec.StorageClassName != nil && waiting.Has(*claim.Spec.StorageClassName) {
			fresh := *claim
			fresh.Annotations, fresh.DeletionTimestamp, fresh.Spec.VolumeName = nil, nil, ""
			fresh.Status = corev1.PersistentVolumeClaimStatus{}
			claims[i] = &fresh
		}
	}
	return claims
}

// ComesBack reports whether a pod that does not exist yet will take this one's place once its node goes.
// Only a StatefulSet waits until the old pod is gone: other controllers have replaced a deleted pod already.
func ComesBack(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && !OfNode(pod) && !Finished(pod) && (pod.DeletionTimestamp == nil || owner.Kind == "StatefulSet")
}

// Evacuated returns the snapshot in which those pods that come back have left the nodes that pass the test.
func (s Snapshot) Evacuated(test func(*corev1.Node) bool) Snapshot {
	leaving := sets.New[string]()
	for _, node := range s.Nodes {
		if node != nil && test(node) {
			leaving.Insert(node.Name)
		}
	}
	if len(leaving) == 0 {
		return s
	}
	return s.evicted(func(pod *corev1.Pod) bool { return leaving.Has(pod.Spec.NodeName) && ComesBack(pod) })
}

// evicted returns the snapshot in which the pods that pass the test have made way for their successors.
func (s Snapshot) evicted(test func(*corev1.Pod) bool) Snapshot {
	var gone []*corev1.Pod
	templates := s.Templates()
	s.Pods = slices.Clone(s.Pods)
	for i, pod := range s.Pods {
		if pod != nil && test(pod) {
			s.Pods[i], gone = templates.Successor(pod), append(gone, pod)
		}
	}
	s.Claims = s.WithFreshScratch(gone)
	return s
}
