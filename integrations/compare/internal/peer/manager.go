package peer

import (
	"context"
	"testing/synctest"

	"github.com/awslabs/operatorpkg/controller"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/karpenter/pkg/controllers/disruption"
	claimdisruption "sigs.k8s.io/karpenter/pkg/controllers/nodeclaim/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeclaim/podevents"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/controllers/state/informer"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/state/cost"
)

// noEvents drops the Kubernetes Events that Karpenter records.
type noEvents struct{}

func (noEvents) Publish(...events.Event) {}

// startControllers must run in a synctest bubble, before the store has objects. One that stops calls fail.
func startControllers(ctx context.Context, kube *kubeClient, cloud *provider, fail func(error)) error {
	now := clock.RealClock{}
	cluster, costs := state.NewCluster(now, kube, cloud), cost.NewClusterCost(ctx, cloud, kube)
	provisioner := provisioning.NewProvisioner(kube, noEvents{}, cloud, cluster, now, nil, nil)
	queue := disruption.NewQueue(kube, noEvents{}, cluster, now, provisioner)
	m := &bubbleManager{ctx: ctx, kube: kube, fail: fail}
	for _, c := range []controller.Controller{
		informer.NewDaemonSetController(kube, cluster),
		informer.NewNodeController(kube, cluster),
		informer.NewPodController(kube, cluster),
		informer.NewNodePoolController(kube, cloud, cluster, costs),
		informer.NewNodeClaimController(kube, cloud, cluster, costs),
		provisioner,
		provisioning.NewPodController(kube, provisioner, cluster),
		provisioning.NewNodeController(kube, provisioner),
		podevents.NewController(now, kube, cloud),
		claimdisruption.NewController(now, kube, cloud),
		queue,
		disruption.NewController(now, kube, provisioner, cloud, noEvents{}, cluster, queue, costs),
		&lifecycle{kube: kube, cloud: cloud},
	} {
		if err := c.Register(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

// A bubbleManager is as much of a manager as a controller needs. It starts each at once.
type bubbleManager struct {
	manager.Manager
	ctx  context.Context
	kube *kubeClient
	fail func(error)
}

func (m *bubbleManager) Add(r manager.Runnable) error {
	go func() { m.fail(r.Start(m.ctx)) }()
	synctest.Wait() // the informers take one handler at a time
	return nil
}

func (m *bubbleManager) GetClient() client.Client { return m.kube }
func (m *bubbleManager) GetCache() cache.Cache    { return m.kube.store.informers }
func (*bubbleManager) GetScheme() *runtime.Scheme { return scheme.Scheme }
func (m *bubbleManager) GetLogger() logr.Logger   { return logr.FromContextOrDiscard(m.ctx) }

// GetControllerOptions lets a panic end the run: a Karpenter that is quietly broken would flatter nodepack.
func (m *bubbleManager) GetControllerOptions() config.Controller {
	return config.Controller{RecoverPanic: new(false), Logger: m.GetLogger()}
}
