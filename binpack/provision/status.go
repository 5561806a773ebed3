package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
)

// A Status is what a loop is waiting for.
type Status struct {
	// At is when the loop looked. It is zero before the first look.
	At time.Time
	// Waits are in the order of their causes, and then of their names. An idle loop has none but for the empty nodes that it keeps.
	Waits []Wait
}

// A Wait is a pod or a node that is not yet as it should be.
type Wait struct {
	Cause WaitCause
	// Either Pod, as "namespace/name", or Node is set. Pool is the node's.
	Pod, Node, Pool string
	// Kept is the rule that keeps an empty or blocked node. It is empty if only time has to pass.
	Kept binpack.KeptCause
	// Reason is for people, and its wording may change.
	Reason string
	Since  time.Time
}

// A WaitCause is the kind of a [Wait]. Later releases may add causes.
type WaitCause string

// The causes of a [Wait].
const (
	WaitUnplaced WaitCause = "Unplaced" // no node or pool can take the pod
	WaitPending  WaitCause = "Pending"  // the pod waits for its batch, its node or the scheduler
	WaitMoving   WaitCause = "Moving"   // a step is moving the pod, and its replacement is not ready
	WaitBooting  WaitCause = "Booting"  // the node is on its way
	WaitDraining WaitCause = "Draining" // a step is emptying the node
	WaitEnding   WaitCause = "Ending"   // the node is still to be terminated
	WaitEmpty    WaitCause = "Empty"    // the node is empty, and kept
	WaitBlocked  WaitCause = "Blocked"  // the node is outdated or must go, and no step can take it now
)

// Status returns what the loop was waiting for, as of at most ten seconds before its last look.
// It may be called while the loop runs. The result must not be changed.
func (l *Loop) Status() Status { return lo.FromPtr(l.status.Load()) }

// isLasting is true of an empty node that is meant to stay. It is told once, so that an idle loop stays quiet.
func (w Wait) isLasting() bool {
	return w.Cause == WaitEmpty && w.Kept != "" && w.Kept != binpack.KeptBudget && w.Kept != binpack.KeptInFlux
}

// A reporter keeps the status, and sees to it that no wait is silent for long.
type reporter struct {
	*ledger
	launcher *launcher
	drainer  *drainer

	due   time.Time
	known map[waitID]*waitLog
}

type waitID struct {
	cause     WaitCause
	pod, node string
}

// A waitLog says when a wait began, and when the log last told of it. kept is what its node's own record has said.
type waitLog struct {
	since, told time.Time
	kept        *binpack.KeptCause
}

func (r *reporter) advance(ctx context.Context, v *view, at *clock) {
	if at.now.Before(r.due) {
		return
	}
	r.due = at.now.Add(idleInterval)
	waits := slices.Concat(r.podWaits(v), r.nodeWaits(v), r.drainer.keptWaits(v, at))
	slices.SortFunc(waits, func(a, b Wait) int {
		return cmp.Or(cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Pod, b.Pod))
	})
	known, overdue := map[waitID]*waitLog{}, map[WaitCause]bool{}
	for i, w := range waits {
		id := waitID{w.Cause, w.Pod, w.Node}
		log := cmp.Or(r.known[id], &waitLog{since: at.now, told: at.now})
		known[id], waits[i].Since, waits[i].Pool = log, log.since, v.pool(w.Node)
		isKept := w.Cause == WaitEmpty || w.Cause == WaitBlocked
		if isKept && (w.Kept != "" || at.since(log.since) >= briefWait) && (log.kept == nil || *log.kept != w.Kept) {
			log.kept = &w.Kept
			r.log.nodeKept(ctx, waits[i])
		}
		overdue[w.Cause] = overdue[w.Cause] || !w.isLasting() && at.since(log.told) >= longestSilence
	}
	r.known = known
	r.loop.status.Store(&Status{At: at.now, Waits: waits})
	due := lo.Filter(waits, func(w Wait, _ int) bool { return overdue[w.Cause] && !w.isLasting() })
	for _, w := range due {
		known[waitID{w.Cause, w.Pod, w.Node}].told = at.now
	}
	for _, alike := range lo.PartitionBy(due, func(w Wait) Wait { return Wait{Cause: w.Cause, Kept: w.Kept} }) {
		r.log.waiting(ctx, alike)
	}
}

func (r *reporter) podWaits(v *view) (waits []Wait) {
	for name, pod := range v.pending {
		w := Wait{Cause: WaitPending, Pod: name}
		switch p := r.places[name]; {
		case r.isStandIn(v, idOf(pod)) && r.evacuees[idOf(pod)] == "":
			continue
		case p == nil || p.toBuy:
			w.Reason = "no node has been launched for it yet"
		case p.node == "":
			w.Cause, w.Reason = WaitUnplaced, p.reason
		case r.evacuees[idOf(pod)] != "": // it still runs, and its room is bought
			continue
		case r.targets[p.node].isComing():
			w.Reason = "its node is not ready"
		default:
			w.Reason = "it has room on " + p.node + ", and has not been bound"
		}
		waits = append(waits, w)
	}
	for _, s := range r.steps {
		for _, m := range s.moves {
			if !m.settled {
				reason := lo.Ternary(m.evicted, "its replacement is not ready", cmp.Or(m.refusal, "its turn to leave has not come"))
				waits = append(waits, Wait{Cause: WaitMoving, Pod: m.id.name, Reason: reason})
			}
		}
	}
	return waits
}

func (r *reporter) nodeWaits(v *view) (waits []Wait) {
	for name, t := range r.targets {
		if t.isComing() {
			waits = append(waits, Wait{Cause: WaitBooting, Node: name, Reason: t.why})
		} else if t.phase == ending {
			waits = append(waits, Wait{Cause: WaitEnding, Node: name, Reason: "Terminate has not succeeded yet"})
		}
	}
	for name := range r.launcher.served {
		if v.nodes[name] == nil && r.targets[name] == nil && !r.isEnding(name) && !v.leaving[name] {
			waits = append(waits, Wait{Cause: WaitEnding, Node: name, Reason: "its Node is gone, and is given time to come back"})
		}
	}
	for _, s := range r.steps {
		left := lo.CountValuesBy(s.moves, func(m *move) string { return lo.Ternary(m.gone.IsZero(), m.pod.Spec.NodeName, "") })
		for name := range s.leaving {
			reason := fmt.Sprintf("%d pod(s) are still to leave it", left[name])
			if s.draining.IsZero() {
				reason = "the nodes for its pods are not ready"
			} else if left[name] == 0 && v.nodes[name] != nil {
				reason = "pods are still stopping on it"
			}
			waits = append(waits, Wait{Cause: WaitDraining, Node: name, Reason: reason})
		}
	}
	return waits
}

// keptWaits lists the nodes that should go, and that no step has.
func (d *drainer) keptWaits(v *view, at *clock) (waits []Wait) {
	if d.loop.Evict == nil {
		return nil
	}
	rules := d.guard.latest
	named, protected := sets.New(slices.Concat(rules.MustGo, rules.Outdated)...), sets.New(rules.Protected...)
	for name := range v.nodes {
		w, use := Wait{Cause: WaitBlocked, Node: name, Reason: "other work comes first"}, d.searcher.usage.Nodes[name]
		kept, isEmpty := d.retirer.kept[name], use != nil && !use.EmptySince.IsZero()
		if !named.Has(name) {
			w.Cause, kept = WaitEmpty, d.searcher.kept[name]
		}
		switch rest := d.guard.rests[name]; {
		case v.leaving[name] || d.targets[name] != nil || w.Cause == WaitEmpty && v.destinations[name]:
			continue
		case w.Cause == WaitEmpty && (!isEmpty || protected.Has(name) || kept.Cause == binpack.KeptUnmanaged || v.pool(name) == ""):
			continue
		case protected.Has(name):
			w.Kept, w.Reason = binpack.KeptProtected, "the caller protects it"
		case rest != nil && at.now.Before(rest.until):
			w.Reason = "its last step failed, and the next may start at " + rest.until.UTC().Format(time.TimeOnly)
		case w.Cause == WaitEmpty && d.guard.isPaidFor(v, at, name):
			w.Reason = "its billing period has long to run"
		case w.Cause == WaitEmpty && at.now.Before(d.searcher.ripe(use)):
			w.Reason = "it stays until " + d.searcher.ripe(use).UTC().Format(time.TimeOnly) + ", in case its pods come again"
		case kept.Cause != "" && kept.Cause != binpack.KeptUnexamined:
			w.Kept, w.Reason = kept.Cause, kept.Reason
		}
		waits = append(waits, w)
	}
	return waits
}
