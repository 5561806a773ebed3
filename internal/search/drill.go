package search

import (
	"context"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// This file plays out events, and buys the spare nodes that they need.

const (
	// mostPurchases is how often one event may buy before the pods that it leaves out are exempt.
	mostPurchases = 12
	// Whoever packs after a real loss must not need a lucky order. So there must be room for one more pod in marginEvery.
	marginEvery = 100
	// smallEvent is the most pods that need no margin, as a search tries all their placements.
	smallEvent = 12
	// marginDoublings is how often that margin doubles for an event that keeps failing.
	marginDoublings = 2
	// Where at most one in fewLeft of an event's pods has no room, the others keep the places that they found.
	fewLeft = 10
	// For an event of over largeEvent pods, it takes less time to buy a little more than to search hard. That is tried quickPurchases times.
	largeEvent, quickPurchases = 10_000, 6
)

// drill buys spare nodes until no event needs more. More nodes can change what a spread allows,
// so it goes round the events until all have passed since the last purchase. It stops once the candidate cannot beat the best.
func (g *guard) drill(ctx context.Context, c *candidate, events []*event, best *candidate) error {
	var compiled *compile.Drill
	for i, passed := 0, 0; passed < len(events) && c.beats(best); {
		var err error
		if compiled == nil {
			if compiled, err = g.compileDrill(c, events); err != nil {
				return err
			}
		}
		ev, spare := events[i], len(c.spare)
		holds, err := g.play(ctx, c, compiled, ev)
		switch {
		case err != nil:
			return err
		case holds:
			i, passed = (i+1)%len(events), passed+1
		case len(c.spare) > spare:
			compiled, passed = nil, 0
		}
	}
	return nil
}

// compileDrill compiles the cluster as it stands, with the arrivals of all events.
func (g *guard) compileDrill(c *candidate, events []*event) (*compile.Drill, error) {
	s := c.snapshot.WithoutPlaceholders()
	s.BuysNothing = true
	for _, ev := range events {
		s.Arrivals = append(s.Arrivals, ev.arrivals...)
	}
	compiled, err := g.required().Compile(s)
	if err != nil {
		return nil, err
	}
	return compiled.NewDrill(g.recoveryEffort()), nil
}

// recoveryEffort is that of the searches for an event's room. Whoever packs after a real loss is not expected to be thorough.
func (g *guard) recoveryEffort() solver.Effort { return min(g.engine.Effort, solver.Default) }

// play reports whether an event's arrivals all have room. If not, it buys some, or gives up on those that lack it.
func (g *guard) play(ctx context.Context, c *candidate, compiled *compile.Drill, ev *event) (bool, error) {
	quick := len(ev.arrivals) > largeEvent && ev.purchases < quickPurchases
	loss := compile.Loss{Nodes: ev.lost(c), Pods: names(ev.arrivals), Homes: ev.homes, Quick: quick}
	if !quick && ev.purchases < mostPurchases {
		loss.Margin = names(ev.margin(0))
	}
	recovery, err := compiled.Recover(loss, stopper(ctx))
	switch {
	case stopper(ctx)():
		return false, endOf(ctx)
	case err != nil:
		return false, err
	case len(recovery.Left) == 0 && recovery.Tight:
		return false, g.buyRoom(ctx, c, ev, ev.margin(ev.purchases))
	case len(recovery.Left) == 0:
		// What took a search must be found again, in the cluster as it ends up.
		if quick || !recovery.Searched || len(ev.arrivals) <= smallEvent {
			ev.homes = recovery.Homes
		}
		return g.suitsScheduler(ctx, c, ev)
	case ev.purchases >= mostPurchases:
		ev.giveUp(c, lo.SliceToMap(recovery.Left, func(name string) (string, string) { return name, "no nodes were found that would do" }))
		return false, nil
	}
	return false, g.buyFor(ctx, c, ev, recovery)
}

// margin returns the arrivals for which there should be room twice, after so many purchases.
func (ev *event) margin(purchases int) []model.Arrival {
	if len(ev.arrivals) <= smallEvent {
		return nil
	}
	return ev.sample(marginEvery >> lo.Clamp(purchases-1, 0, marginDoublings))
}

// buyFor packs an event's arrivals on the cluster that it leaves, and adds the new nodes as spare ones.
func (g *guard) buyFor(ctx context.Context, c *candidate, ev *event, recovery compile.Recovery) error {
	all := ev.zoneGone(c.snapshot.WithoutPlaceholders())
	all.Lost, all.Arrivals, all.Reservations = ev.lost(c), ev.arrivals, roomFor(ev.margin(ev.purchases))
	s, keepsHomes := all, true
	switch {
	case ev.purchases > 0 && len(recovery.Homes) > 0:
		// The last purchase had room for all, but a search does not find it again. So those that are left get nodes of their own.
		s = s.Closing(cluster.Names(c.everyNode())...)
		s.Arrivals = lo.Reject(ev.arrivals, func(a model.Arrival, _ int) bool { return lo.HasKey(recovery.Homes, a.Name) })
	case len(recovery.Left)*fewLeft <= len(ev.arrivals):
		// Packing all again would mostly lose the places that were found.
		s.Pinned = recovery.Homes
	default:
		keepsHomes = false
	}
	ev.purchases++
	plan, err := g.buy(ctx, c, ev, s)
	if err == nil && keepsHomes && len(plan.Left) > 0 {
		// Only a packing of all can tell that a pod has no place.
		plan, err = g.buy(ctx, c, ev, all)
	}
	if err != nil {
		return err
	}
	ev.adopt(c, plan)
	return nil
}

// adopt adds the new nodes of a plan for the event's arrivals as spare ones, and gives up on the arrivals that it leaves out.
func (ev *event) adopt(c *candidate, plan *model.Plan) {
	arrivals := lo.KeyBy(ev.arrivals, func(a model.Arrival) string { return a.Name })
	reasons := lo.SliceToMap(plan.Left, func(left model.Exclusion) (string, string) { return left.Pod, left.Reason })
	for _, packing := range plan.Packings {
		held := slices.Concat(packing.Nodes...)
		// Nodes without a zone fail as one, so another such node is of no use.
		if ev.takes(c.template("", packing.Spec, packing.InstanceType)) {
			for _, name := range held {
				reasons[name] = "the nodes on offer for it have no zone"
			}
			continue
		}
		c.addSpare(packing)
		for _, name := range held {
			a := arrivals[name]
			room := model.Reservation{Like: a.Like, Count: 1}
			// A reservation knows nothing of what took the arrival to this zone.
			if ev.key == corev1.LabelTopologyZone || a.Zone != "" || cluster.SeesOtherPods(a.Like) {
				room.Zone = packing.Zone
			}
			c.missed = append(c.missed, room)
		}
	}
	ev.giveUp(c, reasons)
}

// buy packs a request for an event, under the shares.
func (g *guard) buy(ctx context.Context, c *candidate, ev *event, s cluster.Snapshot) (*model.Plan, error) {
	e := g.required().At(g.recoveryEffort())
	e.NodeSize.Whole = c.nodeSize.Whole
	first, err := e.packOnce(ctx, s)
	if err != nil {
		return nil, err
	}
	nodes := c.alive()
	if ev.key == corev1.LabelTopologyZone {
		nodes = lo.Reject(nodes, func(node *corev1.Node, _ int) bool { return ev.takes(node) })
	}
	return g.underShares(ctx, e, s, nodes, first, func(plan *model.Plan) bool { return len(plan.Left) <= len(first.Left) })
}

// suitsScheduler reports whether kube-scheduler would find an event's room, where nobody steers it. If not, it buys more.
func (g *guard) suitsScheduler(ctx context.Context, c *candidate, ev *event) (bool, error) {
	if !g.engine.Unsteered || len(ev.arrivals) == 0 || ev.purchases >= mostPurchases {
		return true, nil
	}
	after, pods := ev.forForecast(c)
	stranded := g.engine.Stranded(ctx, after, pods)
	if stranded <= FewStranded {
		return true, nil
	}
	// The scheduler spreads pods over the new room too, so it takes more than the stranded pods' own.
	return false, g.buyRoom(ctx, c, ev, ev.sample(max(1, int(1/(stranded*float64(2+ev.purchases))))))
}

// buyRoom adds spare nodes that would hold some of an event's arrivals by themselves, near the node that it takes.
func (g *guard) buyRoom(ctx context.Context, c *candidate, ev *event, arrivals []model.Arrival) error {
	ev.purchases++
	room := roomFor(arrivals)
	if ev.key == corev1.LabelHostname {
		node, _ := lo.Find(c.staying, ev.takes)
		for i := range room {
			room[i].Zone = labelOf(node, corev1.LabelTopologyZone)
		}
	}
	plan, err := g.buy(ctx, c, ev, ev.zoneGone(c.reserving(room)))
	if err == nil {
		ev.adopt(c, plan)
	}
	return err
}
