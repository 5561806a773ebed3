package search

import (
	"cmp"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/pack/compile"
)

// domains says which values of a topology key a gang could take, and which is the most promising.
type domains struct {
	catalog *compile.Catalog
	pods    []*corev1.Pod
	// nodes holds running and launching ones, and room what their bound pods leave, once it is needed.
	nodes map[string]*corev1.Node
	room  map[string]map[corev1.ResourceName]int64
	// homes says where a plan without domains put each pod.
	homes map[string]home
}

type home struct {
	node  *corev1.Node
	isNew bool
}

// claims counts the pods that gangs have been sent to each domain with, for one attempt.
type claims map[[2]string]int

const unbounded = math.MaxInt32

func newDomains(catalog *compile.Catalog, snapshot cluster.Snapshot) (*domains, error) {
	catalog = catalog.LearnFrom(&snapshot)
	nodes, err := catalog.Nodes(snapshot)
	return &domains{catalog: catalog, pods: snapshot.Pods, nodes: nodes}, err
}

func domainOf(node *corev1.Node, key string) (string, bool) {
	if node == nil {
		return "", false
	}
	value, has := node.Labels[key]
	if !has && key == corev1.LabelHostname {
		return node.Name, true
	}
	return value, has
}

// ofMost returns the domain that holds the most of some bound pods.
func (d *domains) ofMost(pods []*corev1.Pod, key string) (string, bool) {
	counts := map[string]int{}
	for _, pod := range pods {
		if value, has := domainOf(d.nodes[pod.Spec.NodeName], key); has {
			counts[value]++
		}
	}
	if len(counts) == 0 {
		return "", false
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return counts[a] - counts[b] }), true
}

// candidatesFor leaves out the domains that are not on offer and plainly lack the room, as most racks of a busy cluster do.
func (d *domains) candidatesFor(g *gang) map[string]int {
	holds := map[string]int{}
	for _, value := range d.catalog.Values(g.TopologyKey) {
		holds[value] = unbounded
	}
	var least map[corev1.ResourceName]int64
	for name, node := range d.nodes {
		if value, has := domainOf(node, g.TopologyKey); has && holds[value] < unbounded {
			if least == nil {
				least = leastRequests(g.Pending)
			}
			holds[value] = min(holds[value]+d.slots(name, least), unbounded)
		}
	}
	maps.DeleteFunc(holds, func(_ string, n int) bool { return n < g.needs })
	return holds
}

func requestsOf(pod *corev1.Pod) map[corev1.ResourceName]int64 {
	amounts := map[corev1.ResourceName]int64{}
	for name, quantity := range constraints.PodRequests(pod) {
		amounts[name] = units.Amount(name, units.Bounded(quantity))
	}
	return amounts
}

// leastRequests returns what each of the pods asks for at least.
func leastRequests(pods []*corev1.Pod) map[corev1.ResourceName]int64 {
	least := requestsOf(pods[0])
	for _, pod := range pods[1:] {
		requests := requestsOf(pod)
		for name := range least {
			least[name] = min(least[name], requests[name])
		}
	}
	return least
}

// slots is never below the number of such pods that a node can take. A resource that the node does not report
// may be a device that is yet to show, or that is handed out by claim.
func (d *domains) slots(node string, size map[corev1.ResourceName]int64) int {
	if d.room == nil {
		d.findRoom()
	}
	slots := int64(compile.MaxPods)
	for name, amount := range size {
		if room, reported := d.room[node][name]; reported && amount > 0 {
			slots = min(slots, room/amount)
		}
	}
	return int(slots)
}

func (d *domains) findRoom() {
	d.room = make(map[string]map[corev1.ResourceName]int64, len(d.nodes))
	for name, node := range d.nodes {
		d.room[name] = map[corev1.ResourceName]int64{}
		for resource, quantity := range node.Status.Allocatable {
			if amount := units.Amount(resource, units.Bounded(quantity)); amount > 0 {
				d.room[name][resource] = amount
			}
		}
	}
	for _, pod := range d.pods {
		if pod == nil || d.room[pod.Spec.NodeName] == nil || cluster.Finished(pod) {
			continue
		}
		room := d.room[pod.Spec.NodeName]
		for resource, amount := range requestsOf(pod) {
			if _, reported := room[resource]; reported {
				room[resource] = max(0, room[resource]-max(0, amount))
			}
		}
	}
}

func (d *domains) learn(plan *model.Plan) {
	d.homes = make(map[string]home, len(plan.Order))
	for _, assignment := range plan.Existing {
		for _, pod := range assignment.Pods {
			d.homes[pod] = home{node: d.nodes[assignment.Node]}
		}
	}
	for i := range plan.Packings {
		// The plan came from this catalog, so there is no error.
		node, _ := d.catalog.Template("new", plan.Packings[i].Spec)
		for _, pod := range slices.Concat(plan.Packings[i].Nodes...) {
			d.homes[pod] = home{node, true}
		}
	}
}

// next returns the most promising choice that a gang has not tried, or else its refusal.
// Room that is paid for comes first, and then the domain that the gang's pods went to by themselves.
func (d *domains) next(g *gang, claimed claims) choice {
	if g.hopeless != "" || !g.chooses {
		return choice{refused: g.hopeless != "" || g.tried[""]}
	}
	running, all := map[string]int{}, map[string]int{}
	for _, pod := range g.members {
		h := d.homes[pod]
		value, has := domainOf(h.node, g.TopologyKey)
		if !has && h.isNew {
			value, has = domainOf(h.node, nodelabel.Original(g.TopologyKey))
		}
		if has {
			all[value]++
		}
		if has && !h.isNew {
			running[value]++
		}
	}
	untried := slices.DeleteFunc(slices.Sorted(maps.Keys(g.candidates)), func(value string) bool { return g.tried[value] })
	if len(untried) == 0 {
		return choice{refused: true}
	}
	taken := func(value string) int { return claimed[[2]string{g.TopologyKey, value}] }
	missing := func(value string) int { return max(0, g.needs+taken(value)-g.candidates[value]) }
	best := slices.MinFunc(untried, func(a, b string) int {
		return cmp.Or(missing(a)-missing(b), running[b]-running[a], all[b]-all[a], taken(a)-taken(b))
	})
	claimed[[2]string{g.TopologyKey, best}] += g.needs
	return choice{domain: best, hasDomain: true}
}
