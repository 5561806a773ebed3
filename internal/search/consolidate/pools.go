package consolidate

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/search"
)

// A poolSize is a pool with its nodes counted.
type poolSize struct {
	*constraints.Pool
	// nodes leaves out those that are draining. The pool's budgets are shares of its up nodes, less the down ones.
	nodes, up, down, draining int
	pods                      int
	price                     float64
	// allowance is how many nodes the budgets let one step remove, by reason.
	allowance map[string]int
	// deadAllowance is that for nodes that are not ready and empty. They are what uses up the budgets, so they could otherwise never go.
	deadAllowance int
}

// poolSizes holds the pools by name.
type poolSizes map[string]*poolSize

func newPoolSizes(pools []constraints.Pool) poolSizes {
	sizes := make(poolSizes, len(pools))
	for i := range pools {
		sizes[pools[i].Name] = &poolSize{Pool: &pools[i]}
	}
	return sizes
}

func (c *state) countPools() {
	for _, p := range c.pools {
		*p = poolSize{Pool: p.Pool}
	}
	for _, h := range c.nodes {
		if p, traits := h.pool, h.state.Traits(); p != nil {
			p.nodes += lo.Ternary(h.state != cluster.Draining || h.mustGo, 1, 0)
			p.up += lo.Ternary(traits.Anticipated, 0, 1)
			p.down += lo.Ternary(traits.Down, 1, 0)
			p.draining += lo.Ternary(h.state == cluster.Draining && !h.mustGo, 1, 0)
			p.pods, p.price = p.pods+len(h.tenants), p.price+h.price
		}
	}
	for _, p := range c.pools {
		p.allowance = map[string]int{}
		p.deadAllowance = p.Disruption.Allows(constraints.ReasonEmpty, p.up, c.now) - p.draining
		for _, reason := range []string{constraints.ReasonEmpty, constraints.ReasonUnderutilized, constraints.ReasonDrifted} {
			p.allowance[reason] = max(0, p.Disruption.Allows(reason, p.up, c.now)-p.down)
		}
		if len(p.Disruption.Budgets) == 0 {
			p.allowance[constraints.ReasonDrifted] = max(0, (p.up+outdatedOneIn-1)/outdatedOneIn-p.draining)
		}
	}
}

// spare is how many nodes the pool can lose.
func (p *poolSize) spare() int { return max(0, p.nodes-int(p.MinNodes)) }

func (p *poolSize) atLeastSize() objection {
	return objectionf(keptMinNodes, "pool %q keeps at least %d node(s)", p.Name, p.MinNodes)
}

// reasonFor is the one under which a node goes, unless it must.
func reasonFor(h *host) string {
	if h.outdated > 0 {
		return constraints.ReasonDrifted
	}
	return lo.Ternary(len(h.tenants) == 0, constraints.ReasonEmpty, constraints.ReasonUnderutilized)
}

// objection says why the pool keeps a node that has these pods, finished ones included, whatever the saving.
func (p *poolSize) objection(h *host, pods []*corev1.Pod, now time.Time) objection {
	switch policy := p.Disruption.Policy; {
	case p.Static:
		return objectionf(keptProtected, "pool %q has a fixed size", p.Name)
	case h.outdated > 0: // the rest is about savings
	case policy == constraints.ConsolidateNever, policy == constraints.ConsolidateWhenEmpty && len(h.tenants) > 0:
		return objectionf(keptProtected, "the consolidation policy of pool %q is %s", p.Name, policy)
	case p.Disruption.After > 0:
		if last := cluster.LastChange(h.node, pods); !last.IsZero() {
			return p.unsettled(now.Sub(last))
		}
	}
	return objection{}
}

// unsettled says why a node stays whose pods last changed so long ago. The pool may be nil.
func (p *poolSize) unsettled(quietFor time.Duration) objection {
	if p == nil || p.Disruption.After <= max(0, quietFor) {
		return objection{}
	}
	return objectionf(keptProtected, "pool %q waits until its pods have not changed for %v", p.Name, p.Disruption.After)
}

// overBudget says why the pool's budgets do not let the node go beside so many others. One that must go needs no budget.
func (h *host) overBudget(others int) objection {
	if h.mustGo || others < h.pool.allowance[reasonFor(h)] {
		return objection{}
	}
	if h.state == cluster.NotReady && len(h.tenants) == 0 && others < h.pool.deadAllowance {
		return objection{}
	}
	return objectionf(keptBudget, "the budgets of pool %q let %d node(s) go as %s now", h.pool.Name, h.pool.allowance[reasonFor(h)], reasonFor(h))
}

// shortfalls returns by how many nodes each pool would fall below its least size once the given ones are gone.
// A static pool's own controller makes up its count.
func shortfalls(leaving []*host) map[string]int {
	lost, short := map[*poolSize]int{}, map[string]int{}
	for _, h := range leaving {
		if lost[h.pool]++; h.pool != nil && !h.pool.Static && lost[h.pool] > h.pool.spare() {
			short[h.pool.Name]++
		}
	}
	return short
}

// blockPools holds a saving to its pools' least sizes, budgets and policies. It also keeps a heavier pool's nodes from being
// replaced by a lighter pool's only because they themselves use up its limit until they are gone.
func (c *state) blockPools(t *trial, plan *model.Plan) {
	added := map[*poolSize]int{}
	var lightest *poolSize
	for _, packing := range plan.Packings {
		pool := c.pools[packing.Pool]
		added[pool] += len(packing.Nodes)
		if lightest == nil || pool.Weight < lightest.Weight {
			lightest = pool
		}
	}
	lost := map[*poolSize]int{}
	for _, h := range t.nodes {
		p := h.pool
		switch lost[p]++; {
		case lightest != nil && p.Weight > lightest.Weight && (len(p.Limits) > 0 || len(c.Limits) > 0):
			t.block(h, objectionf(keptNoRoom, "its pods would go to pool %q, which has less weight", lightest.Name))
		case lost[p] > p.spare()+added[p]:
			t.block(h, p.atLeastSize())
		case p.Disruption.Policy == constraints.ConsolidateBalanced && 2*(t.removed-t.added)*float64(p.pods) < p.price*float64(t.moves):
			t.block(h, objectionf(keptNoSaving, "the saving is too small for the pods moved, under the Balanced policy of pool %q", p.Name))
		}
		t.block(h, h.overBudget(lost[p]-1))
	}
}

func weightsOf(hosts []*host) []int32 {
	return lo.Map(hosts, func(h *host, _ int) int32 { return h.pool.Weight })
}

// engineUpTo returns the engine for which no pool is heavier than ceiling.
// Pods may sit in a light pool although a heavier, dearer one could take them, and must not be sent there for a saving.
func (c *state) engineUpTo(ceiling int32) (search.Engine, error) {
	engine, known := c.engines[ceiling]
	if known {
		return engine, nil
	}
	if engine = c.Engine; !slices.ContainsFunc(c.Pools, func(p constraints.Pool) bool { return p.Weight > ceiling }) {
		return engine, nil
	}
	pools := slices.Clone(c.Pools)
	for i := range pools {
		pools[i].Weight = min(pools[i].Weight, ceiling)
	}
	catalog, err := compile.NewCatalog(c.Catalog, pools, c.Limits, c.MinOptions)
	if err != nil {
		return engine, err
	}
	engine.Catalog = catalog.Knowing(c.Engine.Catalog.Lessons())
	c.engines = lo.Assign(c.engines, map[int32]search.Engine{ceiling: engine})
	return engine, nil
}
