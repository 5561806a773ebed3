package beside

import (
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/binpack"
)

// objects holds the cluster as informers see it. Nothing in it may be changed.
type objects struct {
	cache.Cache
	informers []toolscache.SharedIndexInformer

	pools   kind[*v1.NodePool]
	claims  kind[*v1.NodeClaim]
	pods    kind[*corev1.Pod]
	nodes   kind[*corev1.Node]
	budgets kind[*policyv1.PodDisruptionBudget]

	namespaces     kind[*corev1.Namespace]
	daemonSets     kind[*appsv1.DaemonSet]
	replicaSets    kind[*appsv1.ReplicaSet]
	statefulSets   kind[*appsv1.StatefulSet]
	deployments    kind[*appsv1.Deployment]
	jobs           kind[*batchv1.Job]
	volumeClaims   kind[*corev1.PersistentVolumeClaim]
	volumes        kind[*corev1.PersistentVolume]
	storageClasses kind[*storagev1.StorageClass]
	csiNodes       kind[*storagev1.CSINode]

	deviceClasses   kind[*resourcev1.DeviceClass]
	deviceClaims    kind[*resourcev1.ResourceClaim]
	deviceTemplates kind[*resourcev1.ResourceClaimTemplate]
	deviceSlices    kind[*resourcev1.ResourceSlice]
}

func newObjects(config *rest.Config) (*objects, error) {
	informers, err := cache.New(config, cache.Options{DefaultTransform: cache.TransformStripManagedFields()})
	return &objects{Cache: informers}, err
}

// watchAll returns once every informer is full.
func (o *objects) watchAll(ctx context.Context, poolChanged func()) error {
	if err := errors.Join(o.pools.watch(ctx, o, &v1.NodePool{}), o.claims.watch(ctx, o, &v1.NodeClaim{})); err != nil {
		return fmt.Errorf("watching Karpenter's kinds, which must be installed: %w", err)
	}
	err := errors.Join(
		o.pods.watch(ctx, o, &corev1.Pod{}), o.nodes.watch(ctx, o, &corev1.Node{}), o.namespaces.watch(ctx, o, &corev1.Namespace{}),
		o.budgets.watch(ctx, o, &policyv1.PodDisruptionBudget{}), o.daemonSets.watch(ctx, o, &appsv1.DaemonSet{}),
		o.replicaSets.watch(ctx, o, &appsv1.ReplicaSet{}), o.statefulSets.watch(ctx, o, &appsv1.StatefulSet{}),
		o.deployments.watch(ctx, o, &appsv1.Deployment{}), o.jobs.watch(ctx, o, &batchv1.Job{}),
		o.volumeClaims.watch(ctx, o, &corev1.PersistentVolumeClaim{}), o.volumes.watch(ctx, o, &corev1.PersistentVolume{}),
		o.storageClasses.watch(ctx, o, &storagev1.StorageClass{}), o.csiNodes.watch(ctx, o, &storagev1.CSINode{}))
	if err != nil {
		return err
	}
	// A cluster older than 1.34 serves none of these.
	if err = o.deviceClasses.watch(ctx, o, &resourcev1.DeviceClass{}); err == nil {
		err = errors.Join(o.deviceClaims.watch(ctx, o, &resourcev1.ResourceClaim{}),
			o.deviceTemplates.watch(ctx, o, &resourcev1.ResourceClaimTemplate{}), o.deviceSlices.watch(ctx, o, &resourcev1.ResourceSlice{}))
	}
	if err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	if !o.WaitForCacheSync(ctx) {
		return ctx.Err()
	}
	return handle(o.pools.informer, func(*v1.NodePool, bool) { poolChanged() })
}

func (o *objects) onChange(changed func(), claimChanged func(claim *v1.NodeClaim, gone bool)) error {
	errs := []error{handle(o.claims.informer, claimChanged)}
	for _, informer := range o.informers {
		errs = append(errs, handle(informer, func(client.Object, bool) { changed() }))
	}
	return errors.Join(errs...)
}

func handle[T client.Object](informer toolscache.SharedIndexInformer, changed func(object T, gone bool)) error {
	_, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { changed(object.(T), false) },
		UpdateFunc: func(_, object any) { changed(object.(T), false) },
		DeleteFunc: func(object any) {
			if last, missed := object.(toolscache.DeletedFinalStateUnknown); missed {
				object = last.Obj
			}
			changed(object.(T), true)
		},
	})
	return err
}

func (c *controller) request(m machines, pools *supply) binpack.Request {
	o := c.cache
	return binpack.Request{
		StorageCapacities: c.listing.Load().capacities, DeviceTaintRules: pools.deviceTaintRules,
		Pods: o.pods.all(), Nodes: m.nodes, Namespaces: o.namespaces.all(),
		DaemonSets: o.daemonSets.all(), ReplicaSets: o.replicaSets.all(), StatefulSets: o.statefulSets.all(),
		Deployments: o.deployments.all(), Jobs: o.jobs.all(),
		Claims: o.volumeClaims.all(), Volumes: o.volumes.all(), StorageClasses: o.storageClasses.all(), CSINodes: o.csiNodes.all(),
		DeviceClasses: o.deviceClasses.all(), ResourceClaims: o.deviceClaims.all(),
		ResourceClaimTemplates: o.deviceTemplates.all(), ResourceSlices: o.deviceSlices.all(),
	}
}

// A kind reads an informer's own objects, where the cache's List would copy each. Unless it is watched, it is empty.
type kind[T client.Object] struct {
	informer toolscache.SharedIndexInformer
}

func (k *kind[T]) watch(ctx context.Context, o *objects, example T) error {
	informer, err := o.GetInformer(ctx, example, cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	k.informer = informer.(toolscache.SharedIndexInformer)
	o.informers = append(o.informers, k.informer)
	return nil
}

func (k *kind[T]) all() []T {
	if k.informer == nil {
		return nil
	}
	return lo.Map(k.informer.GetStore().List(), func(object any, _ int) T { return object.(T) })
}

// get takes "namespace/name" or a name, and returns nil if there is no such object.
func (k *kind[T]) get(key string) T {
	stored, _, _ := k.informer.GetStore().GetByKey(key) // An informer's store gives no errors.
	object, _ := stored.(T)
	return object
}
