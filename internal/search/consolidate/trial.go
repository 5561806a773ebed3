package consolidate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A trial is what removing some nodes would take.
type trial struct {
	// closed nodes get none of the pods.
	nodes, closed []*host
	// pods finds any pod of the cluster, and moves counts those on the nodes.
	pods  map[string]*tenant
	moves int
	// stuck holds the nodes that cannot go in this trial. If there are any, there is no step.
	stuck map[*host]objection
	plan  *model.Plan
	// step is written only once it is needed.
	step *Step
	// removed and added are hourly prices, and gain is what a saving leaves of their difference.
	removed, added, gain float64
	// launched is the number in the name of the last new node.
	launched int
}

func (c *state) newTrial(nodes []*host) *trial {
	t := &trial{nodes: nodes, pods: c.tenants, stuck: map[*host]objection{}, plan: &model.Plan{}, removed: priceOf(nodes)}
	for _, h := range nodes {
		t.moves += len(h.tenants)
	}
	return t
}

func (t *trial) stick(h *host, why objection) {
	if t.stuck[h].none() && !why.none() {
		t.stuck[h] = why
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
	if c.rules.Autoscaled && !forced {
		engine = engine.Steered() // small nodes for the pods that are stranded cost less than a margin on every step
	}
	plan, err := engine.At(effort).PackWhole(ctx, c.request(nodes, true).Closing(namesOf(t.closed)...))
	if err != nil {
		return err
	}
	t.plan, t.added = plan, plan.Cost
	t.stickUnplaced(plan.Left)
	if !nodes[0].mustGo {
		t.stickGroups()
	}
	if !forced {
		t.stickRelaxed(plan.Relaxed, conceded)
		c.stickPools(t, plan)
		c.keepSavingOptions(t)
	}
	if !nodes[0].mustGo && len(t.stuck) == 0 {
		err = c.stickExempt(ctx, t)
	}
	if err != nil || len(t.stuck) > 0 {
		return err
	}
	if !nodes[0].mustGo {
		err = c.checkAfterwards(ctx, t)
	}
	if !nodes[0].mustGo && err == nil && len(nodes) == 1 {
		err = c.checkWaves(ctx, t)
	}
	return err
}

func (t *trial) stickUnplaced(unplaced []model.Exclusion) {
	for _, u := range unplaced {
		if pod := t.pods[u.Pod]; pod != nil && pod.host != nil {
			t.stick(pod.host, objectionf(keptNoRoom, "pod %s has no other place: %s", u.Pod, u.Reason))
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

func (t *trial) stickRelaxed(relaxed []model.Relaxation, conceded sets.Set[concession]) {
	for _, r := range relaxed {
		if pod := t.pods[r.Pod]; !r.IsExemption() && !conceded.Has(t.concessionOf(r)) {
			t.stick(pod.host, objectionf(keptNoRoom, "pod %s would have to give up %s", r.Pod, r.Rule))
		}
	}
}

// stepOf turns the plan for a trial's pods into its step.
func (c *state) stepOf(t *trial) *Step {
	if t.step != nil {
		return t.step
	}
	plan := t.plan
	step := Step{
		Reason: stepCheaper, Saving: hourly(t.removed - t.added), Relaxed: plan.Relaxed,
		Launch: plan.Packings, NewNodes: []string{}, Moves: make([]Move, 0, len(plan.Order)),
	}
	switch {
	case t.nodes[0].mustGo:
		step.Reason = stepMustGo
	case t.nodes[0].outdated > 0:
		step.Reason = stepOutdated
	case t.moves == 0 && len(plan.Packings) == 0:
		step.Reason = stepEmpty
	case len(plan.Packings) == 0:
		step.Reason = stepUnderused
	}
	step.Remove = slices.Sorted(slices.Values(namesOf(t.nodes)))

	to := make(map[string]string, t.moves)
	for _, assignment := range plan.Existing {
		for _, key := range assignment.Pods {
			to[key] = assignment.Node
		}
	}
	t.launched = c.launched
	for _, packing := range plan.Packings {
		for _, node := range packing.Nodes {
			name := c.nextName(&t.launched)
			step.NewNodes = append(step.NewNodes, name)
			for _, key := range node {
				to[key] = name
			}
		}
	}
	for _, key := range plan.Order {
		step.Moves = append(step.Moves, Move{Pod: key, From: t.pods[key].host.node.Name, To: to[key]})
	}
	t.wavesInOrder(step.Moves)
	t.step = &step
	return t.step
}

func (c *state) nextName(counter *int) string {
	for {
		*counter++
		if name := fmt.Sprintf("new-%d", *counter); !c.names.Has(name) {
			return name
		}
	}
}
