package compile

import (
	"maps"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A Drill asks many times whether some pending pods fit on some of the running nodes, without compiling again.
// It must be made from a request in which nothing is on offer and no preference is kept. It is safe for concurrent use.
type Drill struct {
	*Compiled
	classOf map[string]int
}

// NewDrill indexes the pending pods.
func (c *Compiled) NewDrill() *Drill {
	d := &Drill{Compiled: c, classOf: make(map[string]int, c.Pending)}
	for id, p := range c.market.pods {
		d.classOf[p.name] = id
	}
	return d
}

// A Refuge has the node of each pod that finds a place, and the pods that do not.
type Refuge struct {
	Homes map[string]string
	Left  []string
}

// Without places pods once the lost nodes are gone, with all that ran on them. It starts from the homes that are still valid.
func (d *Drill) Without(
	lost func(node string) bool, pods []string, homes map[string]string, solve func(*solver.Problem) (*solver.Result, error),
) (Refuge, error) {
	byClass := lo.GroupBy(pods, func(pod string) int { return lo.ValueOr(d.classOf, pod, -1) })
	refuge := Refuge{Homes: make(map[string]string, len(pods)), Left: byClass[-1]}
	if delete(byClass, -1); len(byClass) == 0 {
		return refuge, nil
	}
	nodes, classes := d.market.request.nodes, slices.Sorted(maps.Keys(byClass))
	kept := lo.Filter(lo.Range(len(nodes)), func(i, _ int) bool { return !lost(nodes[i].name) })
	part := d.part(kept, classes)
	for i, id := range classes {
		part.Classes[i].Count = len(byClass[id])
	}
	part.Hints = d.hintsFrom(homes, kept, classes)
	result, err := solve(part)
	if err != nil {
		return refuge, err
	}
	for _, step := range result.Order {
		id := classes[step.Class]
		for _, pod := range byClass[id][:step.Count] {
			refuge.Homes[pod] = nodes[kept[result.Nodes[step.Node].Shape]].name
		}
		byClass[id] = byClass[id][step.Count:]
	}
	for _, id := range classes {
		refuge.Left = append(refuge.Left, byClass[id]...)
	}
	return refuge, nil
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
