package manifest

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// take decodes a file's objects and adds them to the inventory.
func (r *reader) take(objects []object) error {
	if r.objects+len(objects) > maxObjects {
		return objects[0].errorf("%w", errTooManyObjects)
	}
	entries, err := mapParallel(objects, r.decode)
	if err != nil {
		return err
	}
	for i, o := range objects {
		if o.Kind == "" {
			r.warnings.addOnce(warnNoKind, o.file, o.String)
			continue
		}
		r.objects++
		switch e := entries[i]; {
		case e != nil && isHelmTest(e.value):
			r.warnings.add(warnHelmTest, e.id.String())
		case e != nil:
			r.warnOfFields(e)
			if err := r.add(e); err != nil {
				return err
			}
		default:
			r.noteUnread(o.typeMeta)
		}
	}
	return nil
}

func (r *reader) noteUnread(o typeMeta) {
	r.hasOtherQueues = r.hasOtherQueues || o.Kind == "Queue" || o.Kind == "ClusterQueue"
	if !o.makesNoPods() {
		r.unread[o]++
		r.warnings.add(warnUnknownKind, fmt.Sprintf("%s (%s)", o.Kind, cmp.Or(o.APIVersion, "no apiVersion")))
	}
}

func (r *reader) listUnread() (list []Unread) {
	for t, n := range r.unread {
		list = append(list, Unread{Kind: t.Kind, APIVersion: t.APIVersion, Objects: n})
	}
	slices.SortFunc(list, func(a, b Unread) int {
		return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.APIVersion, b.APIVersion))
	})
	return list
}

func (r *reader) add(e *entry) error {
	if e.id.Name == "" {
		r.entries = append(r.entries, e)
		return nil
	}
	earlier := r.byName[e.id]
	switch {
	case earlier == nil:
		r.byName[e.id] = e
		r.entries = append(r.entries, e)
	case e.value.GetUID() != "" && e.value.GetUID() == earlier.value.GetUID():
		// Dumps overlap, and the later is likely the newer.
		*earlier = *e
	case isInert(e):
		// A repository may hold one for each of its clusters.
	case e.id.Kind != kindPod && reflect.DeepEqual(e.value, earlier.value):
		r.warnings.add(warnRepeatedObject, e.id.String())
	default:
		return e.errorf("metadata.name: is already used at %s", earlier.origin)
	}
	return nil
}

// settle names the objects that have only a generateName, and sorts the inventory so that the order of files does not matter.
func (r *reader) settle() {
	copies := map[Workload]int{}
	for _, e := range r.entries {
		if e.id.Name != "" {
			continue
		}
		e.id.Name = cmp.Or(strings.TrimSuffix(e.value.GetGenerateName(), "-"), "-")
		for first := e.id; r.byName[e.id] != nil; {
			copies[first]++
			e.id.Name = fmt.Sprintf("%s-%d", first.Name, copies[first]+1)
		}
		e.value.SetName(e.id.Name)
		r.byName[e.id] = e
	}
	slices.SortFunc(r.entries, func(a, b *entry) int { return compareWorkloads(a.id, b.id) })
}

func compareWorkloads(a, b Workload) int {
	return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
}

// all returns the objects of one Go type.
func all[T metav1.Object](r *reader) (values []T) {
	for _, e := range r.entries {
		if value, ok := e.value.(T); ok {
			values = append(values, value)
		}
	}
	return values
}

// find returns nil if the input has no such object.
func find[T metav1.Object](r *reader, id Workload) (value T) {
	if e := r.byName[id]; e != nil {
		value, _ = e.value.(T)
	}
	return value
}

// isLive reports whether an object came from a cluster, not from a manifest that is yet to be applied.
func isLive(o metav1.Object) bool {
	created := o.GetCreationTimestamp()
	return o.GetUID() != "" || !created.IsZero()
}
