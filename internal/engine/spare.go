package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/cluster"
	"github.com/nodepack/nodepack/internal/compile"
	"github.com/nodepack/nodepack/internal/solver"
)

// This file plays out events, and buys the spare nodes that they need.

// A rehearsal plays out events on a cluster as it stands.
type rehearsal struct {
	*compile.Drill
	nodes map[string]*corev1.Node
}

// leftInHaste returns the event's pods that a single careless pass finds no room for.
func (r *rehearsal) leftInHaste(ctx context.Context, ev *event) ([]string, error) {
	return r.leftBy(ctx, ev, func() bool { return true })
}

// left returns the event's pods that find no room.
func (r *rehearsal) left(ctx context.Context, ev *event) ([]string, error) {
	if left, err := r.leftInHaste(ctx, ev); err != nil || len(left) == 0 {
		return nil, err
	}
	return r.leftBy(ctx, ev, stopper(ctx))
}

func (r *rehearsal) leftBy(ctx context.Context, ev *event, stopped func() bool) ([]string, error) {
	left, err := r.Left(ev.names(), func(node string) bool { return ev.takes(r.nodes[node]) },
		func(p *solver.Problem) (*solver.Result, error) { return solver.Solve(p, solver.Fast, stopped) })
	if stopper(ctx)() {
		return nil, endOf(ctx)
	}
	return left, err
}

func (g *guard) rehearse(o *outcome, events []*event) (*rehearsal, error) {
	s := o.snapshot
	s.Pods, s.Unavailable = slices.Clip(s.Pods), []cluster.Spec{{}}
	for _, ev := range events {
		s.Pods = slices.AppendSeq(s.Pods, maps.Values(ev.pods))
	}
	compiled, err := g.drill().Compile(s)
	if err != nil {
		return nil, err
	}
	return &rehearsal{compiled.NewDrill(), lo.KeyBy(o.everyNode(), func(node *corev1.Node) string { return node.Name })}, nil
}

// mostPurchases is how often one event may buy before the pods that it leaves out are exempt.
const mostPurchases = 12

// withstand buys spare nodes until each event in turn needs no more.
func (g *guard) withstand(ctx context.Context, o *outcome, events []*event) (err error) {
	var stage *rehearsal
	for i, passed := 0, 0; passed < len(events); {
		if stage == nil {
			if stage, err = g.rehearse(o, events); err != nil {
				return err
			}
		}
		ev, spare := events[i], len(o.spare)
		left, err := stage.left(ctx, ev)
		if err == nil && len(left) == 0 && g.engine.Unsteered && ev.purchases < mostPurchases && len(ev.pods) > 0 {
			if after, _ := ev.after(o); g.engine.Strands(ctx, after, ev.names()) {
				left = ev.names()
			}
		}
		switch {
		case err != nil:
			return err
		case len(left) == 0:
			i, passed = (i+1)%len(events), passed+1
		case ev.purchases >= mostPurchases:
			for _, pod := range left {
				ev.giveUp(o, pod, "no nodes were found that would do")
			}
		default:
			if err := g.buyFor(ctx, o, ev, left); err != nil {
				return err
			}
		}
		// More nodes can change what a spread allows, so earlier events are played again.
		if len(o.spare) > spare {
			stage, passed = nil, 0
		}
	}
	return nil
}

// buyFor adds the nodes that an event needs.
func (g *guard) buyFor(ctx context.Context, o *outcome, ev *event, left []string) error {
	snapshot, e, names := ev.forBuying(o), g.drill(), ev.names()
	// What was bought before has not been enough for the pods that are left, so room like theirs is bought twice.
	for i := range min(ev.purchases*len(left), len(names)*ev.purchases/mostPurchases+1) {
		extra := ballast(ev.pods[left[i%len(left)]], fmt.Sprint("margin ", i))
		snapshot.Pods = append(snapshot.Pods, inZone(extra, lo.Ternary(ev.key == corev1.LabelHostname, ev.zone, "")))
	}
	ev.purchases++
	e.Unsteered, e.NodeSize = g.engine.Unsteered, compile.NodeSize{Whole: o.nodeSize.Whole}
	first, err := e.packOnce(ctx, snapshot)
	if err != nil {
		return err
	}
	plan, err := g.shared(ctx, e, snapshot, o, ev.lostZone(), first, func(plan *Plan) bool { return len(plan.Left) <= len(first.Left) })
	if err != nil {
		return err
	}
	for _, left := range first.Left {
		ev.giveUp(o, left.Pod, left.Reason)
	}
	o.addSpare(plan)
	return nil
}

// trimWork, divided by the number of pods, is how many spare nodes are called into question at the default effort.
const trimWork = 3000

// trim takes away one spare node after another, the dearest first, and buys again for what then finds no room.
// Later purchases have often made part of an earlier one needless.
func (g *guard) trim(ctx context.Context, o *outcome, events []*event) error {
	doubted := slices.SortedStableFunc(slices.Values(o.spare), func(a, b spareNode) int { return cmp.Compare(b.price(), a.price()) })
	tries := min(len(doubted), trimWork*int(g.engine.Effort-solver.Fast)/(2*len(o.snapshot.Pods)+trimWork/20))
	for _, spare := range doubted[:tries] {
		next := o.without(spare.name)
		again := lo.Map(events, func(ev *event, _ int) *event {
			copied := *ev
			copied.pods, copied.purchases = maps.Clone(ev.pods), 0
			return &copied
		})
		if err := g.withstand(ctx, next, again); err != nil {
			return err
		}
		if next.beats(o) {
			*o = *next
		}
	}
	return nil
}

// poolRounds is how often pooled spare room is enlarged before each loss is left to buy for itself.
const poolRounds = 6

// poolSpare buys spare room that all losses of a single node share. Bought loss by loss, it would be many small nodes that
// each pay for their own DaemonSets. So each round takes, in each zone, some of the pods that its worst loss leaves
// out, and the spare nodes are chosen anew for all the pods taken so far.
func (g *guard) poolSpare(ctx context.Context, o *outcome, events []*event) error {
	bare, e := *o, g.drill()
	var held []*corev1.Pod
	for round := 0; round < poolRounds; round++ {
		stage, err := g.rehearse(o, events)
		if err != nil {
			return err
		}
		worst, failed := map[string][]*corev1.Pod{}, events[:0:0]
		for _, ev := range events {
			left, err := stage.leftInHaste(ctx, ev)
			if err != nil {
				return err
			}
			pods := lo.Map(left, func(name string, _ int) *corev1.Pod { return ev.pods[name] })
			if weigh(pods...) > weigh(worst[ev.zone]...) {
				worst[ev.zone] = pods
			}
			if len(left) > 0 {
				failed = append(failed, ev)
			}
		}
		events = failed
		before := len(held)
		for _, zone := range slices.Sorted(maps.Keys(worst)) {
			// What one zone gains also serves the others, so each takes its part. The largest pod always goes.
			pods := worst[zone]
			slices.SortStableFunc(pods, largerFirst)
			for i := 0; i < len(pods); i += len(worst) {
				held = append(held, inZone(ballast(pods[i], fmt.Sprint("spare ", len(held))), zone))
			}
		}
		if len(held) == before {
			return nil
		}
		snapshot := bare.closedWith(held)
		first, err := e.packOnce(ctx, snapshot)
		if err != nil {
			return err
		}
		plan, err := g.shared(ctx, e, snapshot, &bare, "", first, func(plan *Plan) bool { return len(plan.Left) <= len(first.Left) })
		if err != nil {
			return err
		}
		*o = bare
		o.addSpare(plan)
	}
	return nil
}

func largerFirst(a, b *corev1.Pod) int { return cmp.Compare(weigh(b), weigh(a)) }

// weigh returns a rough size of pods, in millicores. It only ranks them.
func weigh(pods ...*corev1.Pod) (size int64) {
	const bytesPerMilliCPU = 8 << 20
	for _, pod := range pods {
		size++
		for i := range pod.Spec.Containers {
			requests := pod.Spec.Containers[i].Resources.Requests
			size += requests.Cpu().MilliValue() + requests.Memory().Value()/bytesPerMilliCPU
		}
	}
	return size
}
