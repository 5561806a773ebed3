package compile

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/solver"
)

// A Plan is the solver's result with names.
type Plan struct {
	Packings []Packing
	Existing []Assignment
	Left     []Exclusion
	Relaxed  []Relaxation
	Order    []string
}

// A Packing is the new nodes that share an offer and options.
type Packing struct {
	Spec
	Options                                 []Option
	Capacity, Allocatable, DaemonSets, Pods corev1.ResourceList
	Nodes                                   [][]string
}

// An Option is an instance type and its price. A packing's own stands first.
type Option struct {
	InstanceType string
	Price        float64
}

// An Assignment is the pods placed on an existing node.
type Assignment struct {
	Node string
	Pods []string
}

// A Relaxation is a preference that a pod does not get, or else the strict reading of its spread.
type Relaxation struct {
	Pod, Rule string
	Spread    bool
}

// Expand names a result, which is empty if there was no problem to solve.
func (c *Compiled) Expand(result *solver.Result) *Plan {
	plan := &Plan{}
	onNode, left := c.handOut(result, plan)
	usage := c.NewUsage()
	for i, n := range result.Nodes {
		slices.Sort(onNode[i])
		if n.Shape < c.problem.Offers {
			spend(usage.headroom, c.problem.Shapes[n.Shape].Charges, 1)
			continue
		}
		usage.used[n.Shape] = n.Used
		plan.Existing = append(plan.Existing, Assignment{c.nodes[n.Shape-c.problem.Offers].name, onNode[i]})
	}
	slices.SortFunc(plan.Existing, func(a, b Assignment) int { return strings.Compare(a.Node, b.Node) })
	slices.SortStableFunc(plan.Relaxed, func(a, b Relaxation) int { return strings.Compare(a.Pod, b.Pod) })
	plan.Packings = c.packings(result.Nodes, onNode, usage.headroom)
	plan.Left = c.exclusions(left, usage)
	return plan
}

// handOut gives each step its pods, and returns those of each node and those of each class that stay out.
func (c *Compiled) handOut(result *solver.Result, plan *Plan) (onNode [][]string, left [][]pending) {
	// Pods that are on the node of their hint keep it; the others go by name.
	promised, spokenFor := map[solver.Placement][]string{}, map[*corev1.Pod]bool{}
	onNode = make([][]string, len(result.Nodes))
	total := 0
	for i, n := range result.Nodes {
		pods := 0
		for _, count := range n.Pods {
			pods += count.N
			if n.Shape < c.problem.Offers {
				continue
			}
			hint := solver.Placement{Node: n.Shape, Class: count.Of}
			hinted := c.hinted[hint][len(promised[hint]):]
			for _, pod := range hinted[:min(count.N, len(hinted))] {
				promised[hint], spokenFor[pod] = append(promised[hint], nameOf(&pod.ObjectMeta).String()), true
			}
		}
		onNode[i], total = make([]string, 0, pods), total+pods
	}
	left = make([][]pending, len(c.classes))
	for id, cl := range c.classes {
		if left[id] = cl.groups[0].pods; len(cl.groups) == 1 && len(spokenFor) == 0 {
			continue
		}
		left[id] = make([]pending, 0, c.problem.Classes[id].Count)
		for _, g := range cl.groups {
			left[id] = append(left[id], g.pods...)
		}
		if len(spokenFor) > 0 {
			left[id] = slices.DeleteFunc(left[id], func(p pending) bool { return spokenFor[p.Pod] })
		}
	}
	plan.Order = make([]string, 0, total)
	for _, step := range result.Order {
		hint := solver.Placement{Node: result.Nodes[step.Node].Shape, Class: step.Class}
		for range step.Count {
			var name string
			if names := promised[hint]; len(names) > 0 {
				name, promised[hint] = names[0], names[1:]
			} else {
				name, left[step.Class] = left[step.Class][0].name, left[step.Class][1:]
			}
			onNode[step.Node], plan.Order = append(onNode[step.Node], name), append(plan.Order, name)
			for _, unmet := range step.Unmet {
				plan.Relaxed = append(plan.Relaxed, Relaxation{Pod: name, Rule: c.classes[step.Class].wishes[unmet].text})
			}
			if step.Lenient {
				plan.Relaxed = append(plan.Relaxed, Relaxation{Pod: name, Rule: c.describeSpreads(step.Class), Spread: true})
			}
		}
	}
	return onNode, left
}

func (c *Compiled) describeSpreads(id int) string {
	cl := &c.classes[id]
	if cl.spreads == "" {
		var rules []string
		for _, k := range c.problem.Classes[id].Owns {
			if c.counters[k].rule == solver.Spread {
				rules = append(rules, c.counters[k].String())
			}
		}
		cl.spreads = "the strict reading of its " + joinWords(rules)
	}
	return cl.spreads
}

// A lot is a packing in the making.
type lot struct {
	options []int
	nodes   []int
}

func (c *Compiled) packings(nodes []solver.Node, onNode [][]string, headroom []int64) []Packing {
	var lots []lot
	zoneLoad := c.zoneLoads()
	for i, n := range nodes {
		if n.Shape >= c.problem.Offers {
			continue
		}
		load, charges := c.cargoOf(c.targetOf[n.Shape], n.Pods, n.Used), c.problem.Shapes[n.Shape].Charges
		spend(headroom, charges, -1)
		c.moveToEmptiestZone(&load, charges, zoneLoad, headroom)
		lots = append(lots, lot{c.optionsFor(&load, headroom), []int{i}})
		spend(headroom, charges, 1)
	}
	for merged := true; merged; {
		lots, merged = c.mergeLots(lots, headroom)
	}
	packings := make([]Packing, len(lots))
	for i, l := range lots {
		packings[i] = c.packingOf(l, nodes, onNode)
	}
	slices.SortFunc(packings, func(a, b Packing) int {
		pods := a.Pods[corev1.ResourcePods]
		return cmp.Or(-pods.Cmp(b.Pods[corev1.ResourcePods]), strings.Compare(a.InstanceType, b.InstanceType), strings.Compare(a.Nodes[0][0], b.Nodes[0][0]))
	})
	return packings
}

// moveToEmptiestZone picks, among the offers that differ from the cargo's in zone only, the one with the least capacity so far.
func (c *Compiled) moveToEmptiestZone(load *cargo, charges []solver.Charge, zoneLoad map[string]int64, headroom []int64) {
	offers, room := c.table.offers, make([]int64, len(c.dims))
	own, first := offers[load.offer], load.offer
	// Such offers stand next to each other.
	for first > 0 && offers[first-1].machine == own.machine && offers[first-1].price == own.price {
		first--
	}
	for i := first; i < len(offers) && offers[i].machine == own.machine && offers[i].price == own.price; i++ {
		moved := cargo{offer: i, used: load.used, masks: load.masks}
		if offers[i].setup == own.setup && zoneLoad[c.zoneOf(i)] < zoneLoad[c.zoneOf(load.offer)] && c.carries(i, load, room) &&
			slices.Equal(c.appendCharges(nil, i), charges) && (len(c.table.setups[own.setup].minValues) == 0 || c.spans(&moved, c.alternatives(&moved, headroom))) {
			*load = moved
		}
	}
	zone := c.zoneOf(load.offer)
	zoneLoad[zone] = plus(zoneLoad[zone], c.catalog.capacity[corev1.ResourceCPU][own.machine])
}

// mergeLots joins lots with the same options, and drops the options that limits deny to all their nodes at once.
// Lots stay apart where that would leave too few. It reports whether options were dropped, so that more may now be equal.
func (c *Compiled) mergeLots(lots []lot, headroom []int64) (merged []lot, changed bool) {
	index := map[string]int{}
	affordable := func(options []int, n int) []int {
		if len(c.limits) == 0 {
			return options
		}
		own := c.appendCharges(nil, options[0])
		return slices.DeleteFunc(slices.Clone(options), func(offer int) bool { return exceeded(c.appendCharges(nil, offer), own, n, headroom) >= 0 })
	}
	for _, l := range lots {
		c.scratch = appendInts(c.scratch[:0], l.options...)
		i, known := index[string(c.scratch)]
		if known && len(c.table.setupOf(l.options[0]).minValues) > 0 {
			known = c.spans(&cargo{offer: l.options[0]}, slices.Values(affordable(l.options, len(merged[i].nodes)+len(l.nodes))))
		}
		if known {
			merged[i].nodes = append(merged[i].nodes, l.nodes...)
		} else {
			index[string(c.scratch)], merged = len(merged), append(merged, l)
		}
	}
	for i, l := range merged {
		merged[i].options = affordable(l.options, len(l.nodes))
		changed = changed || len(merged[i].options) < len(l.options)
	}
	return merged, changed
}

func (c *Compiled) packingOf(l lot, nodes []solver.Node, onNode [][]string) Packing {
	target := l.options[0]
	o, p := c.table.offers[target], c.table.setupOf(target).pool
	offering := c.catalog.offering(o)
	out := Packing{DaemonSets: corev1.ResourceList{}, Pods: corev1.ResourceList{}, Options: make([]Option, len(l.options)), Spec: Spec{
		Pool: p.Name, InstanceType: c.catalog.types[o.machine].Name, Zone: offering.Zone, CapacityType: offering.CapacityType, Labels: c.labelsFor(target)}}
	for i, offer := range l.options {
		out.Options[i] = Option{c.catalog.types[c.table.offers[offer].machine].Name, c.table.offers[offer].price}
	}
	used := make([]int64, len(c.dims))
	for _, i := range l.nodes {
		out.Nodes = append(out.Nodes, onNode[i])
		addTo(used, nodes[i].Used)
	}
	slices.SortFunc(out.Nodes, func(a, b []string) int { return cmp.Or(len(b)-len(a), strings.Compare(a[0], b[0])) })
	out.Capacity, out.Allocatable = c.catalog.resourcesOf(p, o.machine, len(l.nodes))
	for d, dim := range c.dims {
		if _, has := out.Capacity[dim.resource]; has {
			out.Pods[dim.resource] = quantityOf(dim.resource, used[d])
			out.DaemonSets[dim.resource] = quantityOf(dim.resource, times(c.kinds[c.kindOf[target]].daemons[d], len(l.nodes)))
		}
	}
	return out
}
