package beside

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/apis/v1alpha1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/integrations/kubeact"
)

// A cluster is the loop's [provision.Cluster]. Only an active controller has one, and all writes but the lease's are its own.
type cluster struct {
	*controller
	launches *launches
	share    share
	groups   groupReader
	hooks    kubeact.Hooks
	// seen is as of the last look.
	seen machines
	// leaving says, by node, why the step under way removes it.
	leaving map[string]binpack.StepReason
	// leftAt is when the log last told of pods that are left to Karpenter.
	leftAt time.Time
}

func newCluster(ctx context.Context, c *controller) *cluster {
	made := &cluster{controller: c, hooks: kubeact.Hooks{Client: c.kube}, groups: groupReader{log: c.log}, leaving: map[string]binpack.StepReason{}}
	made.launches = newLaunches(func(claim *v1.NodeClaim, reason string) { made.onLaunchFailed(ctx, claim, reason) }, func(claim *v1.NodeClaim) bool {
		pool := c.cache.pools.get(poolOf(claim.Labels))
		return pool == nil || pool.DeletionTimestamp != nil
	})
	return made
}

// managing returns the pool if nodepack may act on it, going by the cache too: opting out holds at once, whatever becomes of a reload.
func (c *cluster) managing(name string) *v1.NodePool {
	if latest := c.cache.pools.get(name); latest == nil || !optsIn(latest) || !isStopped(latest) {
		return nil
	}
	return c.supply.Load().managed[name]
}

func (c *cluster) State(ctx context.Context) (req binpack.Request, err error) {
	now, pools := time.Now(), c.supply.Load()
	c.looked.Store(now.Unix())
	c.seen = c.cache.machines()
	req = c.request(c.seen, pools)
	claims, out := c.launches.review(c.seen.claims, pools.classesChanged, now)
	for _, claim := range claims {
		if launch, known := launchOf(claim); known && c.managing(launch.Pool) != nil {
			req.Launching = append(req.Launching, launch)
		}
	}
	if pools.karpenters != nil {
		if req.Pods, err = c.share.ours(ctx, req, pools.karpenters, c.seen.starting(pools.karpenters), now); err != nil {
			return req, err
		}
	} else {
		c.share.left = nil
	}
	c.tellOfLeft(ctx, now)
	req.Unavailable, req.Groups = out, c.groups.read(ctx, req.Pods, c.listing.Load().groups)
	return req, nil
}

// tellOfLeft speaks for the pods that the loop cannot see.
func (c *cluster) tellOfLeft(ctx context.Context, now time.Time) {
	const tellEvery = 4 * time.Minute
	pods := len(c.share.left)
	if c.metrics.leftToKarpenter.WithLabelValues().Set(float64(pods)); pods > 0 && now.Sub(c.leftAt) > tellEvery {
		c.leftAt = now
		c.log.LogAttrs(ctx, slog.LevelInfo, fmt.Sprintf("Leaving %d pod(s) to Karpenter, whose pools can take them", pods),
			slog.String("event", "leftToKarpenter"), slog.Int("pods", pods))
	}
}

func (c *cluster) Launch(ctx context.Context, packing binpack.Packing) ([]*corev1.Node, error) {
	pool := c.managing(packing.Pool)
	if pool == nil {
		return nil, fmt.Errorf("pool %q has opted out", packing.Pool)
	}
	shared := newClaim(pool, packing)
	if c.supply.Load().hasPriceOverlays { // The provider then keeps to their order, and not to its list prices.
		shared.Annotations[v1alpha1.PriceOverlayAppliedAnnotationKey] = "true"
	}
	shared.Spec.TerminationGracePeriod = cmp.Or(shared.Spec.TerminationGracePeriod, c.providersGracePeriod(shared))
	if c.Steer {
		shared.Spec.Taints = append(shared.Spec.Taints, corev1.Taint{Key: provision.HoldTaint, Effect: corev1.TaintEffectNoSchedule})
	}
	var nodes []*corev1.Node
	for _, planned := range packing.Nodes {
		if c.launches.isOut(packing.OfferingKey) {
			return nodes, provision.ErrNoCapacity // An earlier claim of this plan has just found so.
		}
		claim, pods := shared.DeepCopy(), c.podsNamed(planned.Pods)
		claim.Annotations[podsAnnotation] = strings.Join(planned.Pods, ",")
		claim.Spec.Resources.Requests = c.requests(packing, pods)
		if err := c.live.Create(ctx, claim); err != nil {
			return nodes, fmt.Errorf("creating a NodeClaim: %w", err)
		}
		c.launches.created(claim)
		c.metrics.claims.WithLabelValues(pool.Name, "created").Inc()
		for _, pod := range pods {
			c.events.Eventf(pod, corev1.EventTypeNormal, "Launching", "NodeClaim %s is on its way for this pod: %s in %s, %s",
				claim.Name, packing.InstanceType, packing.Zone, packing.CapacityType)
		}
		nodes = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: claim.Name}})
	}
	return nodes, nil
}

// providersGracePeriod returns the terminationGracePeriod that Karpenter has given a claim of this kind whose pool sets none, or nil.
func (c *cluster) providersGracePeriod(like *v1.NodeClaim) *metav1.Duration {
	for _, claim := range c.seen.claims {
		pool := c.cache.pools.get(poolOf(claim.Labels))
		if pool != nil && hasProvidersGracePeriod(claim, pool) && claim.Spec.NodeClassRef.Group == like.Spec.NodeClassRef.Group {
			return claim.Spec.TerminationGracePeriod
		}
	}
	return nil
}

func (c *cluster) podsNamed(names []string) []*corev1.Pod {
	return lo.Compact(lo.Map(names, func(name string, _ int) *corev1.Pod { return c.cache.pods.get(name) }))
}

// requests leaves out what a DeviceClass supplies: no Node reports that, so Karpenter would wait for it for ever.
func (c *cluster) requests(packing binpack.Packing, pods []*corev1.Pod) corev1.ResourceList {
	requests := corev1.ResourceList{}
	add := func(name corev1.ResourceName, amount resource.Quantity) {
		sum := requests[name].DeepCopy()
		sum.Add(amount)
		requests[name] = sum
	}
	for name, sum := range packing.Resources.DaemonSets {
		add(name, *resource.NewMilliQuantity(sum.MilliValue()/int64(packing.NodeCount()), sum.Format))
	}
	add(corev1.ResourcePods, *resource.NewQuantity(int64(len(pods)), resource.DecimalSI))
	for _, pod := range pods {
		for name, amount := range constraints.PodRequests(pod) {
			add(name, amount)
		}
	}
	classes := c.cache.deviceClasses.all()
	maps.DeleteFunc(requests, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return strings.HasPrefix(string(name), resourcev1.ResourceDeviceClassPrefix) ||
			slices.ContainsFunc(classes, func(class *resourcev1.DeviceClass) bool {
				return lo.FromPtr(class.Spec.ExtendedResourceName) == string(name)
			})
	})
	return requests
}

// Terminate deletes the NodeClaim. Karpenter then drains what is left, waits for volumes, and ends the machine and its Node.
func (c *cluster) Terminate(ctx context.Context, name string) error {
	claim := &v1.NodeClaim{}
	if err := c.live.Get(ctx, client.ObjectKey{Name: name}, claim); err != nil {
		return client.IgnoreNotFound(err)
	}
	pool := poolOf(claim.Labels)
	if claim.DeletionTimestamp != nil || c.managing(pool) == nil {
		return nil
	}
	// The period is over, so Karpenter must not start it again for the pods that a budget still keeps.
	if deadline, has := deadlineOf(claim); has && !time.Now().Before(deadline) {
		if err := c.annotate(ctx, claim, v1.NodeClaimTerminationTimestampAnnotationKey, deadline); err != nil {
			return err
		}
	}
	c.launches.deleting(name)
	if err := c.live.Delete(ctx, claim, client.Preconditions{UID: &claim.UID}); err != nil {
		return client.IgnoreNotFound(err)
	}
	c.metrics.claims.WithLabelValues(pool, "deleted").Inc()
	return nil
}

func (c *cluster) disruption(context.Context) (binpack.Disruption, error) {
	m := c.cache.machines()
	rules := disruptionOf(c.cache.budgets.all(), m, time.Now())
	for _, node := range m.nodes {
		if claim := m.claimOf[node.Name]; claim == nil || c.managing(poolOf(claim.Labels)) == nil {
			rules.Protected = append(rules.Protected, node.Name)
		}
	}
	slices.SortFunc(rules.Protected, cmp.Compare)
	rules.Outdated = lo.Without(rules.Outdated, rules.Protected...)
	return rules, nil
}

func (c *cluster) onLaunchFailed(ctx context.Context, claim *v1.NodeClaim, reason string) {
	launch, _ := launchOf(claim)
	c.metrics.claims.WithLabelValues(launch.Pool, "failed").Inc()
	c.log.LogAttrs(ctx, slog.LevelWarn, "Found no capacity for NodeClaim "+claim.Name,
		slog.String("event", "claimFailed"), slog.String("node", claim.Name), slog.String("reason", reason),
		slog.String("instanceType", launch.InstanceType), slog.String("zone", launch.Zone), slog.String("capacityType", launch.CapacityType))
	for _, pod := range c.podsNamed(launch.Pods) {
		c.events.Eventf(pod, corev1.EventTypeWarning, "NoCapacity", "NodeClaim %s came to nothing (%s); trying elsewhere", claim.Name, reason)
	}
}
