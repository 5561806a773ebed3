package provision

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/policy"
)

const (
	// A pod of tier n has the deletion cost costBase-n. The odd base tells these costs from those that users set.
	costBase = -7300
	// cacheLag is how long State may take to show a mark before the loop sets it again.
	cacheLag = time.Minute
)

// A marker tells the cluster which nodes the loop wants gone, so that they empty without evictions.
// Its marks are only advice: if the loop dies, every pod still finds a node.
type marker struct {
	*ledger
	usage *usage
	guard *guard

	// marked is the appraisal that the marks are true to.
	marked time.Time
	taints unseenMarks[nodeTaint, bool]
	costs  unseenMarks[podID, int]
	calls  backoff
}

type nodeTaint struct{ node, key string }

// unseenMarks holds the values that were set lately, which count over what State shows.
type unseenMarks[K, V comparable] map[K]unseenMark[V]

type unseenMark[V comparable] struct {
	value V
	set   time.Time
}

func (marks unseenMarks[K, V]) current(key K, shown V) V {
	if mark, found := marks[key]; found {
		return mark.value
	}
	return shown
}

func (marks unseenMarks[K, V]) expire(at *clock) {
	maps.DeleteFunc(marks, func(_ K, mark unseenMark[V]) bool { return at.since(mark.set) > cacheLag })
}

func (m *marker) advance(ctx context.Context, v *view, at *clock) {
	if m.loop.Evict == nil || m.marked.Equal(m.usage.appraised) || !at.reached(m.calls.until) {
		return
	}
	m.taints.expire(at)
	m.costs.expire(at)
	planned := m.places.byNode()
	ranks := m.usage.Ranks(func(node string) bool {
		// A new node only looks like a poor buy, and a mark would drive its pods to where the plan has no room for them.
		awaitsPods := len(planned[node]) > 0 && !m.usage.Nodes[node].WasUsed
		return awaitsPods || !m.usage.mayGo(node) || slices.Contains(m.guard.latest.Protected, node)
	})
	for _, call := range slices.Concat(m.taintCalls(v, at, ranks), m.costCalls(at, ranks)) {
		if ctx.Err() != nil || at.isPassOver() {
			return
		}
		if err := at.call(ctx, call); err != nil {
			if ctx.Err() == nil {
				m.fail(ctx, at, m.openRound(at), &m.calls, err)
			}
			return
		}
	}
	m.marked, m.calls = m.usage.appraised, backoff{}
}

type markCall func(context.Context) error

func (m *marker) taintCalls(v *view, at *clock, ranks map[string]policy.Rank) []markCall {
	var calls []markCall
	for _, node := range v.state.Nodes {
		if v.nodes[node.Name] == nil || v.leaving[node.Name] {
			continue
		}
		// The scheduler counts taints, so a node gets one for each level.
		for level := 1; level <= policy.Levels; level++ {
			taint := corev1.Taint{Key: cluster.AvoidPrefix + strconv.Itoa(level), Effect: corev1.TaintEffectPreferNoSchedule}
			key, on := nodeTaint{node.Name, taint.Key}, level <= ranks[node.Name].Level
			if on == m.taints.current(key, slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })) {
				continue
			}
			calls = append(calls, func(ctx context.Context) error {
				if err := m.loop.Taint(ctx, node.Name, taint, on); err != nil && !apierrors.IsNotFound(err) {
					return fmt.Errorf("changing the taints of node %s: %w", node.Name, err)
				}
				m.taints[key] = unseenMark[bool]{on, at.now}
				return nil
			})
		}
	}
	return calls
}

func (m *marker) costCalls(at *clock, ranks map[string]policy.Rank) []markCall {
	if m.loop.SetDeletionCost == nil {
		return nil
	}
	var calls []markCall
	for _, turns := range m.usage.Turns(ranks) {
		if slices.ContainsFunc(turns, func(t policy.Turn) bool { _, ours := tierOf(t.Pod); return !ours }) {
			continue // its owner says which pods go first
		}
		if policy.InOrder(turns, func(pod *corev1.Pod) int { shown, _ := tierOf(pod); return m.costs.current(idOf(pod), shown) }) {
			continue
		}
		for _, turn := range turns {
			if shown, _ := tierOf(turn.Pod); turn.Tier == m.costs.current(idOf(turn.Pod), shown) {
				continue
			}
			calls = append(calls, func(ctx context.Context) error {
				if err := m.loop.SetDeletionCost(ctx, turn.Pod, costOf(turn.Tier)); err != nil && !apierrors.IsNotFound(err) {
					return fmt.Errorf("setting the deletion cost of pod %s: %w", cluster.Key(turn.Pod), err)
				}
				m.costs[idOf(turn.Pod)] = unseenMark[int]{turn.Tier, at.now}
				return nil
			})
		}
	}
	return calls
}

func costOf(tier int) int32 {
	if tier == 0 {
		return 0
	}
	return int32(costBase - tier)
}

// tierOf reads a pod's deletion cost, and reports whether that is the loop's to change.
func tierOf(pod *corev1.Pod) (tier int, ours bool) {
	text, set := pod.Annotations[corev1.PodDeletionCost]
	if !set || text == "0" {
		return 0, true
	}
	cost, err := strconv.Atoi(text)
	tier = costBase - cost
	return tier, err == nil && 0 < tier && tier < policy.Tiers
}
