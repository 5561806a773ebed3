package provision

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodepack/nodepack/binpack"
)

// A place is what the latest plan has in mind for a pending pod. A pending pod without one is waiting for its batch.
type place struct {
	uid types.UID
	// node is empty if the pod is unschedulable, or if toBuy is set: it needs a node that is not launched yet.
	node  string
	toBuy bool
	turn  int
	// since is when the pod was given this node.
	since  time.Time
	warned bool
	// refusals counts its failed bindings.
	refusals int
}

func (p *place) moveTo(node string) {
	if p.node != node {
		p.since, p.warned = time.Now(), false
	}
	p.node, p.toBuy = node, false
}

func (c *controller) podsByNode() map[string][]string {
	byNode := map[string][]string{}
	for name, p := range c.places {
		if p.node != "" {
			byNode[p.node] = append(byNode[p.node], name)
		}
	}
	for _, pods := range byNode {
		slices.Sort(pods)
	}
	return byNode
}

func (c *controller) countPlaces(matches func(*place) bool) int {
	n := 0
	for _, p := range c.places {
		if matches(p) {
			n++
		}
	}
	return n
}

func needsNode(p *place) bool { return p.toBuy }

// follow takes over a plan's places.
func (c *controller) follow(plan *binpack.Plan) {
	c.packedAt = time.Now()
	nodes := map[string]string{}
	for _, assignment := range plan.Existing {
		for _, pod := range assignment.Pods {
			nodes[pod] = assignment.Node
		}
	}
	for name, p := range c.places {
		p.moveTo(nodes[name])
	}
	for turn, name := range plan.Order {
		if p := c.places[name]; p != nil {
			p.turn, p.toBuy = turn, p.node == ""
		}
	}
}

// check packs again in silence and follows the outcome, since the cluster may have moved on. It reports success.
func (c *controller) check(ctx context.Context, v *view) bool {
	if !c.reached(c.checks.until) {
		return false
	}
	plan, err := c.silent.Pack(ctx, c.request(v))
	if ctx.Err() != nil {
		return false
	}
	if err != nil {
		c.fail(ctx, c.openRound(), &c.checks, fmt.Errorf("packing: %w", err))
		return false
	}
	c.checks = backoff{}
	c.follow(plan)
	return true
}

// recheck looks after the pods that no launch is for: those that were unschedulable, and those left to the scheduler.
// It waits for the scheduler to fall quiet, since until then nobody knows which pods are left over.
func (c *controller) recheck(ctx context.Context, v *view) {
	adrift := func(p *place) bool { return !p.toBuy && c.targets[p.node] == nil }
	if c.countPlaces(adrift) == 0 || !c.reached(c.packedAt.Add(schedulerPatience)) {
		return
	}
	// A cluster whose scheduler never falls quiet must not starve them.
	if !c.reached(c.stirredAt.Add(schedulerPatience)) && !c.reached(c.packedAt.Add(c.timeout)) || !c.check(ctx, v) {
		return
	}
	var stuck []string
	for name, p := range c.places {
		if adrift(p) && p.node != "" && !p.warned && time.Since(p.since) >= c.timeout {
			p.warned = true
			stuck = append(stuck, name)
		}
	}
	if len(stuck) > 0 {
		slices.Sort(stuck)
		c.logStuck(ctx, stuck)
	}
}
