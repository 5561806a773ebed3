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

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
)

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
	claim := c.seen.claimOf[node]
	if claim == nil || c.managing(poolOf(claim.Labels)) == nil {
		return fmt.Errorf("node %s is not in a pool that has opted in", node)
	}
	c.share.moving(pod, time.Now())
	if err := hook(ctx, pod); err != nil {
		return err
	}
	count.WithLabelValues().Inc()
	if reason, leaving := c.leaving[node]; leaving {
		c.events.Eventf(pod, corev1.EventTypeNormal, event, "nodepack is removing NodeClaim %s: %s", claim.Name, reason)
	} else {
		c.events.Eventf(pod, corev1.EventTypeNormal, event, "nodepack is parting replicas, or making room for a DaemonSet, on NodeClaim %s", claim.Name)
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
		switch object := c.cache.nodes.get(node); {
		case object == nil:
		case report.Err != nil:
			c.events.Eventf(object, corev1.EventTypeWarning, "StepAbandoned", "The node stays for now: %v", report.Err)
		case !report.Ended:
			c.events.Eventf(object, corev1.EventTypeNormal, "Removing", "nodepack is removing this node: %s", report.Step.Reason)
		}
	}
	switch {
	case report.Err != nil:
		c.metrics.steps.WithLabelValues(string(report.Step.Reason), "abandoned").Inc()
	case report.Ended:
		c.metrics.steps.WithLabelValues(string(report.Step.Reason), "finished").Inc()
	}
}

// disruptionOf lists the drifted and expiring nodes, those that have waited longest first. As under Karpenter, an emptyDir keeps no pod.
func disruptionOf(budgets []*policyv1.PodDisruptionBudget, m machines, now time.Time) binpack.Disruption {
	rules, since := binpack.Disruption{Budgets: budgets, Now: now, EvictEmptyDir: true}, map[string]time.Time{}
	for _, claim := range m.claims {
		if at, outdated := outdatedSince(claim, now); outdated && claim.DeletionTimestamp == nil && m.nodeOf[claim.Name] != nil {
			node := m.nodeName(claim.Name)
			rules.Outdated, since[node] = append(rules.Outdated, node), at
		}
	}
	slices.SortFunc(rules.Outdated, func(a, b string) int { return cmp.Or(since[a].Compare(since[b]), cmp.Compare(a, b)) })
	return rules
}
