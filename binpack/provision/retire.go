package provision

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// A retirer plans the steps that the caller asks for, whatever they cost: those for nodes that must go or are outdated.
type retirer struct {
	*ledger
	planner *planner
	guard   *guard
	// due is when to ask the caller again, and considered holds the nodes that had to go the last time.
	due        time.Time
	considered sets.Set[string]
	// inVain holds the last search of each kind that found nothing.
	inVain map[binpack.StepReason]search
	// kept says why the last search left each node.
	kept map[string]binpack.KeptNode
}

// going names the nodes that the caller wants replaced, which are a poor place for any pod.
func (r *retirer) going() map[string]bool {
	going := map[string]bool{}
	for _, name := range slices.Concat(r.guard.latest.MustGo, r.guard.latest.Outdated) {
		going[name] = true
	}
	for _, name := range r.guard.latest.Protected {
		delete(going, name)
	}
	return going
}

// takesOver reports whether the loop is to drain a node that others have only marked for that.
func (r *retirer) takesOver(node *corev1.Node) bool {
	return node.DeletionTimestamp == nil && slices.Contains(r.guard.latest.MustGo, node.Name)
}

// poll reports whether it was time to ask the caller, and that has worked.
func (r *retirer) poll(ctx context.Context, v *view, at *clock) bool {
	if !at.reached(r.due) {
		return false
	}
	r.due = at.now.Add(min(r.consolidateEvery, longestPoll))
	at.wakeBy(r.due)
	if _, err := r.guard.read(ctx); err != nil {
		r.failed(ctx, at, err)
		return false
	}
	v.going = r.going()
	for _, node := range r.evacuees {
		if r.takesOver(v.nodes[node]) { // its pods must be seen where they are
			v.outdated, r.due = true, at.now
			at.wakeBy(at.now)
			return false
		}
	}
	return true
}

func (r *retirer) failed(ctx context.Context, at *clock, err error) {
	if ctx.Err() == nil {
		r.log.stepFailed(ctx, r.openRound(at), err, r.due.Sub(at.now))
	}
}

// mustGo returns the nodes that must go and that a step could take, and those of them that are newly named.
func (r *retirer) mustGo(v *view, at *clock) (all, fresh []string) {
	if len(r.guard.latest.MustGo) == 0 {
		return nil, nil
	}
	untouchable := r.guard.untouchable(v, at)
	for _, name := range r.guard.latest.MustGo {
		if v.nodes[name] == nil || untouchable.Has(name) {
			continue
		}
		if all = append(all, name); !r.considered.Has(name) {
			fresh = append(fresh, name)
		}
	}
	return all, fresh
}

// outdated returns the outdated nodes that a step could take now, in the caller's order.
func (r *retirer) outdated(v *view, at *clock) []string {
	if len(r.guard.latest.Outdated) == 0 {
		return nil
	}
	// A node that boots for no pod is left from a step that was cut short. Once it is up, the next step can use it.
	planned := r.places.byNode()
	if slices.ContainsFunc(r.targets.coming(), func(name string) bool { return len(planned[name]) == 0 }) {
		return nil
	}
	kept := r.guard.kept(v, at)
	return slices.DeleteFunc(slices.Clone(r.guard.latest.Outdated), func(name string) bool { return v.nodes[name] == nil || kept.Has(name) })
}

// plan returns a step for the first of the nodes, or nil. Others are not in the search, so it is quick.
func (r *retirer) plan(ctx context.Context, v *view, at *clock, nodes []string, reason binpack.StepReason) *step {
	if len(nodes) == 0 {
		return nil
	}
	rules := r.guard.latest
	rules.MaxSteps, rules.Now, rules.Protected = 1, time.Time{}, r.machines(v).Delete(nodes...).UnsortedList()
	if rules.MustGo, rules.Outdated = nodes, nil; reason == binpack.StepOutdated {
		rules.MustGo, rules.Outdated = nil, nodes
		rules.MaxNodesPerStep, _ = r.guard.width(at)
	}
	req := r.planner.toSearch(v, at, avoidZones)
	input := r.digestOf(req, rules)
	if last := r.inVain[reason]; last.input == input && at.since(last.at) < r.timeout/2 { // annotations and schedules run out
		return nil
	}
	rules.Now = at.now
	result, err := r.planner.silent.Consolidate(ctx, req, rules)
	// What is suspect is still better than a node that stays for want of room.
	if err == nil && len(result.Steps) == 0 && len(withoutRoom(nodes, result.Kept)) > 0 && r.supply.hasSuspects(at) {
		result, err = r.planner.silent.Consolidate(ctx, r.planner.toSearch(v, at, avoidNothing), rules)
	}
	if err == nil {
		kept := lo.PickByKeys(lo.KeyBy(result.Kept, func(k binpack.KeptNode) string { return k.Node }), nodes)
		r.kept = lo.Assign(lo.PickByKeys(r.kept, lo.Keys(v.going)), kept)
	}
	var planned *step
	switch at.catchUp(); {
	case err != nil:
	case len(result.Steps) > 0 && result.Steps[0].Reason == reason:
		return newStep(result.Steps[0])
	case r.loop.RemoveFirst && len(r.rounds) > 0: // what is under way may free room, or take it
		return nil
	case r.loop.RemoveFirst:
		planned, err = r.planRemoval(ctx, v, at, withoutRoom(nodes, result.Kept), reason)
	}
	if err != nil {
		r.failed(ctx, at, err)
	} else if planned == nil {
		r.inVain[reason] = search{input, at.now}
	}
	return planned
}

func withoutRoom(nodes []string, kept []binpack.KeptNode) []string {
	noRoom := map[string]bool{}
	for _, k := range kept {
		noRoom[k.Node] = k.Cause == binpack.KeptNoRoom
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(name string) bool { return !noRoom[name] })
}

// planRemoval returns a step for the first node that is itself in the way of its replacement, or nil.
func (r *retirer) planRemoval(ctx context.Context, v *view, at *clock, nodes []string, reason binpack.StepReason) (*step, error) {
	budgets, err := cluster.NewBudgets(r.guard.latest.Budgets, v.state.Pods)
	if err != nil {
		return nil, err
	}
	workloads := v.workloads()
	for _, name := range nodes[:min(len(nodes), removalsTried)] {
		pods := slices.DeleteFunc(workloads[name], func(pod *corev1.Pod) bool { return !cluster.NeedsPlace(pod) })
		if !mayAllBeDown(budgets, pods) {
			continue
		}
		if possible, err := r.isReplaceableOnceGone(ctx, v, at, name, pods); err != nil {
			return nil, err
		} else if possible {
			s := newStep(unplannedStep(reason, []string{name}, pods))
			s.removeFirst = true
			return s, nil
		}
	}
	return nil, nil
}

// mayAllBeDown is what removing first needs: no pod comes back, to free a budget, before the last has gone.
func mayAllBeDown(budgets *cluster.Budgets, pods []*corev1.Pod) bool {
	down := cluster.Tally{}
	return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		budget, objection := budgets.Charged(pod)
		return objection != "" || !down.Take(budget)
	})
}

// isReplaceableOnceGone is false too if pods that are pending now would get some of what the node frees.
// They may be those of the last node that went first, in which case the cloud does not give back what it is given.
func (r *retirer) isReplaceableOnceGone(ctx context.Context, v *view, at *clock, node string, pods []*corev1.Pod) (bool, error) {
	req := r.planner.request(v, at)
	after := cluster.Snapshot{Nodes: req.Nodes, Pods: req.Pods}.After(cluster.Change{Remove: []string{node}})
	req.Nodes, req.Pods = after.Nodes, after.Pods
	freed := slices.DeleteFunc(r.supply.unavailable(at, avoidZones), covering(v.offering(node)))
	req.Unavailable = slices.Concat(v.state.Unavailable, freed)
	plan, err := r.planner.silent.Pack(ctx, req)
	if at.catchUp(); err != nil {
		return false, err
	}
	placed := sets.New(plan.Order...)
	for name, p := range r.places {
		if p.node == "" && placed.Has(name) {
			return false, nil
		}
	}
	return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !placed.Has(cluster.Key(pod)) }), nil
}

// unplannedStep takes pods off nodes with no destination in mind. They are then bought for like any pending pods.
func unplannedStep(reason binpack.StepReason, nodes []string, pods []*corev1.Pod) binpack.Step {
	planned := binpack.Step{Reason: reason, Remove: nodes}
	for _, pod := range pods {
		planned.Moves = append(planned.Moves, binpack.Move{Pod: cluster.Key(pod), From: pod.Spec.NodeName})
	}
	slices.SortFunc(planned.Moves, func(a, b binpack.Move) int { return cmp.Compare(a.Pod, b.Pod) })
	return planned
}
