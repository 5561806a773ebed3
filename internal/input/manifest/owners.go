package manifest

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/internal/model/cluster"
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

const labelRolloutHash = "rollouts-pod-template-hash"

// hashLabels are those of the kinds that name their ReplicaSets after themselves and the template's hash.
var hashLabels = []struct{ kind, key string }{{kindDeployment, appsv1.DefaultDeploymentUniqueLabelKey}, {kindRollout, labelRolloutHash}}

// owners returns an object's controller, that one's controller, and so on as far as the input tells.
func (r *reader) owners(o metav1.Object) (chain []Workload) {
	const longestChain = 8
	if pod, ok := o.(*corev1.Pod); ok && cluster.IsStatic(pod) {
		return nil
	}
	for ref := controllerOf(o); ref != nil && len(chain) < longestChain; {
		owner := Workload{ref.Kind, o.GetNamespace(), ref.Name}
		if slices.Contains(chain, owner) {
			break
		}
		chain = append(chain, owner)
		if e := r.byName[owner]; e != nil {
			ref = controllerOf(e.value)
			continue
		}
		for _, label := range hashLabels {
			hash := o.GetLabels()[label.key]
			if name, found := strings.CutSuffix(owner.Name, "-"+hash); found && hash != "" && owner.Kind == kindReplicaSet {
				chain = append(chain, Workload{label.kind, owner.Namespace, name})
			}
		}
		break
	}
	return chain
}
