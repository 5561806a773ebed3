package manifest

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// controllerOf returns an object's controller or, where no reference is marked as such, its first owner.
func controllerOf(o metav1.Object) *metav1.OwnerReference {
	if ref := metav1.GetControllerOfNoCopy(o); ref != nil {
		return ref
	}
	if refs := o.GetOwnerReferences(); len(refs) > 0 {
		return &refs[0]
	}
	return nil
}

// owners returns a pod's controller, that one's controller, and so on as far as the input tells.
func (r *reader) owners(pod *corev1.Pod) (chain []Workload) {
	const longestChain = 8
	if isMirror(pod) {
		return nil
	}
	for ref := controllerOf(pod); ref != nil && len(chain) < longestChain; {
		owner := Workload{ref.Kind, pod.Namespace, ref.Name}
		if slices.Contains(chain, owner) {
			break
		}
		chain = append(chain, owner)
		if e := r.byName[owner]; e != nil {
			ref = controllerOf(e.value)
			continue
		}
		// A Deployment names its ReplicaSets after itself and the template's hash.
		hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		if name, found := strings.CutSuffix(owner.Name, "-"+hash); found && hash != "" && owner.Kind == kindReplicaSet {
			chain = append(chain, Workload{kindDeployment, pod.Namespace, name})
		}
		break
	}
	return chain
}
