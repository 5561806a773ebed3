package peer

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/awslabs/operatorpkg/object"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/binpack/simulate"
)

// A kubeClient is Karpenter's way to a store.
// The fake client of controller-runtime encodes all that it reads, which would be most of a day's time.
type kubeClient struct {
	// Client is nil. It stands for the methods that none of the controllers in use calls.
	client.Client
	store *store
	// cluster takes the writes to Nodes, which come back through the mirror. A batch has none.
	cluster *simulate.Cluster
	created atomic.Int64
}

func resourceOf(o client.Object) schema.GroupResource {
	plural, _ := meta.UnsafeGuessKindToResource(object.GVK(o))
	return plural.GroupResource()
}

func (c *kubeClient) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	found := c.store.get(object.GVK(into), key)
	if found == nil {
		return apierrors.NewNotFound(resourceOf(into), key.Name)
	}
	reflect.ValueOf(into).Elem().Set(reflect.Indirect(reflect.ValueOf(found.DeepCopyObject())))
	return nil
}

func (c *kubeClient) List(_ context.Context, into client.ObjectList, options ...client.ListOption) error {
	kind, wanted := object.GVK(into), (&client.ListOptions{}).ApplyOptions(options)
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	var items []runtime.Object
	for _, o := range c.store.list(kind) {
		switch {
		case wanted.Namespace != "" && wanted.Namespace != o.GetNamespace():
		case wanted.FieldSelector != nil && !wanted.FieldSelector.Matches(indexed{o}):
		case wanted.LabelSelector != nil && !wanted.LabelSelector.Matches(labels.Set(o.GetLabels())):
		case lo.FromPtr(wanted.UnsafeDisableDeepCopy):
			items = append(items, o)
		default:
			items = append(items, o.DeepCopyObject())
		}
	}
	return meta.SetList(into, items)
}

// indexed has the fields that Karpenter selects objects by.
type indexed struct{ client.Object }

var _ fields.Fields = indexed{}

func (i indexed) Has(field string) bool { return i.Get(field) != "" }

func (i indexed) Get(field string) string {
	switch field {
	case "spec.nodeName":
		return i.Object.(*corev1.Pod).Spec.NodeName
	case "spec.providerID":
		return i.Object.(*corev1.Node).Spec.ProviderID
	case "status.providerID":
		return i.Object.(*v1.NodeClaim).Status.ProviderID
	}
	panic("there is no index of " + field)
}

func (c *kubeClient) Create(ctx context.Context, o client.Object, _ ...client.CreateOption) error {
	o.SetName(fmt.Sprint(o.GetGenerateName(), c.created.Add(1)))
	o.SetUID(types.UID(o.GetName()))
	o.SetCreationTimestamp(metav1.Now())
	return c.Update(ctx, o)
}

func (c *kubeClient) Update(ctx context.Context, o client.Object, _ ...client.UpdateOption) error {
	if node, ok := o.(*corev1.Node); ok {
		return c.cluster.Taint(ctx, node.Name, v1.DisruptedNoScheduleTaint, isDisrupted(node))
	}
	if !c.store.put(o.DeepCopyObject().(client.Object)) {
		return apierrors.NewConflict(resourceOf(o), o.GetName(), errors.New("it has changed"))
	}
	return nil
}

func isDisrupted(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&v1.DisruptedNoScheduleTaint) })
}

// Patch writes the whole object, so it can conflict where a real patch would merge. Karpenter then tries again.
func (c *kubeClient) Patch(ctx context.Context, o client.Object, _ client.Patch, _ ...client.PatchOption) error {
	return c.Update(ctx, o)
}

// Delete only marks the object, since every NodeClaim has a finalizer.
func (c *kubeClient) Delete(ctx context.Context, o client.Object, _ ...client.DeleteOption) error {
	latest := o.DeepCopyObject().(client.Object)
	if err := c.Get(ctx, client.ObjectKeyFromObject(o), latest); err != nil || latest.GetDeletionTimestamp() != nil {
		return err
	}
	latest.SetDeletionTimestamp(new(metav1.Now()))
	return c.Update(ctx, latest)
}

func (c *kubeClient) Status() client.SubResourceWriter { return statusClient{parent: c} }

type statusClient struct {
	client.SubResourceWriter
	parent *kubeClient
}

func (c statusClient) Patch(ctx context.Context, o client.Object, _ client.Patch, _ ...client.SubResourcePatchOption) error {
	return c.parent.Update(ctx, o)
}
