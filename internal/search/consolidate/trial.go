package consolidate

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A trial is what removing some nodes would take.
type trial struct {
	// closed nodes get none of the pods.
	nodes, closed []*host
	// pods finds any pod of the cluster, and moves counts those on the nodes.
	pods  map[string]*tenant
	moves int
	// blocked holds the nodes that cannot go in this trial. If there are any, there is no step.
	blocked map[*host]objection
	plan    *model.Plan
	// step is written only once it is needed.
	step *Step
	// removed and added are hourly prices, and gain is what a saving leaves of their difference.
	removed, added, gain float64
	// launched is the number in the name of the last new node.
	launched int
}

func (c *state) newTrial(nodes []*host) *trial {
	t := &trial{nodes: nodes, pods: c.tenants, blocked: map[*host]objection{}, plan: &model.Plan{}, removed: priceOf(nodes)}
	for _, h := range nodes {
		t.moves += len(h.tenants)
	}
	return t
}

func (t *trial) block(h *host, why objection) {
	if t.blocked[h].none() && !why.none() {
		t.blocked[h] = why
	}
}

// try packs the tenants of the nodes on the rest of the cluster and on new nodes.
// For a saving, a pod gives up only what is listed in conceded.
func (c *state) try(ctx context.Context, t *trial, effort solver.Effort, conceded sets.Set[concession]) (err error) {
	nodes, engine := t.nodes, c.Engine
	forced := nodes[0].isNamed()
	if forced {
		engine.MinNewNodes = shortfalls(nodes)
	} else if engine, err = c.engineUpTo(slices.Max(weightsOf(nodes))); err != nil {
		return err
	}
	engine.Apart = c.apart(tenantsOf(nodes))
	if c.rules.Autoscaled && !forced {
		engine = engine.Steered() // small nodes for the pods that are stranded cost less than a margin on every step
	}
	req := c.request(nodes, true).Closing(namesOf(t.closed)...)
	plan, err := c.packOverMarkets(ctx, t, engine.At(effort), req)
	if err != nil {
		return err
	}
	plan.Relaxed = slices.DeleteFunc(plan.Relaxed, func(r model.Relaxation) bool { return r.Rule == compile.NotGathered })
	t.plan, t.added = plan, plan.Cost
	t.blockUnplaced(plan.Left)
	if !nodes[0].mustGo {
		t.blockGangs()
	}
	if !forced {
		t.blockRelaxed(plan.Relaxed, conceded)
		c.blockPools(t, plan)
		c.keepSavingOptions(t)
	}
	if nodes[0].mustGo || len(t.blocked) > 0 {
		return nil
	}
	c.blockGathering(t)
	return c.blockExempt(ctx, t)
}

// confirm makes the checks that only a trial worth taking needs, and gives its moves their waves.
func (c *state) confirm(ctx context.Context, t *trial) error {
	if len(t.blocked) > 0 {
		return nil
	}
	if err := c.schedule(t); err != nil || len(t.blocked) > 0 || t.nodes[0].mustGo {
		return err
	}
	return c.checkAfterwards(ctx, t)
}

func (t *trial) blockUnplaced(unplaced []model.Exclusion) {
	for _, u := range unplaced {
		if pod := t.pods[u.Pod]; pod != nil && pod.host != nil {
			t.block(pod.host, objectionf(keptNoRoom, "pod %s has no other place: %s", u.Pod, u.Reason))
		}
	}
}

// A concession is a rule that a workload's pods give up.
type concession struct {
	workload cluster.Workload
	rule     string
	// unprotected, where it is set in their place, stands for the nth pod that has no spare room.
	unprotected int
}

func (t *trial) concessionOf(r model.Relaxation) concession {
	c := concession{workload: cluster.Workload{Name: r.Pod}, rule: cmp.Or(r.Guarantee.String(), r.Rule)}
	if pod := t.pods[r.Pod]; pod != nil {
		c.workload = pod.workload
	}
	return c
}

func (t *trial) blockRelaxed(relaxed []model.Relaxation, conceded sets.Set[concession]) {
	for _, r := range relaxed {
		if pod := t.pods[r.Pod]; !r.IsExemption() && !conceded.Has(t.concessionOf(r)) {
			t.block(pod.host, objectionf(keptNoRoom, "pod %s would have to give up %s", r.Pod, r.Rule))
		}
	}
}

// checkAfterwards makes sure that the moved pods' rules still hold once the old nodes have gone.
// The trial counted the DaemonSets' pods on those and the pods that restart, as the scheduler will.
func (c *state) checkAfterwards(ctx context.Context, t *trial) error {
	namespaces := lo.Map(c.rest.DaemonSets, func(d *appsv1.DaemonSet, _ int) string { return cluster.Namespace(d) })
	if !lo.SomeBy(t.plan.Order, func(key string) bool {
		pod := t.pods[key]
		return cluster.SeesOtherPods(pod.next) && (pod.restarts || slices.Contains(namespaces, cluster.Namespace(pod.next)))
	}) {
		return nil
	}
	req, err := c.requestWithNew(t, false)
	if err != nil {
		return err
	}
	req.Pinned = lo.SliceToMap(t.step.Moves, func(m model.Move) (string, string) { return m.Pod, m.To })
	misplaced, plan, err := c.Engine.Check(ctx, req)
	if err != nil {
		return err
	}
	blocked := t.pods[misplaced]
	for _, r := range plan.Relaxed {
		if r.Spread && !slices.Contains(t.plan.Relaxed, r) {
			blocked = cmp.Or(blocked, t.pods[r.Pod])
		}
	}
	if blocked != nil {
		t.block(blocked.host, objectionf(keptNoRoom, "the rules of pod %s would no longer hold once this node is gone", blocked.key))
	}
	return nil
}
