package beside

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

var otherKinds = []schema.GroupKind{{Group: "karpenter.sh", Kind: "NodeOverlay"}, {Group: "resource.k8s.io", Kind: "DeviceTaintRule"}}

// gather returns the pools, their classes, overlays, device taints and the cluster's regions, to be read just as the command
// reads them. It leaves out what changes all the time, such as a pool's usage.
func (s *supplier) gather(ctx context.Context, pools []sortedPool) ([]runtime.Object, error) {
	objects := []runtime.Object{}
	var classes []schema.GroupKind
	for _, pool := range pools {
		objects = append(objects, pool.source())
		if class := pool.Spec.Template.Spec.NodeClassRef; class != nil {
			classes = append(classes, class.GroupKind())
		}
	}
	for _, kind := range append(lo.Uniq(classes), otherKinds...) {
		listed, err := s.list(ctx, kind)
		if err != nil {
			return nil, err
		}
		for _, object := range listed {
			objects = append(objects, object)
		}
	}
	places := map[string]map[string]string{}
	for _, node := range s.cache.nodes.all() {
		if labels := lo.PickByKeys(node.Labels, []string{corev1.LabelTopologyRegion, corev1.LabelTopologyZone}); len(labels) > 0 {
			place := cmp.Or(labels[corev1.LabelTopologyRegion], labels[corev1.LabelTopologyZone])
			places[place] = lo.PickByValues(labels, []string{place})
		}
	}
	for _, place := range slices.Sorted(maps.Keys(places)) {
		objects = append(objects, &corev1.Node{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: metav1.ObjectMeta{Name: place, Labels: places[place]},
		})
	}
	return objects, nil
}

// list returns nothing for a kind that is not installed, or that is of a provider whom the manifests' role does not name.
// The reader then warns of each pool whose class is missing.
func (s *supplier) list(ctx context.Context, kind schema.GroupKind) ([]*unstructured.Unstructured, error) {
	list := &unstructured.UnstructuredList{}
	mapping, err := s.live.RESTMapper().RESTMapping(kind)
	if err == nil {
		list.SetGroupVersionKind(mapping.GroupVersionKind)
		// Any version of the API server's cache will do, which spares its store.
		err = s.live.List(ctx, list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	}
	if meta.IsNoMatchError(err) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", kind, err)
	}
	objects := lo.ToSlicePtr(list.Items)
	for _, object := range objects {
		namespace, name := object.GetNamespace(), object.GetName()
		unstructured.RemoveNestedField(object.Object, "metadata")
		object.SetNamespace(namespace)
		object.SetName(name)
	}
	slices.SortFunc(objects, func(a, b *unstructured.Unstructured) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return objects, nil
}

// source hides the opt-in from the reader, since it is applied already. It stays under another name, so that a change shows.
func (pool sortedPool) source() *v1.NodePool {
	annotations := lo.Assign(lo.OmitByKeys(pool.Annotations, []string{ManagedAnnotation}), map[string]string{
		"nodepack/state": fmt.Sprint(pool.optsIn, pool.isStopped, pool.fault, canLaunch(pool.NodePool)),
	})
	return &v1.NodePool{
		TypeMeta:   metav1.TypeMeta{APIVersion: "karpenter.sh/v1", Kind: "NodePool"},
		ObjectMeta: metav1.ObjectMeta{Name: pool.Name, UID: pool.UID, Generation: pool.Generation, Annotations: annotations},
		Spec:       pool.Spec,
	}
}
