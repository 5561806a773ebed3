package beside

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/manifests"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/manifest"
	model "github.com/nodepack/nodepack/internal/model/cluster"
)

// groupKinds define groups of pods. Few clusters have any, so they are listed at each reload, and not watched.
var groupKinds = []schema.GroupKind{
	{Group: "scheduling.k8s.io", Kind: "PodGroup"}, {Group: "scheduling.k8s.io", Kind: "Workload"},
	{Group: "scheduling.x-k8s.io", Kind: "PodGroup"}, {Group: "scheduling.sigs.k8s.io", Kind: "PodGroup"},
	{Group: "scheduling.volcano.sh", Kind: "PodGroup"}, {Group: "scheduling.run.ai", Kind: "PodGroup"},
}

// A listing is what the last reload has seen of the kinds that change too often to be part of a supply.
type listing struct {
	// groups is by namespace.
	groups     map[string][]runtime.Object
	capacities []*storagev1.CSIStorageCapacity
}

func (s *supplier) relist(ctx context.Context) error {
	next := &listing{groups: map[string][]runtime.Object{}}
	for _, kind := range groupKinds {
		listed, err := s.list(ctx, kind)
		if err != nil {
			return err
		}
		for _, object := range listed {
			unstructured.RemoveNestedField(object.Object, "status")
			next.groups[object.GetNamespace()] = append(next.groups[object.GetNamespace()], object)
		}
	}
	capacities, err := s.kube.StorageV1().CSIStorageCapacities("").List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err == nil {
		next.capacities = lo.ToSlicePtr(capacities.Items)
	} else if !apierrors.IsForbidden(err) {
		return fmt.Errorf("listing CSIStorageCapacities: %w", err)
	}
	s.listing.Store(next)
	return nil
}

// A groupReader finds pods' groups as the command does. It reads a namespace again only when its members or their definitions have changed.
type groupReader struct {
	log  *slog.Logger
	last map[string]groupsRead
}

type groupsRead struct {
	from   []runtime.Object
	groups []binpack.Group
}

func (r *groupReader) read(ctx context.Context, pods []*corev1.Pod, definitions map[string][]runtime.Object) (groups []binpack.Group) {
	members := lo.Filter(pods, func(pod *corev1.Pod, _ int) bool {
		return pod.DeletionTimestamp == nil && (pod.Spec.WorkloadRef != nil || manifest.NamesGroup(pod))
	})
	slices.SortFunc(members, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	next := map[string]groupsRead{}
	for namespace, pods := range lo.GroupBy(members, func(pod *corev1.Pod) string { return pod.Namespace }) {
		now := groupsRead{from: append(lo.Map(pods, asMember), definitions[namespace]...)}
		if reflect.DeepEqual(now.from, r.last[namespace].from) {
			now = r.last[namespace]
		} else if read, err := manifests.ReadObjects(now.from, manifests.Options{Catalog: noCatalog}); err == nil {
			now.groups = read.Request.Groups
		} else {
			r.log.LogAttrs(ctx, slog.LevelWarn, "Could not read the pod groups of a namespace, whose pods count one by one",
				slog.String("event", "groupsUnread"), slog.String("namespace", namespace), slog.String("error", err.Error()))
		}
		next[namespace], groups = now, append(groups, now.groups...)
	}
	r.last = next
	return groups
}

// noCatalog spares the reader the built-in one.
var noCatalog = &instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{{
	Name: "none", Offerings: []instancetype.Offering{{Price: 1}},
	Capacity: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("1Gi")},
}}}

// asMember keeps only what says which group a pod is in, and whether it has done its part.
func asMember(pod *corev1.Pod, _ int) runtime.Object {
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, Annotations: pod.Annotations},
		Spec:       corev1.PodSpec{WorkloadRef: pod.Spec.WorkloadRef, Containers: []corev1.Container{{Name: "main"}}},
		Status:     corev1.PodStatus{Phase: lo.Ternary(model.Finished(pod), pod.Status.Phase, "")},
	}
}
