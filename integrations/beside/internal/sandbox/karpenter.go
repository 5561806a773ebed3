package sandbox

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeoverlay"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/options"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/nodepack/nodepack/instancetype"
)

// runKarpenter runs all of Karpenter's controllers, with its default options, until the context ends.
// It stands in for Karpenter's operator package, whose metrics and health ports listen on every interface. Here there are none.
func runKarpenter(ctx context.Context, kube *rest.Config, provider *provider, log slog.Handler) error {
	defaults, flags := &options.Options{}, &options.FlagSet{FlagSet: flag.NewFlagSet("karpenter", flag.ContinueOnError)}
	defaults.AddFlags(flags)
	if err := defaults.Parse(flags, "--disable-cluster-state-observability=true"); err != nil {
		return err
	}
	logger := logr.FromSlogHandler(log)
	ctx = logr.NewContext(defaults.ToContext(ctx), logger)
	mgr, err := manager.New(kube, manager.Options{
		Logger: logger, BaseContext: func() context.Context { return context.WithoutCancel(ctx) },
		Metrics: metricsserver.Options{BindAddress: "0"}, HealthProbeBindAddress: "0",
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return err
	}
	if err := addIndexes(ctx, mgr.GetFieldIndexer()); err != nil {
		return err
	}
	provider.CloudProvider = kwok.NewCloudProvider(ctx, mgr.GetClient(), provider.types)
	recorder := events.NewRecorder(mgr.GetEventRecorderFor("karpenter")) //nolint:staticcheck,nolintlint // Karpenter takes the old kind. A cached run misses the deprecation.
	cluster := state.NewCluster(clock.RealClock{}, mgr.GetClient(), provider)
	for _, controller := range controllers.NewControllers(ctx, mgr, clock.RealClock{}, mgr.GetClient(), recorder,
		provider, provider, cluster, nodeoverlay.NewInstanceTypeStore()) {
		if err := controller.Register(ctx, mgr); err != nil {
			return err
		}
	}
	return mgr.Start(ctx)
}

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	errs := []error{
		index(ctx, indexer, &corev1.Pod{}, "spec.nodeName", func(p *corev1.Pod) string { return p.Spec.NodeName }),
		index(ctx, indexer, &corev1.Node{}, "spec.providerID", func(n *corev1.Node) string { return n.Spec.ProviderID }),
		index(ctx, indexer, &storagev1.VolumeAttachment{}, "spec.nodeName", func(a *storagev1.VolumeAttachment) string { return a.Spec.NodeName }),
		index(ctx, indexer, &v1.NodeClaim{}, "status.providerID", func(c *v1.NodeClaim) string { return c.Status.ProviderID }),
	}
	for field, read := range map[string]func(*v1.NodeClassReference) string{
		"group": func(r *v1.NodeClassReference) string { return r.Group },
		"kind":  func(r *v1.NodeClassReference) string { return r.Kind },
		"name":  func(r *v1.NodeClassReference) string { return r.Name },
	} {
		errs = append(errs,
			index(ctx, indexer, &v1.NodeClaim{}, "spec.nodeClassRef."+field, func(c *v1.NodeClaim) string { return read(c.Spec.NodeClassRef) }),
			index(ctx, indexer, &v1.NodePool{}, "spec.template.spec.nodeClassRef."+field, func(p *v1.NodePool) string {
				return read(p.Spec.Template.Spec.NodeClassRef)
			}))
	}
	return errors.Join(errs...)
}

func index[T client.Object](ctx context.Context, indexer client.FieldIndexer, example T, field string, read func(T) string) error {
	return indexer.IndexField(ctx, example, field, func(object client.Object) []string { return []string{read(object.(T))} })
}

// A provider is Karpenter's kwok provider, which has no way of its own to be sold out.
type provider struct {
	cloudprovider.CloudProvider
	types []*cloudprovider.InstanceType

	mutex   sync.Mutex
	soldOut []string
}

func (p *provider) Create(ctx context.Context, claim *v1.NodeClaim) (*v1.NodeClaim, error) {
	zones := scheduling.NewNodeSelectorRequirementsWithMinValues(claim.Spec.Requirements...).Get(corev1.LabelTopologyZone)
	p.mutex.Lock()
	soldOut := zones.Len() == 1 && slices.ContainsFunc(p.soldOut, zones.Has)
	p.mutex.Unlock()
	if soldOut {
		return nil, cloudprovider.NewInsufficientCapacityError(errors.New("the zone is sold out"))
	}
	return p.CloudProvider.Create(ctx, claim)
}

func providersTypes(catalog *instancetype.Catalog) []*cloudprovider.InstanceType {
	var types []*cloudprovider.InstanceType
	for _, t := range catalog.InstanceTypes {
		converted := &cloudprovider.InstanceType{
			Name: t.Name, Requirements: scheduling.NewLabelRequirements(t.Labels),
			Capacity: t.Capacity, Overhead: &cloudprovider.InstanceTypeOverhead{KubeReserved: t.Overhead},
		}
		converted.Requirements.Add(scheduling.NewRequirement(corev1.LabelInstanceTypeStable, corev1.NodeSelectorOpIn, t.Name))
		for _, o := range t.Offerings {
			converted.Offerings = append(converted.Offerings, &cloudprovider.Offering{
				Available: true, Price: o.Price,
				Requirements: scheduling.NewLabelRequirements(map[string]string{
					corev1.LabelTopologyZone: o.Zone, v1.CapacityTypeLabelKey: o.CapacityType,
				}),
			})
		}
		types = append(types, converted)
	}
	return types
}
