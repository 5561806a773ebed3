package compile

import (
	"maps"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/bitset"
	"github.com/nodepack/nodepack/internal/solver"
)

// A Drill asks many times whether some pending pods fit on some of the running nodes, without compiling again.
// It must be made from a request in which nothing is on offer and no preference is kept.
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

// Left returns those of the pods that find no place once the lost nodes are gone, with all that ran on them.
func (d *Drill) Left(pods []string, lost func(node string) bool, solve func(*solver.Problem) (*solver.Result, error)) ([]string, error) {
	byClass := lo.GroupBy(pods, func(pod string) int { return lo.ValueOr(d.classOf, pod, -1) })
	left := byClass[-1]
	if delete(byClass, -1); len(byClass) == 0 {
		return left, nil
	}
	whole := &d.problem
	part := solver.Problem{Counters: whole.Counters, Layouts: whole.Layouts, Headroom: whole.Headroom}
	var kept []int
	for i, n := range d.market.request.nodes {
		if !lost(n.name) {
			kept, part.Shapes = append(kept, whole.Offers+i), append(part.Shapes, whole.Shapes[whole.Offers+i])
		}
	}
	classes := slices.Sorted(maps.Keys(byClass))
	for _, id := range classes {
		cl := whole.Classes[id]
		cl.Count, cl.Preferences = len(byClass[id]), nil
		cl.Allowed = bitset.Of(len(kept), func(i int) bool { return whole.Classes[id].Allowed.Has(kept[i]) })
		part.Classes = append(part.Classes, cl)
	}
	result, err := solve(&part)
	if err != nil {
		return nil, err
	}
	for _, step := range result.Order {
		byClass[classes[step.Class]] = byClass[classes[step.Class]][step.Count:]
	}
	for _, id := range classes {
		left = append(left, byClass[id]...)
	}
	return left, nil
}
