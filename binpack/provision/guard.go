package provision

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
)

// refusalLasts keeps the loop from buying a node, again and again, for a pod that it then cannot move.
const refusalLasts = 6 * time.Hour

// A guard says which nodes must be left alone: the caller's choice, and the loop's own.
type guard struct {
	*ledger
	// latest is what the caller last said.
	latest binpack.Disruption
	// rests keep the nodes of a failed step out of the next ones, so that they do not starve other work.
	rests map[string]*backoff
	// unrestartable has, by pod, the node of each only replica that Restart has refused, and when that was.
	unrestartable map[podID]refusal
}

type refusal struct {
	node string
	at   time.Time
}

func (g *guard) read(ctx context.Context) (binpack.Disruption, error) {
	var rules binpack.Disruption
	if g.loop.Disruption != nil {
		var err error
		if rules, err = g.loop.Disruption(ctx); err != nil {
			return rules, fmt.Errorf("reading what may be disrupted: %w", err)
		}
	}
	rules.NoRestarts = rules.NoRestarts || g.loop.Restart == nil
	g.latest = rules
	return rules, nil
}

// protects reports whether the caller wants a node kept, or cannot say.
func (g *guard) protects(ctx context.Context, node string) bool {
	rules, err := g.read(ctx)
	return err != nil || slices.Contains(rules.Protected, node)
}

// forSaving returns the rules for one step that only saves money.
func (g *guard) forSaving(ctx context.Context, v *view, at *clock) (binpack.Disruption, error) {
	rules, err := g.read(ctx)
	if err != nil {
		return rules, err
	}
	kept := g.kept(v, at)
	for name := range g.machines(v) {
		if g.isPaidFor(v, at, name) {
			kept.Insert(name)
		}
	}
	maps.DeleteFunc(g.unrestartable, func(_ podID, r refusal) bool { return at.since(r.at) > refusalLasts })
	for _, r := range g.unrestartable {
		kept.Insert(r.node)
	}
	rules.MustGo, rules.Outdated, rules.Protected = nil, nil, sets.List(kept)
	rules.MaxSteps, rules.Now = 1, at.now
	return rules, nil
}

// untouchable names the machines that no step may remove, even if they must go.
func (g *guard) untouchable(v *view, at *clock) sets.Set[string] {
	maps.DeleteFunc(g.rests, func(name string, _ *backoff) bool { return v.nodes[name] == nil })
	names := sets.New(g.latest.Protected...)
	for name := range g.machines(v) {
		if rest := g.rests[name]; v.nodes[name] == nil || v.leaving[name] || g.isEnding(name) || rest != nil && !at.reached(rest.until) {
			names.Insert(name)
		}
		// State still shows the hold that was just lifted, and so not the pods that the scheduler has put there since.
		if g.unseen.released[name] {
			names.Insert(name)
		}
	}
	return names
}

// kept names the machines that stay unless they must go.
func (g *guard) kept(v *view, at *clock) sets.Set[string] {
	return g.untouchable(v, at).Union(sets.KeySet(g.targets))
}

// isPaidFor reports whether removing a node now would save nothing, as its billing period has long to run.
func (g *guard) isPaidFor(v *view, at *clock, node string) bool {
	period, launched := g.loop.BillingPeriod, v.launched(node)
	if period == 0 || launched.IsZero() {
		return false
	}
	// The end of the period must hold a search or two, and a drain.
	lastPart := max(min(g.timeout, period/4), 2*g.consolidateEvery)
	return !at.reached(at.now.Add(period - lastPart - at.since(launched)%period))
}

// rest returns how long the nodes are left alone. That doubles each time, and is longer after a step that ran out of time.
func (g *guard) rest(at *clock, nodes iter.Seq[string], timedOut bool) time.Duration {
	first, last := 2*g.consolidateEvery, g.timeout
	if timedOut {
		first, last = max(first, g.timeout), 6*g.timeout
	}
	shortest := max(first, last)
	for name := range nodes {
		if g.rests[name] == nil {
			g.rests[name] = &backoff{}
		}
		g.rests[name].lengthenWithin(at, first, last)
		shortest = min(shortest, g.rests[name].delay)
	}
	return shortest
}
