package manifest

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// kinship finds what an operator has made already, so that no pod counts twice.
type kinship struct {
	pods      descendants[*corev1.Pod]
	workloads descendants[*controller]
	// hasOperatedChild holds the objects that leave all to another operator's object, as a RayJob does to its RayCluster.
	hasOperatedChild map[Workload]bool
}

// descendants finds things by their owners and, since a dump may lack a link in that chain, by their labels.
type descendants[T comparable] struct {
	byOwner map[Workload][]T
	// made lists the things that some controller made.
	made    []T
	labels  func(T) (namespace string, labels map[string]string)
	byLabel map[string]map[labelValue][]T
}

type labelValue struct{ namespace, value string }

func (b *builder) newKinship(builtin []*controller) *kinship {
	k := &kinship{hasOperatedChild: map[Workload]bool{}}
	k.pods.byOwner, k.workloads.byOwner = b.members, map[Workload][]*controller{}
	k.pods.labels = func(pod *corev1.Pod) (string, map[string]string) { return pod.Namespace, pod.Labels }
	k.workloads.labels = func(c *controller) (string, map[string]string) { return c.id.Namespace, c.template.Labels }
	for _, pod := range b.out.Request.Pods {
		if pod.DeletionTimestamp == nil && controllerOf(pod) != nil {
			k.pods.made = append(k.pods.made, pod)
		}
	}
	for _, c := range builtin {
		owners := b.owners(c.value)
		for _, owner := range owners {
			k.workloads.byOwner[owner] = append(k.workloads.byOwner[owner], c)
		}
		if len(owners) > 0 {
			k.workloads.made = append(k.workloads.made, c)
		}
	}
	for _, child := range all[*operatorObject](b.reader) {
		if owner := metav1.GetControllerOfNoCopy(child); owner != nil && child.kind.MakesPods && owner.Kind != child.Kind {
			k.hasOperatedChild[Workload{owner.Kind, child.Namespace, owner.Name}] = true
		}
	}
	return k
}

// of returns, in a new slice, what descends from an owner or has all of its labels.
func (d *descendants[T]) of(owner Workload, wanted map[string]string) []T {
	found := slices.Clone(d.byOwner[owner])
	var candidates []T
	first := true
	for key, value := range wanted {
		if list := d.withLabel(key)[labelValue{owner.Namespace, value}]; first || len(list) < len(candidates) {
			candidates, first = list, false
		}
	}
	known, selector := lo.Keyify(found), labels.SelectorFromValidatedSet(wanted)
	for _, thing := range candidates {
		if _, has := d.labels(thing); !lo.HasKey(known, thing) && selector.Matches(labels.Set(has)) {
			found = append(found, thing)
		}
	}
	return found
}

func (d *descendants[T]) withLabel(key string) map[labelValue][]T {
	if d.byLabel == nil {
		d.byLabel = map[string]map[labelValue][]T{}
	}
	if d.byLabel[key] == nil {
		index := map[labelValue][]T{}
		for _, thing := range d.made {
			if namespace, has := d.labels(thing); has[key] != "" {
				at := labelValue{namespace, has[key]}
				index[at] = append(index[at], thing)
			}
		}
		d.byLabel[key] = index
	}
	return d.byLabel[key]
}
