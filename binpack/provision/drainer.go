package provision

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
)

const (
	// longestPoll bounds how long a node that must go can go unnoticed.
	longestPoll = 30 * time.Second
	// removalsTried bounds the work of one search for a node to remove first.
	removalsTried = 8
	// headStart is how long a step that moves pods has before another that could wait joins it. Most are over by then, and the next search sees all nodes.
	headStart = 2 * time.Minute
)

// errGaveWay ends a step that more pressing work has overtaken.
var errGaveWay = errors.New("it gave way to a node that must go")

// A drainer starts steps and sees them through. Steps that share no node, service or budget run side by side.
type drainer struct {
	*ledger
	planner  *planner
	launcher *launcher
	guard    *guard
	retirer  *retirer
	searcher *searcher

	lastReason    binpack.StepReason
	deadlineReads backoff
}

// observe makes the view show the cluster as the steps will leave it.
func (d *drainer) observe(v *view, at *clock) {
	claimed := map[podID]bool{}
	for _, s := range d.steps {
		s.observe(v, at, d.places, claimed)
	}
	v.drains, v.going = d.drains(at), d.retirer.going()
	d.addEvacuees(v)
	d.unshun(v, at)
}

func (d *drainer) drains(at *clock) drains {
	all := drains{leaving: map[string]bool{}, destinations: map[string]bool{}, standIns: map[podID]bool{}, repelled: map[podID]bool{}}
	for _, s := range d.steps {
		maps.Copy(all.destinations, s.destinations)
		for name := range s.leaving {
			all.leaving[name] = true
		}
		for id := range s.standIns {
			all.standIns[id] = s.isPressing(at, d.timeout) // no node is held for a distant deadline
		}
		if s.deadlines != nil {
			for _, id := range slices.Concat(lo.Keys(s.standIns), lo.Keys(s.replacements)) {
				all.racing = append(all.racing, id.name)
			}
		}
		if s.excludes && s.isStopping() {
			for id := range s.replacements {
				all.repelled[id] = true
			}
		}
	}
	return all
}

// hurry starts the steps that have a deadline, and does what is due in them.
func (d *drainer) hurry(ctx context.Context, v *view, at *clock) {
	if d.loop.Evict == nil {
		for _, s := range slices.Clone(d.steps) {
			d.abandon(ctx, v, at, s, errors.New("the loop no longer has Evict"))
		}
		return
	}
	if d.meetDeadlines(ctx, v, at); !v.outdated {
		d.advanceSteps(ctx, v, at, true)
	}
}

func (d *drainer) advanceSteps(ctx context.Context, v *view, at *clock, withDeadline bool) {
	for _, s := range slices.Clone(d.steps) {
		if (s.deadlines != nil) != withDeadline {
			continue
		}
		if err := d.advanceStep(ctx, v, at, s); err != nil && ctx.Err() == nil {
			d.abandon(ctx, v, at, s, err)
		}
	}
	v.drains = d.drains(at)
}

// advance does what is due in the other steps, and starts the next.
func (d *drainer) advance(ctx context.Context, v *view, at *clock) {
	if d.loop.Evict == nil {
		return
	}
	polled := d.retirer.poll(ctx, v, at)
	if v.outdated {
		return
	}
	if d.advanceSteps(ctx, v, at, false); v.outdated || ctx.Err() != nil {
		return
	}
	if !d.launcher.knowsItsInstances(v, at) {
		if polled {
			d.retirer.due = d.launcher.unsureUntil
		}
		return
	}
	if s := d.next(ctx, v, at, polled); s != nil {
		d.lastReason = s.Reason
		d.start(ctx, v, at, s)
	}
}

// next returns a step to start, or nil.
func (d *drainer) next(ctx context.Context, v *view, at *clock, polled bool) *step {
	if polled {
		if s := d.nextMustGo(ctx, v, at); s != nil || v.outdated {
			return s
		}
	}
	empties := func() *step { return d.searcher.next(ctx, v, at, d.searcher.findEmpties) }
	isYoung := func(s *step) bool { return len(s.moves) > 0 && !at.reached(s.round.started.Add(headStart)) }
	if _, left := d.guard.width(at); !left || slices.ContainsFunc(d.steps, isYoung) {
		return empties()
	}
	// Savings and outdated nodes take turns, so that neither starves the other.
	saving := func() *step {
		if s := d.searcher.next(ctx, v, at, d.searcher.findSaving); s != nil {
			return s
		}
		return empties()
	}
	outdated := func() *step {
		if !polled {
			return nil
		}
		return d.retirer.plan(ctx, v, at, d.retirer.outdated(v, at), binpack.StepOutdated)
	}
	first, second := outdated, saving
	if d.lastReason == binpack.StepOutdated {
		first, second = saving, outdated
	}
	if s := first(); s != nil {
		return s
	}
	return second()
}

// nextMustGo takes nodes that were named together one step at a time. One that is named later does not queue behind them.
func (d *drainer) nextMustGo(ctx context.Context, v *view, at *clock) *step {
	nodes, fresh := d.retirer.mustGo(v, at)
	if len(fresh) > 0 && d.giveWay(ctx, v, at, fresh, false) {
		return nil
	}
	d.retirer.considered = sets.New(nodes...)
	if slices.ContainsFunc(d.steps, func(s *step) bool { return s.Reason == binpack.StepMustGo }) {
		nodes = fresh
	}
	return d.retirer.plan(ctx, v, at, nodes, binpack.StepMustGo)
}

// giveWay abandons the steps that are in the way of these nodes, and reports whether there were any: those that could have waited
// and have evicted nothing, and those that are about to fill one of the nodes. For a deadline also those that are draining one.
func (d *drainer) giveWay(ctx context.Context, v *view, at *clock, nodes []string, deadline bool) bool {
	before := len(d.steps)
	for _, s := range slices.Clone(d.steps) {
		fills := slices.ContainsFunc(nodes, func(name string) bool { return s.destinations[name] })
		drains := slices.ContainsFunc(nodes, func(name string) bool { return s.leaving[name] != nil })
		if s.draining.IsZero() && (fills || !s.isForced()) || deadline && drains {
			d.abandon(ctx, v, at, s, errGaveWay)
		}
	}
	return len(d.steps) < before
}
