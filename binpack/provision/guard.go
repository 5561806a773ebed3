package provision

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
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
	rules.Protected, rules.MustGo, rules.Outdated = g.names.nodes(rules.Protected), g.names.nodes(rules.MustGo), g.names.nodes(rules.Outdated)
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
	return g.untouchable(v, at).Union(sets.KeySet(g.targets)).Union(g.engaged(v, at))
}

// engaged names the nodes that steps under way are filling, and those with a pod that shares a service or a budget with one that is moving.
func (g *guard) engaged(v *view, at *clock) sets.Set[string] {
	names, services := sets.KeySet(v.destinations), sets.New[cluster.Workload]()
	var moving []*corev1.Pod
	for _, s := range g.steps {
		for _, m := range s.moves {
			if !m.settled && (m.evicted || s.isPressing(at, g.timeout)) {
				moving = append(moving, m.pod)
				services.Insert(m.service)
			}
		}
	}
	if len(moving) == 0 {
		return names
	}
	var covers []func(*corev1.Pod) bool
	for _, budget := range lo.Compact(g.latest.Budgets) {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		matches := func(pod *corev1.Pod) bool {
			return cluster.Namespace(pod) == cluster.Namespace(budget) && selector.Matches(labels.Set(pod.Labels))
		}
		if err == nil && slices.ContainsFunc(moving, matches) { // a search reports an error
			covers = append(covers, matches)
		}
	}
	for _, pod := range v.bound {
		if services.Has(cluster.ServiceOf(pod)) || lo.SomeBy(covers, func(matches func(*corev1.Pod) bool) bool { return matches(pod) }) {
			names.Insert(pod.Spec.NodeName)
		}
	}
	return names
}

// width returns the rules' MaxNodesPerStep less the nodes that steps are emptying, and whether that leaves any.
func (g *guard) width(at *clock) (nodes int, left bool) {
	if g.latest.MaxNodesPerStep == 0 {
		return 0, true
	}
	nodes = g.latest.MaxNodesPerStep - lo.SumBy(g.steps, func(s *step) int { return lo.Ternary(s.isPressing(at, g.timeout), len(s.leaving), 0) })
	return nodes, nodes > 0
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
