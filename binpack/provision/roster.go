package provision

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
)

// A roster holds the targets by name.
type roster map[string]*target

// A phase is how far a node has come. It only ever moves on, except that a step may take a node over or give it back.
type phase int

const (
	// ordered nodes are planned, and the cloud has not been asked yet. They go by a provisional name.
	ordered phase = iota
	// booting nodes are launched, and not ready.
	booting
	// equipping nodes are up, and wait for a daemon, such as a device plugin. They are not held, so that it can start.
	equipping
	// filling nodes are in service, and may be held for the pods that are planned on them, or against those that are not.
	filling
	// draining nodes belong to a step, and are not in the roster.
	draining
	// ending nodes wait for Terminate.
	ending
)

// A target is a node that a round has work with.
type target struct {
	name  string
	round *round
	phase phase
	since time.Time
	// why says what it lacks while it is on its way, and what it goes for afterwards.
	why string
	// offering is set for a new node. So are launch, while the catalog has that offering, and template, if it ever had.
	offering binpack.OfferingKey
	launch   *binpack.NodeSpec
	template *corev1.Node
	// frees is its offering, if pods are waiting for the quota that it fills.
	frees *binpack.OfferingKey
	// held is set while it has HoldTaint.
	held bool
	// resumed is set for an instance that this loop did not launch, and listed is when State last listed it.
	resumed bool
	listed  time.Time
	// bound counts the pods steered to it, and awaited those that the log has last said it waits for.
	bound, awaited int
	calls          backoff
}

func (t *target) isComing() bool { return t != nil && t.phase < filling }

func (t *target) end(why string) { t.phase, t.why, t.calls = ending, why, backoff{} }

func (ts roster) add(at *clock, r *round, name string) *target {
	t := &target{name: name, round: r, phase: filling, since: at.now}
	ts[name] = t
	return t
}

// expect marks the node as booting. One that the catalog no longer has is still waited for, but only counts once it registers.
func (t *target) expect(packer *binpack.Packer, spec binpack.NodeSpec) {
	t.phase, t.offering, t.launch = booting, spec.OfferingKey, nil
	if template, err := packer.Template(t.name, spec); err == nil {
		t.launch, t.template = &spec, template
	}
}

func (ts roster) sorted() []*target {
	return slices.SortedFunc(maps.Values(ts), func(a, b *target) int { return strings.Compare(a.name, b.name) })
}

func (ts roster) latest() *target {
	var latest *target
	for _, t := range ts {
		if latest == nil || t.round.id > latest.round.id {
			latest = t
		}
	}
	return latest
}

// pick returns the part that has this name.
func (ts roster) pick(name string) roster { return lo.PickByKeys(ts, []string{name}) }

// coming names the nodes that are on their way.
func (ts roster) coming() []string {
	return lo.FilterMap(ts.sorted(), func(t *target, _ int) (string, bool) { return t.name, t.isComing() })
}

// launched names those of them that have an instance.
func (ts roster) launched() []string {
	return slices.DeleteFunc(ts.coming(), func(name string) bool { return ts[name].phase == ordered })
}

// reread keeps the launches true to a new catalog and pools.
func (ts roster) reread(packer *binpack.Packer) {
	for _, t := range ts {
		if t.launch == nil {
			continue
		}
		if template, err := packer.Template(t.name, *t.launch); err == nil {
			t.template = template
		} else {
			t.launch = nil
		}
	}
}
