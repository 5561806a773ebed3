package beside

import (
	"context"
	"fmt"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// gather returns the pools, their classes, the overlays and the cluster's region, to be read just as the command
// reads them. It leaves out what changes all the time, such as a pool's usage.
func (s *supplier) gather(ctx context.Context, pools []sortedPool) ([]runtime.Object, error) {
	objects := []runtime.Object{}
	var classes []schema.GroupKind
	for _, pool := range pools {
		// The opt-in is applied already, so the reader must not see it. It stays under another name, so that a change shows.
		annotations := lo.Assign(lo.OmitByKeys(pool.Annotations, []string{ManagedAnnotation}), map[string]string{
			"nodepack/opts-in": pool.Annotations[ManagedAnnotation], "nodepack/can-launch": strconv.FormatBool(canLaunch(pool.NodePool)),
		})
		objects = append(objects, &v1.NodePool{
			TypeMeta:   metav1.TypeMeta{APIVersion: "karpenter.sh/v1", Kind: "NodePool"},
			ObjectMeta: metav1.ObjectMeta{Name: pool.Name, UID: pool.UID, Generation: pool.Generation, Annotations: annotations},
			Spec:       pool.Spec,
		})
		if class := pool.Spec.Template.Spec.NodeClassRef; class != nil {
			classes = append(classes, class.GroupKind())
		}
	}
	for _, kind := range append(lo.Uniq(classes), schema.GroupKind{Group: "karpenter.sh", Kind: "NodeOverlay"}) {
		listed, err := s.list(ctx, kind)
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", kind, err)
		}
		objects = append(objects, listed...)
	}
	regions := sets.New[string]()
	for _, node := range s.cache.nodes.all() {
		regions.Insert(node.Labels[corev1.LabelTopologyRegion])
	}
	for _, region := range sets.List(regions.Delete("")) {
		objects = append(objects, &corev1.Node{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
			ObjectMeta: metav1.ObjectMeta{Name: region, Labels: map[string]string{corev1.LabelTopologyRegion: region}},
		})
	}
	return objects, nil
}

// list returns nothing for a kind that is not installed, or that is of a provider whom the manifests' role does not name.
// The reader then warns of each pool whose class is missing.
func (s *supplier) list(ctx context.Context, kind schema.GroupKind) ([]runtime.Object, error) {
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
	byName := map[string]runtime.Object{}
	for i := range list.Items {
		object, name := &list.Items[i], list.Items[i].GetName()
		unstructured.RemoveNestedField(object.Object, "metadata")
		object.SetName(name)
		byName[name] = object
	}
	return lo.Map(sets.List(sets.KeySet(byName)), func(name string, _ int) runtime.Object { return byName[name] }), err
}
