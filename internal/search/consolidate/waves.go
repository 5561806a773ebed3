package consolidate

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// wavesInOrder starts a new wave at each move that a budget has no room for.
func (t *trial) wavesInOrder(moves []Move) {
	wave, down := 0, cluster.Tally{}
	for i := range moves {
		if budget := t.pods[moves[i].Pod].budget; !down.Take(budget) && i > 0 {
			wave++
			clear(down)
			down.Take(budget)
		}
		moves[i].Wave = wave
	}
}

// wavesByBudget lets each budget's pods take their turns side by side with the others', which needs the fewest waves.
// Pods that change zones go first: they level a spread, which then lets the rest come back to the zone that they left.
func (t *trial) wavesByBudget(moves []Move, zones map[string]string) {
	taken := map[*cluster.Budget]int{}
	for _, crosses := range []bool{true, false} {
		for i, m := range moves {
			if (zones[m.From] != zones[m.To]) != crosses {
				continue
			}
			moves[i].Wave = 0
			if budget := t.pods[m.Pod].budget; budget != nil {
				moves[i].Wave = taken[budget] / max(1, budget.Allowed)
				taken[budget]++
			}
		}
	}
}

func lastWave(moves []Move) int {
	return lo.Max(lo.Map(moves, func(m Move, _ int) int { return m.Wave }))
}

// checkWaves makes sure that each wave can bind while the pods of later waves are still where they were.
// Otherwise it would wait for them, and they for the budget.
func (c *state) checkWaves(ctx context.Context, t *trial) error {
	moves := c.stepOf(t).Moves
	if lastWave(moves) == 0 {
		return nil
	}
	req, err := c.requestWithNew(t, true)
	if err != nil {
		return err
	}
	req.Pods = slices.Clip(slices.DeleteFunc(req.Pods, cluster.Pending))

	t.wavesByBudget(moves, c.zonesWith(t.step))
	if blocked, err := c.blockedMove(ctx, t, req, lastWave(moves)+1); blocked == nil {
		return err
	}
	t.wavesInOrder(moves)
	// The plan itself vouches for the last wave of its own order.
	blocked, err := c.blockedMove(ctx, t, req, lastWave(moves))
	if blocked != nil {
		t.block(blocked.host, objectionf(keptBudget, "pod %s can only move together with more pods than their budgets allow", blocked.key))
	}
	return err
}

// blockedMove returns a pod of the first waves that could not bind at its turn, or nil. staying is the cluster without the moved pods.
func (c *state) blockedMove(ctx context.Context, t *trial, staying cluster.Snapshot, waves int) (*tenant, error) {
	moves := t.step.Moves
	if !slices.ContainsFunc(moves, func(m Move) bool { return seesOtherPods(t.pods[m.Pod].next) }) {
		return nil, nil
	}
	for wave := range waves {
		req := staying
		var due []Move
		for _, move := range moves {
			switch pod := t.pods[move.Pod]; {
			case move.Wave < wave:
				req.Pods = append(req.Pods, cluster.On(pod.next, move.To))
			case move.Wave > wave:
				req.Pods = append(req.Pods, pod.pod)
			default:
				due = append(due, move)
			}
		}
		if blocked, _, err := c.tryMoves(ctx, t, req, due); blocked != nil || err != nil {
			return blocked, err
		}
	}
	return nil, nil
}

// tryMoves adds the moves' pods to a cluster, and returns the first that cannot go where it is meant to, or nil.
func (c *state) tryMoves(ctx context.Context, t *trial, req cluster.Snapshot, moves []Move) (*tenant, *model.Plan, error) {
	req.Pinned = make(map[string]string, len(moves))
	for _, move := range moves {
		req.Pods, req.Pinned[move.Pod] = append(req.Pods, t.pods[move.Pod].next), move.To
	}
	misplaced, plan, err := c.Engine.Check(ctx, req)
	return t.pods[misplaced], plan, err
}

// checkAfterwards makes sure that the moved pods' rules still hold once the old nodes have gone.
// The trial counted the DaemonSets' pods on those, as the scheduler will.
func (c *state) checkAfterwards(ctx context.Context, t *trial) error {
	namespaces := lo.Map(c.rest.DaemonSets, func(d *appsv1.DaemonSet, _ int) string { return cluster.Namespace(d) })
	if !lo.SomeBy(t.plan.Order, func(key string) bool {
		pod := t.pods[key].next
		return cluster.SeesOtherPods(pod) && slices.Contains(namespaces, cluster.Namespace(pod))
	}) {
		return nil
	}
	req, err := c.requestWithNew(t, false)
	if err != nil {
		return err
	}
	req.Pods = slices.DeleteFunc(req.Pods, cluster.Pending)
	blocked, plan, err := c.tryMoves(ctx, t, req, t.step.Moves)
	if err != nil {
		return err
	}
	for _, r := range plan.Relaxed {
		if r.Spread && !slices.Contains(t.plan.Relaxed, r) {
			blocked = cmp.Or(blocked, t.pods[r.Pod])
		}
	}
	if blocked != nil {
		t.block(blocked.host, objectionf(keptNoRoom, "the rules of pod %s would no longer hold once this node's DaemonSet pods are gone", blocked.key))
	}
	return nil
}

func seesOtherPods(pod *corev1.Pod) bool {
	return len(pod.Spec.ResourceClaims) > 0 || cluster.SeesOtherPods(pod)
}
