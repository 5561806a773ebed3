package consolidate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/search"
)

// A state is the cluster that the search works on: the request, with the steps so far applied.
type state struct {
	Market
	rules Rules
	// rest is the request without its pods and nodes.
	rest  cluster.Snapshot
	nodes []*host
	pools poolSizes
	// now is the caller's time, or else the snapshot's.
	now time.Time
	// tenants finds tenants and unplaceable pods by name.
	tenants map[string]*tenant
	sizer   sizer
	// replicas lists the tenants of each service.
	replicas map[cluster.Workload][]*tenant
	// engines holds, by weight, those for which no pool is heavier.
	engines map[int32]search.Engine
	// oftenInterrupted are the offerings that no saving buys.
	oftenInterrupted []model.Offering
	// unplaceable are the pending pods that no node can be found or bought for.
	unplaceable []*tenant
	// names holds the name and hostname of each node of the request.
	names    sets.Set[string]
	launched int
	// exempt is what the guarantees spare in the cluster as it was given. It is worked out once it is needed.
	exempt sets.Set[concession]
}

// A host is a node with its pods.
type host struct {
	node     *corev1.Node
	pool     *poolSize
	state    cluster.NodeState
	platform model.Platform
	// price is 0 if it is unknown, or if the node is being deleted.
	price float64
	// tenants need another place if the node goes. The other pods go with it, or have not arrived yet.
	tenants []*tenant
	others  []*corev1.Pod
	// churn sums that of its tenants.
	churn float64

	mustGo bool
	// outdated is its place, from 1, among the nodes to replace gently, or 0.
	outdated int
	// bought is set for a node that a step has launched, until the round ends.
	bought bool
	// frozen is set if not even one pod may leave the node, whatever the others are.
	frozen bool
	// closed nodes take no pods.
	closed bool
	// pinned says why the node may not be removed, and tried why the last attempt failed.
	pinned, tried objection
}

// A tenant is a pod that can move.
type tenant struct {
	key string
	// pod is the pod as it runs, and next the pending one that takes its place if it is evicted.
	pod, next *corev1.Pod
	// workload is its controller, and service takes a Deployment's together.
	workload, service cluster.Workload
	host              *host
	// budget is its PodDisruptionBudget, and pace the budget that its service has in any case. Either may be nil.
	budget, pace *cluster.Budget
	// restarts is set for an only replica that moves by a rolling restart.
	restarts bool
	// stays is set if no saving may move it.
	stays bool
	// harms are what moving it costs. Only a node that the caller names goes in spite of them.
	harms    []model.Harm
	gang     *cluster.Gang
	requests []request
	churn    float64
	// value is its share of the price of a fresh plan.
	value float64
}

// pin keeps the pod, and so its node.
func (t *tenant) pin(why objection) {
	t.stays = true
	t.host.pin(why)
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
	c.countPools()
	hosts := make(map[string]*host, len(c.nodes))
	for _, h := range c.nodes {
		hosts[h.node.Name] = h
	}
	for _, move := range step.Moves {
		pod, to := t.pods[move.Pod], hosts[move.To]
		if from := pod.host; !leaving.Has(from) {
			from.tenants, from.churn = lo.Without(from.tenants, pod), from.churn-pod.churn
		}
		pod.host, pod.pod = to, cluster.On(pod.next, move.To)
		to.tenants, to.churn = append(to.tenants, pod), to.churn+pod.churn
		to.tried = objection{}
		to.pin(to.pool.unsettled(0))
		if pod.stays || len(pod.harms) > 0 {
			to.pin(objectionf(keptPod, "pod %s left a node that had to go, and no saving may move it", pod.key))
		}
		if pod.workload.Kind == "Job" {
			to.pin(objectionf(keptPod, "pod %s has used one of its Job's retries to move", pod.key))
		}
	}
	return step, nil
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
			hosts = append(hosts, &host{node: node, bought: true, price: packing.Price, pool: c.pools[packing.Pool]})
		}
	}
	return hosts, nil
}

// requestWithNew is request for a trial, with the nodes that its step launches.
func (c *state) requestWithNew(t *trial, keepNodes bool) (cluster.Snapshot, error) {
	req := c.request(t.nodes, keepNodes)
	added, err := c.newHosts(c.stepOf(t))
	for _, h := range added {
		req.Nodes = append(req.Nodes, h.node)
	}
	return req, err
}

// requestMoving returns the cluster in which some pods have made way for their successors, and all nodes stay.
func (c *state) requestMoving(pods []*tenant) cluster.Snapshot {
	req, next := c.request(nil, true), lo.SliceToMap(pods, func(t *tenant) (*corev1.Pod, *corev1.Pod) { return t.pod, t.next })
	for i, pod := range req.Pods {
		req.Pods[i] = lo.ValueOr(next, pod, pod)
	}
	return req
}

func tenantsOf(hosts []*host) []*tenant {
	return lo.FlatMap(hosts, func(h *host, _ int) []*tenant { return h.tenants })
}

func (c *state) podCount() int {
	n := 0
	for _, h := range c.nodes {
		n += len(h.tenants) + len(h.others)
	}
	return n
}

// request returns the cluster in which the tenants of the leaving nodes have made way for their successors.
// With keepNodes those nodes stay in it, without room, as they do until their replacements are ready.
func (c *state) request(leaving []*host, keepNodes bool) cluster.Snapshot {
	req, goes := c.rest, sets.New(leaving...)
	req.Closed = sets.New[string]()
	req.Nodes, req.Pods = make([]*corev1.Node, 0, len(c.nodes)), make([]*corev1.Pod, 0, c.podCount())
	for _, h := range c.nodes {
		leaves := goes.Has(h)
		if leaves || h.mustGo {
			req.Leaving = append(req.Leaving, h.node.Name)
		}
		for _, t := range h.tenants {
			req.Pods = append(req.Pods, lo.Ternary(leaves, t.next, t.pod))
			if leaves && keepNodes && t.restarts && cluster.SeesOtherPods(t.next) {
				req.Lingering = append(req.Lingering, t.pod)
			}
		}
		if !leaves {
			req.Pods = append(req.Pods, h.others...)
		}
		if !leaves || keepNodes {
			req.Nodes = append(req.Nodes, h.node)
		}
		if leaves || h.closed {
			req.Closed.Insert(h.node.Name)
		}
	}
	return req
}
