package consolidate

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/device"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/pack/solver"
	"github.com/nodepack/nodepack/internal/policy"
)

// newState reads a snapshot: what each node costs and holds, and why it must stay.
func newState(ctx context.Context, market Market, snapshot cluster.Snapshot, rules Rules) (*state, error) {
	for _, node := range snapshot.Nodes {
		if node != nil && nodelabel.IsControlPlane(node.Labels) {
			rules.Protected = append(slices.Clip(rules.Protected), node.Name)
		}
	}
	mustGo := sets.New(rules.MustGo...).Delete(rules.Protected...)
	snapshot.At = snapshot.Now()()
	market.Engine.Catalog = market.Engine.Catalog.LearnFrom(&snapshot)
	c := &state{Market: market, rules: rules, pools: newPoolSizes(market.Pools), names: sets.New[string](), sizer: sizer{}, now: cmp.Or(rules.Now, snapshot.At)}

	// Pending pods have the first claim on room, and so have those that others are about to evict. Packing them also checks the input.
	arriving := snapshot.Evacuated(func(node *corev1.Node) bool { return isGoingAnyway(node, mustGo) })
	arriving = arriving.Closing(mustGo.UnsortedList()...)
	plan, err := market.Engine.Steered().Bare().At(solver.Fast).PackWhole(ctx, arriving)
	if err != nil {
		return nil, err
	}
	budgets, err := cluster.NewBudgets(rules.Budgets, snapshot.Pods)
	if err != nil {
		return nil, err
	}
	c.rest, c.oftenInterrupted = snapshot, policy.OftenInterrupted(market.Catalog)
	c.rest.Pods, c.rest.Nodes, c.rest.Launching, c.rest.Claims = nil, nil, nil, snapshot.WithFreshScratch(snapshot.Pods)
	hosts, err := c.addNodes(snapshot, mustGo)
	if err != nil {
		return nil, err
	}
	c.addPods(snapshot, hosts, budgets)
	if err := c.readGroups(snapshot); err != nil {
		return nil, err
	}
	c.addArrivals(arriving.Pods, plan.Existing, hosts)
	c.addUnplaceable(snapshot.Pods, plan.Left)
	c.countPools()
	return c, nil
}

// isGoingAnyway reports whether others will drain the node. One that is only marked for that is ours if the caller says so.
func isGoingAnyway(node *corev1.Node, mustGo sets.Set[string]) bool {
	return node.DeletionTimestamp != nil || (cluster.IsDraining(node) && !mustGo.Has(node.Name))
}

func (c *state) addNodes(snapshot cluster.Snapshot, mustGo sets.Set[string]) (map[string]*host, error) {
	members := make(map[string]cluster.Member, len(snapshot.Nodes))
	for _, node := range snapshot.Nodes {
		members[node.Name] = c.Engine.Catalog.Member(node)
	}
	for _, launch := range snapshot.Launching {
		joined := members[launch.Name].Node
		if joined != nil && (!launch.Bought() || cluster.IsDraining(joined)) {
			continue
		}
		node, err := c.Engine.Catalog.Template(launch.Name, launch.Spec)
		if err != nil {
			return nil, err
		}
		m := c.Engine.Catalog.Member(node)
		m.Launching = true
		members[launch.Name] = m
	}
	hosts, turns := make(map[string]*host, len(members)), c.rules.outdatedTurns()
	protected, prices, now := sets.New(c.rules.Protected...), cluster.NewPrices(c.Catalog, c.Pools...), snapshot.Now()
	drivers, occupied := device.Drivers(snapshot.Devices.Slices), sets.New[string]()
	for _, pod := range snapshot.Pods {
		if c.rules.Autoscaled && !cluster.OfNode(pod) && !cluster.Finished(pod) {
			occupied.Insert(pod.Spec.NodeName)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		m := members[name]
		m.Drivers = drivers
		h := &host{node: m.Node, state: m.State(now), platform: m.Platform(), mustGo: mustGo.Has(name) && m.DeletionTimestamp == nil}
		if !h.mustGo {
			h.outdated = turns[name]
		}
		h.closed = h.isNamed() || snapshot.Closed.Has(name) || !h.state.Traits().TakesMoved
		if m.Pool != nil && h.state != cluster.Virtual {
			h.pool = c.pools[m.Pool.Name]
		}
		priced := false
		if m.DeletionTimestamp == nil {
			h.price, priced = prices.Of(m.Node)
		}
		needsNoPrice := h.outdated > 0 || c.rules.Autoscaled && !occupied.Has(name)
		h.pin(c.nodeObjection(h, protected.Has(name), priced || needsNoPrice, prices))
		h.frozen = !h.pinned.none() || h.isNamed()
		hosts[name], c.nodes = h, append(c.nodes, h)
		c.names.Insert(name, m.Labels[corev1.LabelHostname])
	}
	return hosts, nil
}

func (c *state) nodeObjection(h *host, protected, priced bool, prices cluster.Prices) objection {
	switch annotation := cluster.NodeObjection(h.node.Annotations); {
	case h.state == cluster.Virtual:
		return objection{keptUnmanaged, "it is " + h.state.Traits().Phrase}
	case !h.state.Traits().Removable:
		return objection{keptInFlux, "it is " + h.state.Traits().Phrase}
	case nodelabel.IsControlPlane(h.node.Labels):
		return objection{keptProtected, "it is part of the control plane"}
	case protected:
		return objection{keptProtected, "the caller protects it"}
	case annotation != "":
		return objection{keptProtected, "it is annotated " + annotation}
	case h.pool == nil && h.node.Labels[constraints.LabelPool] != "":
		return objectionf(keptUnmanaged, "its pool %q is not among those given", h.node.Labels[constraints.LabelPool])
	case h.pool == nil:
		return objection{keptUnmanaged, "it belongs to no pool"}
	case !priced && nodelabel.Type(h.node.Labels) == "":
		return objection{keptUnmanaged, "it has no label " + corev1.LabelInstanceTypeStable + " to find its price by"}
	case !priced && prices.LacksSystem(h.node):
		return objectionf(keptUnmanaged, "the catalog has no price for type %q with %s", nodelabel.Type(h.node.Labels), nodelabel.OS(h.node.Labels))
	case !priced:
		return objectionf(keptUnmanaged, "the catalog has no price for type %q in its zone and capacity type", nodelabel.Type(h.node.Labels))
	case c.rules.MinAge > 0 && c.rules.Now.Sub(h.node.CreationTimestamp.Time) < c.rules.MinAge:
		return objectionf(keptProtected, "it is less than %v old", c.rules.MinAge)
	}
	return objection{}
}

// addPods gives each node its pods.
func (c *state) addPods(snapshot cluster.Snapshot, hosts map[string]*host, budgets *cluster.Budgets) {
	bound := make(map[*host][]*corev1.Pod, len(hosts))
	for _, pod := range snapshot.Pods {
		if h := hosts[pod.Spec.NodeName]; h != nil {
			bound[h] = append(bound[h], pod)
		}
	}
	book := &rulebook{Rules: c.rules, controllers: snapshot.Controllers(), services: cluster.NewServices(snapshot.Pods), budgets: budgets}
	c.rest.Keeps = make(map[*corev1.Pod]model.Platform, len(snapshot.Pods))
	c.tenants, c.replicas = make(map[string]*tenant, len(snapshot.Pods)), map[cluster.Workload][]*tenant{}
	for _, h := range c.nodes {
		pods := bound[h]
		slices.SortFunc(pods, func(a, b *corev1.Pod) int {
			return cmp.Or(cmp.Compare(cluster.Namespace(a), cluster.Namespace(b)), cmp.Compare(a.Name, b.Name))
		})
		for _, pod := range pods {
			if !cluster.Finished(pod) {
				c.addPod(h, pod, book)
			}
		}
		if !h.frozen || h.outdated > 0 && h.pool != nil {
			why := h.pool.objection(h, pods, c.now)
			h.pin(why)
			h.frozen = h.frozen || !why.none()
		}
	}
}

func (c *state) addPod(h *host, pod *corev1.Pod, book *rulebook) {
	key := cluster.Key(pod)
	annotation := cluster.PodObjection(pod, c.rules.Now)
	if annotation != "" {
		h.pin(objectionf(keptPod, "pod %s %s", key, annotation))
	}
	if cluster.InGracePeriod(pod, c.now) {
		h.pin(objectionf(keptInFlux, "pod %s has until %s to end", key, pod.DeletionTimestamp.UTC().Format(time.RFC3339)))
	}
	if !cluster.NeedsPlace(pod) {
		h.others = append(h.others, pod)
		return
	}
	t := c.newTenant(key, pod, book.controllers.Successor(pod))
	t.host, t.stays, c.rest.Keeps[t.next] = h, annotation != "", h.platform
	book.read(t)
	h.tenants, h.churn = append(h.tenants, t), h.churn+t.churn
	c.replicas[t.service] = append(c.replicas[t.service], t)
}

func (c *state) newTenant(key string, pod, next *corev1.Pod) *tenant {
	t, load := &tenant{key: key, pod: pod, next: next, workload: cluster.WorkloadOf(pod), service: cluster.ServiceOf(pod)}, policy.PodLoad(next)
	t.requests = c.sizer.requestsOf(next, sizeKey{t.workload, load})
	if !c.rules.Now.IsZero() && !pod.CreationTimestamp.IsZero() {
		t.churn = policy.Churn(load, c.rules.Now.Sub(pod.CreationTimestamp.Time))
	}
	c.tenants[key] = t
	return t
}

// addArrivals keeps room for the pods that the plan puts on running nodes.
func (c *state) addArrivals(pods []*corev1.Pod, planned []model.Assignment, hosts map[string]*host) {
	if len(planned) == 0 {
		return
	}
	pending, partners := pendingByKey(pods), c.wantedPartners()
	for _, assignment := range planned {
		h := hosts[assignment.Node]
		h.pin(objectionf(keptInFlux, "pending pod %s needs its room", assignment.Pods[0]))
		for _, key := range assignment.Pods {
			pod := pending[key]
			if slices.ContainsFunc(partners, func(s labels.Selector) bool { return s.Matches(labels.Set(pod.Labels)) }) {
				h.closed = true // a stand-in would draw moved pods to a partner that is not there
			} else {
				h.others = append(h.others, standIn(pod, assignment.Node))
			}
		}
	}
}

func (c *state) addUnplaceable(pods []*corev1.Pod, leftOut []model.Exclusion) {
	pending := pendingByKey(pods)
	for _, left := range leftOut {
		if pod := pending[left.Pod]; pod != nil && left.Cause != model.CauseInvalidSpec {
			c.unplaceable = append(c.unplaceable, c.newTenant(left.Pod, pod, pod))
		}
	}
}

func pendingByKey(pods []*corev1.Pod) map[string]*corev1.Pod {
	return lo.FilterSliceToMap(pods, func(pod *corev1.Pod) (string, *corev1.Pod, bool) {
		if !cluster.Pending(pod) {
			return "", nil, false
		}
		return cluster.Key(pod), pod, true
	})
}

// standIn returns a pod that holds the room of one that is only planned. Since it is marked as deleted,
// it keeps others away as the real one will, and lifts no spread's least count.
func standIn(pod *corev1.Pod, node string) *corev1.Pod {
	planned := cluster.On(pod, node)
	if !cluster.OfNode(pod) {
		planned.DeletionTimestamp = &metav1.Time{}
		// The pod that it replaces may still run under the same name.
		planned.Name += " (planned)"
	}
	return planned
}

// wantedPartners returns the distinct selectors of the tenants' required pod affinity.
func (c *state) wantedPartners() []labels.Selector {
	selectors := map[string]labels.Selector{}
	for _, t := range c.tenants {
		if affinity := t.next.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
			for _, term := range affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
				if selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector); err == nil && term.LabelSelector != nil {
					selectors[selector.String()] = selector
				}
			}
		}
	}
	return lo.Values(selectors)
}
