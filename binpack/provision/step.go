package provision

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
)

// A step is the consolidation step under way. Only the first of a plan is taken, and then the loop plans again,
// since evicted pods come back under new names.
type step struct {
	binpack.Step
	round        *round
	leaving      map[string]*target
	destinations map[string]bool
	moves        []*move
	// standIns and replacements find a move by its evicted pod, and by the pod that took its place.
	standIns, replacements map[podID]*move
	// siblings are the pods of the moved pods' controllers, as of the last look.
	siblings map[podID]bool
	// excludes is set if a moved pod's anti-affinity reaches beyond its own node.
	excludes bool
	// marks are the protecting annotations of the leaving nodes when the step was planned.
	marks map[string]protection

	draining, drained time.Time
	evictions         backoff
}

// A drainer carries out steps.
type drainer struct {
	*ledger
	planner  *planner
	launcher *launcher
	searcher *searcher
	step     *step
}

// advance carries on with the step under way, or looks for one.
func (d *drainer) advance(ctx context.Context, v *view, at *clock) {
	if d.step != nil {
		if err := d.advanceStep(ctx, v, at); err != nil && ctx.Err() == nil {
			d.abandonStep(ctx, at, err)
		}
		v.outdated = d.step == nil
	} else if planned := d.searcher.next(ctx, v, at); planned != nil {
		d.startStep(ctx, v, at, *planned)
	}
	v.drains = d.drains()
}

// observe makes the view show the cluster as the step will leave it.
func (d *drainer) observe(v *view, at *clock) {
	if d.step != nil {
		d.step.observe(v, at, d.places)
	}
	v.drains = d.drains()
}

func (d *drainer) drains() drains {
	all := drains{leaving: map[string]bool{}, standIns: map[podID]bool{}, repelled: map[podID]bool{}}
	s := d.step
	if s == nil {
		return all
	}
	all.destinations = s.destinations
	for name := range s.leaving {
		all.leaving[name] = true
	}
	for id := range s.standIns {
		all.standIns[id] = true
	}
	if s.excludes && slices.ContainsFunc(s.moves, func(m *move) bool { return m.evicted && m.gone.IsZero() }) {
		for id := range s.replacements {
			all.repelled[id] = true
		}
	}
	return all
}

func (d *drainer) startStep(ctx context.Context, v *view, at *clock, planned binpack.Step) {
	s := &step{
		Step: planned, round: d.openRound(at), leaving: map[string]*target{}, destinations: map[string]bool{},
		standIns: map[podID]*move{}, replacements: map[podID]*move{}, marks: map[string]protection{},
	}
	d.step, s.round.stepping = s, true
	d.log.stepStarting(ctx, s)
	for _, name := range s.Remove {
		s.leaving[name] = &target{name: name, round: s.round}
		s.marks[name] = protectionOf(v.nodes[name].Annotations)
	}

	var launched []string
	var err error
	for _, packing := range s.Launch {
		var nodes []string
		if err = ctx.Err(); err == nil {
			nodes, err = d.launcher.launch(ctx, at, s.round, packing)
			launched = append(launched, nodes[:min(len(nodes), len(packing.Nodes))]...)
		}
		if err != nil {
			break
		}
	}
	d.log.awaiting(ctx, s.round, launched, d.timeout)
	if err != nil {
		d.abandonStep(ctx, at, err)
		return
	}

	realNames := map[string]string{}
	for i, name := range s.NewNodes {
		realNames[name] = launched[i]
	}
	pods := map[string]*corev1.Pod{}
	for _, pod := range v.bound {
		if s.leaving[pod.Spec.NodeName] != nil {
			pods[idOf(pod).name] = pod
		}
	}
	for turn, planned := range s.Moves {
		to := cmp.Or(realNames[planned.To], planned.To)
		s.destinations[to] = true
		if d.loop.Bind != nil && d.targets[to] == nil {
			d.targets.add(at, s.round, to)
		}
		if m := s.addMove(pods[planned.Pod], planned.Wave); m.expected {
			d.places[m.id.name] = &place{uid: m.id.uid, node: to, turn: turn, since: at.now}
		}
	}
	s.observe(v, at, d.places)
	at.wakeBy(at.now)
}

// abandonStep leaves the cluster valid as it stands. A later step makes use of any node that was launched, or removes it.
func (d *drainer) abandonStep(ctx context.Context, at *clock, cause error) {
	s := d.step
	d.log.stepFailed(ctx, s.round, cause, d.consolidateEvery)
	for name, t := range s.leaving {
		if t.held {
			t.since, d.targets[name] = at.now, t // to be released
		}
	}
	d.endStep(at)
	d.searcher.postpone(at)
}

func (d *drainer) endStep(at *clock) {
	for id := range d.step.standIns {
		delete(d.places, id.name)
	}
	d.step.round.stepping, d.step = false, nil
	at.wakeBy(at.now)
}
