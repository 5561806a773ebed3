package provision

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
)

// A roster holds the targets by name.
type roster map[string]*target

// A target is a node that a round has work with: it is on its way, held while pods are bound to it, or ending.
type target struct {
	name  string
	round *round
	since time.Time
	// offering is set for a new node. So are launch, while the catalog has that offering, and template, if it ever had.
	offering binpack.OfferingKey
	launch   *binpack.NodeSpec
	template *corev1.Node
	// booting is set until a new node is ready.
	booting bool
	held    bool
	ending  bool
	// shunned is set while a step keeps the node held, so that a replica does not join all its others there.
	shunned bool
	// resumed is set for an instance that this loop did not launch, and listed is when State last listed it.
	resumed bool
	listed  time.Time
	// givesBack is set if ending it frees a quota that pods are waiting for.
	givesBack bool
	// bound counts the pods steered to it, and awaitingPods is set once the log has said that it waits for more.
	bound        int
	awaitingPods bool
	calls        backoff
}

func (ts roster) add(at *clock, r *round, name string) *target {
	t := &target{name: name, round: r, since: at.now}
	ts[name] = t
	return t
}

// expect marks the node as new. One that the catalog no longer has is still waited for, but only counts once it registers.
func (t *target) expect(packer *binpack.Packer, spec binpack.NodeSpec) {
	t.booting, t.offering = true, spec.OfferingKey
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

func (ts roster) booting() []string {
	var names []string
	for _, t := range ts.sorted() {
		if t.booting {
			names = append(names, t.name)
		}
	}
	return names
}

func (ts roster) isBooting(name string) bool { return ts[name] != nil && ts[name].booting }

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
