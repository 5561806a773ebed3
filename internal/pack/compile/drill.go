package compile

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A Drill asks many times whether some pending pods fit on some of the running nodes, without compiling again.
// It must be made from a request in which nothing is on offer and no preference is kept. It is safe for concurrent use.
type Drill struct {
	*Compiled
	classOf map[string]int
	effort  solver.Effort
}

// NewDrill indexes the pending pods. The effort is what a search for their places may take.
func (c *Compiled) NewDrill(effort solver.Effort) *Drill {
	d := &Drill{Compiled: c, classOf: make(map[string]int, c.Pending), effort: effort}
	for id, p := range c.market.pods {
		d.classOf[p.name] = id
	}
	return d
}

// A Loss is what a drill is asked: whether some pods fit once some nodes are gone, with all that ran on them.
type Loss struct {
	Nodes sets.Set[string]
	Pods  []string
	// Homes are places to start from, as far as they are still valid.
	Homes map[string]string
	// Margin, if set, names pods for which there should be room twice, wherever it takes a search to place all.
	Margin []string
	// Quick leaves out the slow methods that place a few more pods, and Kubernetes' own reading of spread.
	Quick bool
}

// A Recovery has the node of each pod that finds a place, and the pods that do not.
type Recovery struct {
	Homes map[string]string
	Left  []string
	// Searched is set if a single pass did not place all. Tight is set if a search did, but is not sure to find the margin too.
	Searched, Tight bool
}

// Recover places the pods of a loss. If they ask for more than is free in all, it places none.
func (d *Drill) Recover(loss Loss, stopped func() bool) (Recovery, error) {
	byClass := lo.GroupBy(loss.Pods, func(pod string) int { return lo.ValueOr(d.classOf, pod, -1) })
	recovery := Recovery{Homes: make(map[string]string, len(loss.Pods)), Left: byClass[-1]}
	delete(byClass, -1)
	if len(byClass) == 0 {
		return recovery, nil
	}
	nodes, classes := d.market.request.nodes, slices.Sorted(maps.Keys(byClass))
	kept := lo.Filter(lo.Range(len(nodes)), func(i, _ int) bool { return !loss.Nodes.Has(nodes[i].name) })
	problemOn := func(nodes []int) *solver.Problem {
		part := d.part(nodes, classes)
		for i, id := range classes {
			part.Classes[i].Count = len(byClass[id])
		}
		return part
	}
	part := problemOn(kept)
	if lacksRoom(part) {
		return Recovery{Left: loss.Pods}, nil
	}
	part.Hints, part.AllOrNothing = d.hintsFrom(loss.Homes, kept, classes), loss.Quick
	result, err := solver.SolveInOnePass(part)
	if err == nil && !placesAll(part, result) {
		result, err = solver.Solve(part, d.effort, stopped)
		recovery.Searched = true
		if err == nil && placesAll(part, result) && len(loss.Margin) > 0 {
			margin := lo.FilterMap(loss.Margin, func(pod string, _ int) (int, bool) {
				return slices.BinarySearch(classes, lo.ValueOr(d.classOf, pod, -1))
			})
			recovery.Tight, err = d.isTight(problemOn, kept, margin, stopped)
		}
	}
	if err != nil {
		return recovery, err
	}
	for _, step := range result.Order {
		id := classes[step.Class]
		for _, pod := range byClass[id][:step.Count] {
			recovery.Homes[pod] = nodes[kept[result.Nodes[step.Node].Shape]].name
		}
		byClass[id] = byClass[id][step.Count:]
	}
	for _, id := range classes {
		recovery.Left = append(recovery.Left, byClass[id]...)
	}
	return recovery, nil
}

// isTight reports whether a search leaves out pods or their margin, in one of some shuffles of the nodes.
// The margin has a class of the problem for each pod whose room it reserves.
func (d *Drill) isTight(problemOn func(nodes []int) *solver.Problem, nodes, margin []int, stopped func() bool) (bool, error) {
	const shuffles = 2
	for seed := range uint64(shuffles) {
		shuffled := slices.Clone(nodes)
		rand.New(rand.NewPCG(seed+1, 0)).Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
		problem := problemOn(shuffled)
		for _, id := range margin {
			like := problem.Classes[id]
			problem.Classes = append(problem.Classes, solver.Class{Count: 1, Priority: like.Priority, Size: like.Size, Allowed: like.Allowed})
		}
		result, err := solver.Solve(problem, d.effort, stopped)
		if err != nil || !placesAll(problem, result) {
			return true, err
		}
	}
	return false, nil
}

func placesAll(p *solver.Problem, result *solver.Result) bool {
	pods := lo.SumBy(p.Classes, func(cl solver.Class) int { return cl.Count })
	return lo.SumBy(result.Order, func(step solver.Step) int { return step.Count }) == pods
}

func lacksRoom(p *solver.Problem) bool {
	for dim := range p.Classes[0].Size {
		var asked, free int64
		for i := range p.Classes {
			asked = plus(asked, times(p.Classes[i].Size[dim], p.Classes[i].Count))
		}
		for i := range p.Shapes {
			free = plus(free, p.Shapes[i].Room[dim])
		}
		if asked > free {
			return true
		}
	}
	return false
}

// part returns the problem of some classes on some nodes. Residents count only where those classes look.
func (d *Drill) part(nodes, classes []int) *solver.Problem {
	whole := &d.problem
	part := &solver.Problem{Counters: whole.Counters, Layouts: whole.Layouts, Headroom: whole.Headroom}
	watched := bitset.New(len(whole.Counters))
	for _, id := range classes {
		cl := whole.Classes[id]
		cl.Allowed = bitset.Of(len(nodes), func(i int) bool { return whole.Classes[id].Allowed.Has(whole.Offers + nodes[i]) })
		part.Classes = append(part.Classes, cl)
		for _, counter := range slices.Concat(cl.Owns, lo.Map(cl.Shares, func(s solver.Share, _ int) int { return s.Counter })) {
			watched.Add(counter)
		}
	}
	part.Shapes = lo.Map(nodes, func(i, _ int) solver.Shape {
		shape := whole.Shapes[whole.Offers+i]
		shape.Residents = nil
		for _, resident := range whole.Shapes[whole.Offers+i].Residents {
			if watched.Has(resident.Of) {
				shape.Residents = append(shape.Residents, resident)
			}
		}
		return shape
	})
	keepCounters(part, slices.Collect(watched.All()))
	return part
}

// hintsFrom numbers pods' homes as the problem of some classes on some nodes does.
func (d *Drill) hintsFrom(homes map[string]string, nodes, classes []int) []solver.Placement {
	counts := map[solver.Placement]int{}
	for pod, home := range homes {
		shape, exists := d.shapeOf(home)
		node, kept := slices.BinarySearch(nodes, shape-d.problem.Offers)
		if class, wanted := slices.BinarySearch(classes, lo.ValueOr(d.classOf, pod, -1)); exists && kept && wanted {
			counts[solver.Placement{Node: node, Class: class}]++
		}
	}
	return hintsOf(counts)
}

// keepCounters drops all but some counters from a problem whose shapes have residents of their own, and numbers those anew.
// The solver's work on a few pods is otherwise mostly spent on the rules of pods that are not there.
func keepCounters(p *solver.Problem, kept []int) {
	renumber := func(counter, _ int) (int, bool) { return slices.BinarySearch(kept, counter) }
	p.Counters = lo.Map(kept, func(old, _ int) solver.Counter {
		counter := p.Counters[old]
		counter.Siblings = lo.FilterMap(counter.Siblings, renumber)
		return counter
	})
	for i := range p.Classes {
		cl := &p.Classes[i]
		cl.Owns, cl.Feeds, cl.Shares = lo.FilterMap(cl.Owns, renumber), lo.FilterMap(cl.Feeds, renumber), slices.Clone(cl.Shares)
		for j := range cl.Shares {
			cl.Shares[j].Counter, _ = renumber(cl.Shares[j].Counter, j)
		}
	}
	for _, shape := range p.Shapes {
		for j := range shape.Residents {
			shape.Residents[j].Of, _ = renumber(shape.Residents[j].Of, j)
		}
	}
}
