package consolidate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/cluster"
	"github.com/nodepack/nodepack/internal/compile"
	"github.com/nodepack/nodepack/internal/solver"
)

// A state is the cluster that the search works on: the request, with the steps so far applied.
type state struct {
	Market
	rules Rules
	// rest is the request without its pods and nodes.
	rest  cluster.Snapshot
	nodes []*host
	pools poolSizes
	// tenants finds tenants and unplaceable pods by name.
	tenants map[string]*tenant
	// unplaceable are the pending pods that no node can be found or bought for.
	unplaceable []*tenant
	// names holds the name and hostname of each node of the request.
	names    sets.Set[string]
	launched int
}

// A host is a node with its pods.
type host struct {
	node *corev1.Node
	pool *poolSize
	// price is 0 if it is unknown, or if the node is being deleted.
	price float64
	// tenants need another place if the node goes. The other pods go with it, or have not arrived yet.
	tenants []*tenant
	others  []*corev1.Pod

	mustGo bool
	// closed nodes take no pods.
	closed bool
	// pinned says why the node may not be removed, and tried why the last attempt failed.
	pinned, tried objection
}

// A tenant is a pod that can move.
type tenant struct {
	key string
	// pod is a shallow copy, whose node name is changed in place.
	pod    *corev1.Pod
	host   *host
	budget *cluster.Budget
	load   load
	// value is its share of the price of a fresh plan.
	value float64
}

// An objection is why a node stays. The zero value is none.
type objection struct {
	cause  Cause
	reason string
}

func objectionf(cause Cause, format string, args ...any) objection {
	return objection{cause, fmt.Sprintf(format, args...)}
}

func (o objection) none() bool { return o.cause == "" }

// pin keeps the node, unless the caller wants it gone. The first reason stands.
func (h *host) pin(why objection) {
	if h.pinned.none() && !h.mustGo {
		h.pinned = why
	}
}

func newState(ctx context.Context, market Market, req cluster.Snapshot, rules Rules) (*state, error) {
	mustGo := sets.New(rules.MustGo...).Delete(rules.Protected...)
	// Packing the request as it stands also checks it.
	req.Pods, req.Nodes = awaitingPlace(req), withClosed(req.Nodes, mustGo)
	plan, err := market.Engine.Steered().At(solver.Fast).PackWhole(ctx, req)
	if err != nil {
		return nil, err
	}
	budgets, err := cluster.NewBudgets(rules.Budgets, req.Pods)
	if err != nil {
		return nil, err
	}
	c := &state{Market: market, rules: rules, rest: req, pools: newPoolSizes(market.Pools), names: sets.New[string]()}
	c.rest.Pods, c.rest.Nodes, c.rest.Launching, c.rest.CSINodes = nil, nil, nil, slices.Clip(req.CSINodes)
	hosts, err := c.addNodes(req, mustGo)
	if err != nil {
		return nil, err
	}
	pending := c.addPods(req.Pods, hosts, budgets)
	for _, assignment := range plan.Existing {
		h := hosts[assignment.Node]
		h.pin(objectionf(keptInFlux, "pending pod %s needs its room", assignment.Pods[0]))
		for _, key := range assignment.Pods {
			if pod := pending[key]; pod != nil {
				h.others = append(h.others, cluster.On(pod, assignment.Node))
			}
		}
	}
	for _, u := range plan.Left {
		if pod := pending[u.Pod]; pod != nil && u.Cause != compile.CauseInvalidSpec {
			c.tenants[u.Pod] = &tenant{key: u.Pod, pod: pod, load: loadOf(pod)}
			c.unplaceable = append(c.unplaceable, c.tenants[u.Pod])
		}
	}
	return c, nil
}

// awaitingPlace returns the request's pods, those that are about to lose a node that is being deleted as pending.
func awaitingPlace(req cluster.Snapshot) []*corev1.Pod {
	deleting := sets.New[string]()
	for _, node := range req.Nodes {
		if node != nil && node.DeletionTimestamp != nil {
			deleting.Insert(node.Name)
		}
	}
	if len(deleting) == 0 {
		return req.Pods
	}
	pods := slices.Clone(req.Pods)
	for i, pod := range pods {
		if pod != nil && deleting.Has(pod.Spec.NodeName) && cluster.NeedsPlace(pod) {
			pods[i] = cluster.On(pod, "")
		}
	}
	return pods
}

func withClosed(nodes []*corev1.Node, names sets.Set[string]) []*corev1.Node {
	nodes = slices.Clone(nodes)
	for i, node := range nodes {
		if node != nil && names.Has(node.Name) {
			nodes[i] = cluster.Closed(node)
		}
	}
	return nodes
}

func (c *state) addNodes(req cluster.Snapshot, mustGo sets.Set[string]) (map[string]*host, error) {
	hosts := make(map[string]*host, len(req.Nodes))
	for _, node := range req.Nodes {
		hosts[node.Name] = &host{node: node}
	}
	for _, launch := range req.Launching {
		if h := hosts[launch.Name]; h != nil && !launch.Bought() {
			continue // it only holds places on a running node
		}
		node, err := c.Engine.Catalog.Template(launch.Name, launch.Spec)
		if err != nil {
			return nil, err
		}
		hosts[launch.Name] = &host{node: node, closed: true, pinned: objection{keptInFlux, "it is still launching"}}
	}
	protected := sets.New(c.rules.Protected...)
	prices := cluster.NewPrices(c.Catalog)
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		h := hosts[name]
		c.nodes = append(c.nodes, h)
		c.names.Insert(name, h.node.Labels[corev1.LabelHostname])
		if h.node.DeletionTimestamp != nil {
			h.pinned = objection{keptInFlux, "it is being deleted"}
			continue
		}
		var priced bool
		h.price, priced = prices.Of(h.node)
		if h.pool = c.pools.of(h.node); h.pool != nil {
			h.pool.nodes++
		}
		if mustGo.Has(name) {
			h.mustGo, h.closed, h.pinned = true, true, objection{}
		}
		h.pin(c.nodeObjection(h, protected.Has(name), priced))
	}
	return hosts, nil
}

func (c *state) nodeObjection(h *host, protected, priced bool) objection {
	switch annotation := cluster.NodeObjection(h.node); {
	case protected:
		return objection{keptProtected, "the caller protects it"}
	case annotation != "":
		return objection{keptProtected, "it is annotated " + annotation}
	case h.pool == nil && h.node.Labels[constraints.LabelPool] != "":
		return objectionf(keptUnmanaged, "its pool %q is not among those given", h.node.Labels[constraints.LabelPool])
	case h.pool == nil:
		return objection{keptUnmanaged, "it belongs to no pool"}
	case !priced && h.node.Labels[corev1.LabelInstanceTypeStable] == "":
		return objection{keptUnmanaged, "it has no label " + corev1.LabelInstanceTypeStable + " to find its price by"}
	case !priced:
		return objectionf(keptUnmanaged, "the catalog has no price for type %q in its zone and capacity type", h.node.Labels[corev1.LabelInstanceTypeStable])
	case c.rules.MinAge > 0 && c.rules.Now.Sub(h.node.CreationTimestamp.Time) < c.rules.MinAge:
		return objectionf(keptProtected, "it is less than %v old", c.rules.MinAge)
	}
	return objection{}
}

// addPods gives each node its pods, and returns the pending ones by name.
func (c *state) addPods(pods []*corev1.Pod, hosts map[string]*host, budgets *cluster.Budgets) map[string]*corev1.Pod {
	pending := map[string]*corev1.Pod{}
	bound := make(map[*host][]*tenant, len(hosts))
	tenants := make([]tenant, len(pods))
	c.tenants = make(map[string]*tenant, len(pods))
	for i, pod := range pods {
		if pod.Spec.NodeName == "" {
			pending[cluster.Key(pod)] = pod
		} else if h := hosts[pod.Spec.NodeName]; h != nil && !cluster.Finished(pod) {
			tenants[i] = tenant{key: cluster.Key(pod), pod: pod, host: h}
			bound[h] = append(bound[h], &tenants[i])
		}
	}
	for h, all := range bound {
		slices.SortFunc(all, func(a, b *tenant) int { return cmp.Compare(a.key, b.key) })
		for _, t := range all {
			if why := cluster.PodObjection(t.pod, c.rules.Now); why != "" {
				h.pin(objectionf(keptPod, "pod %s %s", t.key, why))
			}
			if !cluster.NeedsPlace(t.pod) {
				h.others = append(h.others, t.pod)
				continue
			}
			var why string
			if t.budget, why = budgets.Charged(t.pod); why != "" {
				h.pin(objectionf(keptBudget, "pod %s %s", t.key, why))
			}
			t.pod, t.load = cluster.On(t.pod, h.node.Name), loadOf(t.pod)
			h.tenants, c.tenants[t.key] = append(h.tenants, t), t
		}
	}
	return pending
}

// apply takes a trial's step.
func (c *state) apply(t *trial) (Step, error) {
	step := *c.stepOf(t)
	added, err := c.newHosts(&step)
	if err != nil {
		return Step{}, err
	}
	leaving := sets.New(t.nodes...)
	c.nodes = append(slices.DeleteFunc(c.nodes, leaving.Has), added...)
	slices.SortFunc(c.nodes, func(a, b *host) int { return cmp.Compare(a.node.Name, b.node.Name) })
	c.launched = t.launched
	for _, h := range t.nodes {
		if h.pool != nil {
			h.pool.nodes--
		}
	}
	for _, h := range added {
		h.pool.nodes++
		c.rest.CSINodes = append(c.rest.CSINodes, c.attachLimits(h.node))
	}
	hosts := make(map[string]*host, len(c.nodes))
	for _, h := range c.nodes {
		hosts[h.node.Name] = h
	}
	for _, move := range step.Moves {
		pod, to := t.pods[move.Pod], hosts[move.To]
		pod.host, pod.pod.Spec.NodeName = to, move.To
		to.tenants = append(to.tenants, pod)
		to.tried = objection{}
	}
	return step, nil
}

// attachLimits returns the CSINode that a new node will have.
func (c *state) attachLimits(node *corev1.Node) *storagev1.CSINode {
	csi := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
	for i := range c.Catalog.InstanceTypes {
		if t := &c.Catalog.InstanceTypes[i]; t.Name == node.Labels[corev1.LabelInstanceTypeStable] {
			for driver, count := range t.VolumeLimits {
				csi.Spec.Drivers = append(csi.Spec.Drivers,
					storagev1.CSINodeDriver{Name: driver, Allocatable: &storagev1.VolumeNodeResources{Count: &count}})
			}
		}
	}
	return csi
}

// newHosts returns the nodes that a step launches, still empty.
func (c *state) newHosts(step *Step) ([]*host, error) {
	var hosts []*host
	for _, packing := range step.Launch {
		for range packing.Nodes {
			node, err := c.Engine.Catalog.Template(step.NewNodes[len(hosts)], packing.Spec)
			if err != nil {
				return nil, err
			}
			hosts = append(hosts, &host{node: node, price: packing.Options[0].Price, pool: c.pools.of(node)})
		}
	}
	return hosts, nil
}

// request returns the cluster as a request in which the tenants of the leaving nodes are pending.
// The function that it returns puts them back.
func (c *state) request(leaving sets.Set[*host], keepNodes bool) (cluster.Snapshot, func()) {
	req := c.rest
	req.Nodes, req.Pods = make([]*corev1.Node, 0, len(c.nodes)), make([]*corev1.Pod, 0, c.podCount())
	for _, h := range c.nodes {
		leaves := leaving.Has(h)
		for _, t := range h.tenants {
			if leaves {
				t.pod.Spec.NodeName = ""
			}
			req.Pods = append(req.Pods, t.pod)
		}
		if !leaves {
			req.Pods = append(req.Pods, h.others...)
		}
		if !leaves && !h.closed {
			req.Nodes = append(req.Nodes, h.node)
		} else if !leaves || keepNodes {
			req.Nodes = append(req.Nodes, cluster.Closed(h.node))
		}
	}
	return req, func() {
		for h := range leaving {
			for _, t := range h.tenants {
				t.pod.Spec.NodeName, t.pod.Status.NominatedNodeName = h.node.Name, ""
			}
		}
	}
}

func (c *state) podCount() int {
	n := 0
	for _, h := range c.nodes {
		n += len(h.tenants) + len(h.others)
	}
	return n
}
