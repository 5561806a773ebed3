package beside

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
)

func (c *cluster) taint(ctx context.Context, node string, taint corev1.Taint, on bool) error {
	return c.hooks.Taint(ctx, c.names.nodeName(node), taint, on)
}

func (c *cluster) bind(ctx context.Context, pod *corev1.Pod, node string) error {
	return c.hooks.Bind(ctx, pod, c.names.nodeName(node))
}

func (c *cluster) evict(ctx context.Context, pod *corev1.Pod) error {
	return c.move(ctx, pod, c.hooks.Evict, c.metrics.evictions, "Evicted")
}

func (c *cluster) restart(ctx context.Context, pod *corev1.Pod) error {
	return c.move(ctx, pod, c.hooks.Restart, c.metrics.restarts, "Restarted")
}

func (c *cluster) move(
	ctx context.Context, pod *corev1.Pod, hook func(context.Context, *corev1.Pod) error, count *prometheus.CounterVec, event string,
) error {
	node := pod.Spec.NodeName
	if claim := c.cache.claims.get(node); claim == nil || c.managing(poolOf(claim.Labels)) == nil {
		return fmt.Errorf("node %s is not in a pool that has opted in", node)
	}
	c.share.moving(pod, time.Now())
	if err := hook(ctx, pod); err != nil {
		return err
	}
	count.WithLabelValues().Inc()
	if reason, leaving := c.leaving[node]; leaving {
		c.events.Eventf(pod, corev1.EventTypeNormal, event, "nodepack is removing NodeClaim %s: %s", node, reason)
	} else {
		c.events.Eventf(pod, corev1.EventTypeNormal, event, "nodepack is parting replicas that all run on NodeClaim %s", node)
	}
	return nil
}

func (c *cluster) onPlan(_ context.Context, plan *binpack.Plan) {
	for _, left := range plan.Unschedulable {
		if pod := c.cache.pods.get(left.Pod); pod != nil {
			c.events.Event(pod, corev1.EventTypeWarning, "NotPlaced", left.Reason)
		}
	}
}

func (c *cluster) onStep(_ context.Context, report provision.StepReport) {
	for _, node := range report.Step.Remove {
		if c.leaving[node] = report.Step.Reason; report.Ended {
			delete(c.leaving, node)
		}
	}
	switch {
	case report.Err != nil:
		c.metrics.steps.WithLabelValues(string(report.Step.Reason), "abandoned").Inc()
	case report.Ended:
		c.metrics.steps.WithLabelValues(string(report.Step.Reason), "finished").Inc()
	}
}

// disruptionOf lists the drifted and expiring claims, those that have waited longest first.
func disruptionOf(budgets []*policyv1.PodDisruptionBudget, claims []*v1.NodeClaim, now time.Time) binpack.Disruption {
	rules, since := binpack.Disruption{Budgets: budgets, Now: now}, map[string]time.Time{}
	for _, claim := range claims {
		if at, outdated := outdatedSince(claim, now); outdated && claim.DeletionTimestamp == nil {
			rules.Outdated, since[claim.Name] = append(rules.Outdated, claim.Name), at
		}
	}
	slices.SortFunc(rules.Outdated, func(a, b string) int { return cmp.Or(since[a].Compare(since[b]), cmp.Compare(a, b)) })
	return rules
}
