package compile

import (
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
	Grants   []Grant
}

// A Packing is the new nodes that share an offer and options.
type Packing struct {
	Spec
	Options                                 []Option
	Capacity, Allocatable, DaemonSets, Pods corev1.ResourceList
	Nodes                                   [][]string
	offer                                   int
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
func (c *Compiled) Expand(result *solver.Result) *Plan { return c.expand(result, result.Nodes) }

// expand chooses the options of the result's nodes as if they held what their namesakes in filled do.
func (c *Compiled) expand(result *solver.Result, filled []solver.Node) *Plan {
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
		plan.Existing = append(plan.Existing, Assignment{c.market.targets.node(c.targetOf[n.Shape]).name, onNode[i]})
	}
	slices.SortFunc(plan.Existing, func(a, b Assignment) int { return strings.Compare(a.Node, b.Node) })
	slices.SortStableFunc(plan.Relaxed, func(a, b Relaxation) int { return strings.Compare(a.Pod, b.Pod) })
	plan.Packings = c.market.packings(c.lotsOf(filled, usage.headroom), result.Nodes, onNode)
	c.grantDevices(plan)
	plan.Left = usage.exclusions(left)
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
			for _, p := range hinted[:min(count.N, len(hinted))] {
				promised[hint], spokenFor[p.Pod] = append(promised[hint], p.name), true
			}
		}
		onNode[i], total = make([]string, 0, pods), total+pods
	}
	left = make([][]pending, len(c.market.classes))
	for id := range left {
		cl := &c.market.classes[id]
		if len(cl.groups) == 1 && len(spokenFor) == 0 {
			left[id] = cl.groups[0].pods
			continue
		}
		left[id] = make([]pending, 0, cl.Count)
		for _, g := range cl.groups {
			left[id] = append(left[id], g.pods...)
		}
		if len(spokenFor) > 0 {
			left[id] = slices.DeleteFunc(left[id], func(p pending) bool { return spokenFor[p.Pod] })
		}
	}
	plan.Order = make([]string, 0, total)
	for _, step := range result.Order {
		if len(c.market.classes[step.Class].groups) == 0 {
			continue
		}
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
				plan.Relaxed = append(plan.Relaxed, Relaxation{Pod: name, Rule: c.market.classes[step.Class].wishes[unmet].text})
			}
			if step.Lenient {
				plan.Relaxed = append(plan.Relaxed, Relaxation{Pod: name, Rule: c.market.describeSpreads(step.Class), Spread: true})
			}
		}
	}
	return onNode, left
}

func (b *rulebook) describeSpreads(id int) string {
	cl := &b.classes[id]
	if cl.spreads == "" {
		var spreads []string
		for _, k := range cl.Owns {
			if b.counters.list[k].rule == solver.Spread {
				spreads = append(spreads, b.counters.list[k].String())
			}
		}
		cl.spreads = "the strict reading of its " + joinWords(spreads)
	}
	return cl.spreads
}
