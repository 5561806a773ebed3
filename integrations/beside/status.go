package beside

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	model "github.com/nodepack/nodepack/internal/model/cluster"
)

const (
	// remindEvery is how often an event is given again, well within the hour for which the API server keeps it.
	remindEvery = 10 * time.Minute
	// deadlineAnnotation on a drifted claim says when its terminationGracePeriod is over.
	deadlineAnnotation = "nodepack/deadline"
	// replacementWithin comes before that period, since Karpenter starts it only when the replacement is ready.
	replacementWithin = 5 * time.Minute
)

// A herald gives the loop's status as metrics, and as events on nodes and pools.
type herald struct {
	*controller
	told map[notice]time.Time
}

type notice struct{ node, pool, reason, message string }

func (h *herald) tell(waits []provision.Wait, pools *supply, now time.Time) {
	h.metrics.waiting.Reset()
	h.metrics.longestWait.Reset()
	var notices []notice
	for pool, reason := range pools.refused {
		notices = append(notices, notice{pool: pool, reason: "OptInRefused", message: "The pool stays with Karpenter: " + reason})
	}
	for cause, alike := range lo.GroupBy(waits, func(w provision.Wait) provision.WaitCause { return w.Cause }) {
		oldest := lo.EarliestBy(alike, func(w provision.Wait) time.Time { return w.Since })
		h.metrics.longestWait.WithLabelValues(string(cause)).Set(now.Sub(oldest.Since).Seconds())
	}
	for _, w := range waits {
		h.metrics.waiting.WithLabelValues(string(w.Cause), w.Pool, string(w.Kept)).Inc()
		reason, isKept := map[provision.WaitCause]string{provision.WaitEmpty: "KeptEmpty", provision.WaitBlocked: "DisruptionBlocked"}[w.Cause]
		if isKept && (w.Kept != "" || now.Sub(w.Since) > time.Minute) {
			notices = append(notices, notice{node: w.Node, reason: reason, message: w.Reason},
				notice{pool: w.Pool, reason: reason, message: fmt.Sprintf("Nodes are kept (%s); see their events", cmp.Or(w.Kept, "for now"))})
		}
	}
	maps.DeleteFunc(h.told, func(_ notice, at time.Time) bool { return now.Sub(at) > remindEvery })
	for _, n := range notices {
		if !h.told[n].IsZero() {
			continue
		}
		h.told[n] = now
		kind := lo.Ternary(n.reason == "KeptEmpty", corev1.EventTypeNormal, corev1.EventTypeWarning)
		if node := h.cache.nodes.get(n.node); node != nil {
			h.events.Event(node, kind, n.reason, n.message)
		} else if pool := h.cache.pools.get(n.pool); pool != nil {
			h.events.Event(pool, kind, n.reason, n.message)
		}
	}
}

// overdue returns the drifted claims that only their pods keep, and that have a terminationGracePeriod, as far as their pool's budgets allow.
// Karpenter would replace those in any case.
func overdue(waits []provision.Wait, m machines, pools map[string]*v1.NodePool) (claims []*v1.NodeClaim) {
	draining := sets.New(lo.FilterMap(waits, func(w provision.Wait, _ int) (string, bool) { return w.Node, w.Cause == provision.WaitDraining })...)
	nodes, down := map[string]int{}, map[string]int{}
	for _, node := range m.nodes {
		if claim := m.claimOf[node.Name]; claim != nil && isInitialized(node) {
			nodes[poolOf(claim.Labels)]++
			if draining.Has(node.Name) || model.IsDraining(node) || !model.NodeReady(node) || claim.Annotations[deadlineAnnotation] != "" {
				down[poolOf(claim.Labels)]++
			}
		}
	}
	for _, w := range waits {
		claim, pool := m.claimOf[w.Node], pools[w.Pool]
		if w.Cause != provision.WaitBlocked || w.Kept != binpack.KeptPod && w.Kept != binpack.KeptBudget || claim == nil || pool == nil {
			continue
		}
		isBounded := claim.Spec.TerminationGracePeriod != nil && holds(claim.Status.Conditions, v1.ConditionTypeDrifted)
		allowed := pool.MustGetAllowedDisruptions(clock.RealClock{}, nodes[w.Pool], v1.DisruptionReasonDrifted)
		if isBounded && claim.Annotations[deadlineAnnotation] == "" && down[w.Pool] < allowed {
			claims = append(claims, claim)
			down[w.Pool]++
		}
	}
	return claims
}

// boundDrifts gives the overdue claims a deadline, which outlasts the leader.
func (c *cluster) boundDrifts(ctx context.Context, waits []provision.Wait) {
	for _, claim := range overdue(waits, c.cache.machines(), c.supply.Load().managed) {
		if err := c.annotate(ctx, claim, deadlineAnnotation, time.Now().Add(replacementWithin+claim.Spec.TerminationGracePeriod.Duration)); err != nil {
			c.log.LogAttrs(ctx, slog.LevelError, "Could not give a drifted claim its deadline",
				slog.String("event", "deadlineFailed"), slog.String("node", claim.Name), slog.String("error", err.Error()))
		}
	}
}

func (c *cluster) annotate(ctx context.Context, claim *v1.NodeClaim, key string, at time.Time) error {
	annotated := claim.DeepCopy()
	metav1.SetMetaDataAnnotation(&annotated.ObjectMeta, key, at.UTC().Format(time.RFC3339))
	return client.IgnoreNotFound(c.live.Patch(ctx, annotated, client.MergeFrom(claim)))
}

func deadlineOf(claim *v1.NodeClaim) (deadline time.Time, has bool) {
	deadline, err := time.Parse(time.RFC3339, claim.Annotations[deadlineAnnotation])
	return deadline, err == nil && holds(claim.Status.Conditions, v1.ConditionTypeDrifted)
}

func (c *cluster) deadlines(context.Context) (map[string]time.Time, error) {
	deadlines := map[string]time.Time{}
	for _, claim := range c.cache.claims.all() {
		if deadline, has := deadlineOf(claim); has && claim.DeletionTimestamp == nil && c.managing(poolOf(claim.Labels)) != nil {
			deadlines[claim.Name] = deadline
		}
	}
	return deadlines, nil
}
