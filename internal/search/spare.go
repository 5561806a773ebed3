package search

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// This file plays out events, and buys the spare nodes that they need.

// A rehearsal plays out events on a cluster as it stands.
type rehearsal struct {
	*compile.Drill
	nodes map[string]*corev1.Node
}

// An attempt is how far the pods of an event got.
type attempt struct {
	compile.Refuge
	// hopeless is set if they ask for more than is free in all.
	hopeless bool
	searched bool
}

// play places an event's pods by a search if careful is set, and else mostly in a single careless pass.
func (r *rehearsal) play(ctx context.Context, ev *event, careful bool) (a attempt, err error) {
	a.Refuge, err = r.Without(func(node string) bool { return ev.takes(r.nodes[node]) }, ev.names(), lo.Ternary(careful, nil, ev.homes),
		func(p *solver.Problem) (*solver.Result, error) {
			// The room for a whole zone is bought too tightly for a careless pass to find it.
			a.hopeless = lacksRoom(p)
			if a.searched = careful || (ev.lostZone() != "" && ev.homes == nil && !a.hopeless); a.searched {
				return solver.Solve(p, solver.Fast, stopper(ctx))
			}
			return solver.Solve(p, solver.Fast, func() bool { return true })
		})
	if stopper(ctx)() {
		return a, endOf(ctx)
	}
	if len(a.Left) == 0 {
		ev.homes = a.Homes
	}
	return a, err
}

func lacksRoom(p *solver.Problem) bool {
	for dim := range p.Classes[0].Size {
		asked := lo.SumBy(p.Classes, func(cl solver.Class) float64 { return float64(float64(cl.Size[dim]) * float64(cl.Count)) })
		if asked > lo.SumBy(p.Shapes, func(s solver.Shape) float64 { return float64(max(0, s.Room[dim])) }) {
			return true
		}
	}
	return false
}

// playAll plays the events out side by side.
func (r *rehearsal) playAll(ctx context.Context, events []*event) ([]attempt, error) {
	attempts, errs := make([]attempt, len(events)), make([]error, len(events))
	var workers sync.WaitGroup
	var next atomic.Int64
	for range min(runtime.GOMAXPROCS(0), len(events)) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(events)) && ctx.Err() == nil; i = next.Add(1) - 1 {
				attempts[i], errs[i] = r.play(ctx, events[i], false)
			}
		})
	}
	workers.Wait()
	return attempts, cmp.Or(ctx.Err(), cmp.Or(errs...))
}

func (g *guard) rehearse(o *outcome, events []*event) (*rehearsal, error) {
	s := o.snapshot
	s.Pods, s.BuysNothing = slices.Clip(s.Pods), true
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

// fewLeft is how many times more pods an event has than those that count as its leftovers.
const fewLeft = 10

// withstand buys spare nodes until no event needs more, or the outcome costs as much as the budget. More nodes can change
// what a spread allows, so after each purchase all are played again.
func (g *guard) withstand(ctx context.Context, o *outcome, events []*event, budget float64) error {
	for spare := -1; len(events) > 0 && len(o.spare) > spare && o.cost() < budget; {
		spare = len(o.spare)
		stage, err := g.rehearse(o, events)
		// Whatever is played beyond the next purchase is wasted, so the batches start small.
		for from, to := 0, 1; from < len(events) && err == nil && len(o.spare) == spare; from, to = to, to+max(1, to/2) {
			batch := events[from:min(to, len(events))]
			var attempts []attempt
			attempts, err = stage.playAll(ctx, batch)
			for i := 0; i < len(batch) && err == nil && len(o.spare) == spare; i++ {
				err = g.provideFor(ctx, o, stage, batch[i], attempts[i])
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// provideFor follows up a first attempt. It returns once the event needs nothing, or something has been bought for it.
func (g *guard) provideFor(ctx context.Context, o *outcome, stage *rehearsal, ev *event, a attempt) (err error) {
	for spare := len(o.spare); err == nil; a, err = stage.play(ctx, ev, false) {
		// A search is of use if it may place all, or if its places will be kept.
		if len(a.Left) > 0 && !a.searched && (!a.hopeless || ev.mends(a.Left) || ev.purchases >= mostPurchases) {
			if a, err = stage.play(ctx, ev, true); err != nil {
				return err
			}
		}
		if len(a.Left) == 0 && g.engine.Unsteered && ev.purchases < mostPurchases && len(ev.pods) > 0 {
			if after, _ := ev.after(o); g.engine.Stranded(ctx, after, ev.names()) > FewStranded {
				a.Left = ev.names()
			}
		}
		switch {
		case len(a.Left) == 0:
			return nil
		case ev.purchases >= mostPurchases:
			for _, pod := range a.Left {
				ev.giveUp(o, pod, "no nodes were found that would do")
			}
		default:
			if err := g.buyFor(ctx, o, ev, a.Left, a.Homes); err != nil || len(o.spare) > spare {
				return err
			}
		}
	}
	return err
}

// mends reports whether the next purchase is for the leftovers alone. Packing all again would mostly lose the places
// that were found, so a few get nodes of their own. But only a packing of all can tell that a pod has no place.
func (ev *event) mends(left []string) bool {
	return len(left)*fewLeft <= len(ev.pods) && ev.purchases%3 != 2
}

// buyFor adds the nodes that an event needs.
func (g *guard) buyFor(ctx context.Context, o *outcome, ev *event, left []string, homes map[string]string) error {
	snapshot, e, names := ev.forBuying(o), g.drill(), ev.names()
	mending := ev.mends(left)
	for i, pod := range snapshot.Pods {
		if mending && pod.Spec.NodeName == "" {
			snapshot.Pods[i] = cluster.On(pod, homes[cluster.Key(pod)])
		}
	}
	// What was bought before has not been enough for the pods that are left, so room like theirs is bought twice.
	for i := range min(ev.purchases/2*len(left), len(names)*ev.purchases/mostPurchases+1) {
		extra := ballast(ev.pods[left[i%len(left)]], fmt.Sprint("margin ", i))
		snapshot.Pods = append(snapshot.Pods, inZone(extra, lo.Ternary(ev.key == corev1.LabelHostname, ev.zone, "")))
	}
	ev.purchases++
	e.Unsteered, e.NodeSize = g.engine.Unsteered, compile.NodeSize{Whole: o.nodeSize.Whole}
	first, err := e.packOnce(ctx, snapshot)
	if err != nil {
		return err
	}
	plan, err := g.shared(ctx, e, snapshot, o, ev.lostZone(), first, func(plan *model.Plan) bool { return len(plan.Left) <= len(first.Left) })
	if err != nil {
		return err
	}
	for _, left := range lo.Ternary(mending, nil, first.Left) {
		ev.giveUp(o, left.Pod, left.Reason)
	}
	// Nodes without a zone fail as one, so another such node is no refuge.
	plan.Packings = slices.DeleteFunc(plan.Packings, func(p model.Packing) bool {
		if !ev.takes(o.template("", p.Spec, p.InstanceType)) {
			return false
		}
		for _, pod := range slices.Concat(p.Nodes...) {
			ev.giveUp(o, pod, "the nodes on offer for it have no zone")
		}
		return true
	})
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
			copied.pods, copied.homes, copied.purchases = maps.Clone(ev.pods), nil, 0
			return &copied
		})
		if err := g.withstand(ctx, next, again, o.cost()); err != nil {
			return err
		}
		if next.beats(o) {
			*o = *next
		}
	}
	return nil
}

// buyRoom adds spare nodes that would hold the pods by themselves.
func (g *guard) buyRoom(ctx context.Context, o *outcome, pods []*corev1.Pod) error {
	snapshot, e := o.closedWith(pods), g.drill()
	first, err := e.packOnce(ctx, snapshot)
	if err != nil {
		return err
	}
	plan, err := g.shared(ctx, e, snapshot, o, "", first, func(plan *model.Plan) bool { return len(plan.Left) <= len(first.Left) })
	if err == nil {
		o.addSpare(plan)
	}
	return err
}

const (
	// poolRounds is how often pooled spare room is enlarged before each loss is left to buy for itself.
	poolRounds = 8
	// poolSample is how many of each zone's losses stand for all of them, as long as most fail.
	poolSample = 6
)

// poolSpare buys spare room that all losses of a single node share. Bought loss by loss, it would be many small nodes that
// each pay for their own DaemonSets. So each round takes, in each zone, some of the pods that its worst loss leaves
// out, and the spare nodes are chosen anew for all the pods taken so far.
func (g *guard) poolSpare(ctx context.Context, o *outcome, events []*event) error {
	bare, sampling := *o, true
	var held []*corev1.Pod
	for round := 0; round < poolRounds && len(events) > 0; round++ {
		seen := map[string]int{}
		played := lo.Filter(events, func(ev *event, _ int) bool {
			seen[ev.zone]++
			return !sampling || seen[ev.zone] <= poolSample
		})
		stage, err := g.rehearse(o, played)
		if err != nil {
			return err
		}
		attempts, err := stage.playAll(ctx, played)
		if err != nil {
			return err
		}
		worst := map[string][]*corev1.Pod{}
		for i, ev := range played {
			if pods := lo.Map(attempts[i].Left, func(name string, _ int) *corev1.Pod { return ev.pods[name] }); weigh(pods...) > weigh(worst[ev.zone]...) {
				worst[ev.zone] = pods
			}
		}
		failed := lo.Filter(events, func(ev *event, _ int) bool { return ev.homes == nil })
		events, sampling = failed, sampling && len(events)-len(failed) < len(played)/2
		if len(worst) == 0 {
			continue
		}
		for _, zone := range slices.Sorted(maps.Keys(worst)) {
			// What one zone gains also serves the others, so each takes its part. The largest pod always goes.
			pods := worst[zone]
			slices.SortStableFunc(pods, largerFirst)
			for i := 0; i < len(pods); i += len(worst) {
				held = append(held, inZone(ballast(pods[i], fmt.Sprint("spare ", len(held))), zone))
			}
		}
		*o = bare
		if err := g.buyRoom(ctx, o, held); err != nil {
			return err
		}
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
