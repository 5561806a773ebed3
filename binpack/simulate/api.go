package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

// This file has the calls that an autoscaler makes to the API server.

var podResource = corev1.Resource("pods")

// find begins a call about a pod. A later pod of the same name is another.
func (c *Cluster) find(ctx context.Context, object *corev1.Pod) (*pod, error) {
	if err := c.flake(ctx); err != nil {
		return nil, err
	}
	p := c.byName.pods[cluster.Key(object)]
	if p == nil || p.UID != object.UID {
		return nil, apierrors.NewNotFound(podResource, object.Name)
	}
	return p, nil
}

// Bind is the Binding API. It passes over the taints that the autoscaler itself has set.
// A binding that kube-scheduler's other filters would refuse is a fault, and fails.
func (c *Cluster) Bind(ctx context.Context, object *corev1.Pod, node string) error {
	defer c.lock()()
	p, err := c.find(ctx, object)
	switch m := c.byName.machines[node]; {
	case err != nil:
		return err
	case p.Spec.NodeName != "":
		return apierrors.NewConflict(podResource, p.Name, errors.New("it is bound already"))
	case m == nil || m.node == nil || m.silent:
		return fmt.Errorf("node %q is gone", node)
	default:
		if err := c.refusal(p.Pod, m, m.taints); err != nil && !c.isRace(p, err) {
			c.fault("a binding broke a rule: %v", err)
			return err
		}
		c.bind(p, m)
		return nil
	}
}

// Evict is the Eviction API. A budget's refusal has the status 429.
// Evicting a pod against its annotation is a fault, unless its node has a notice or has failed.
func (c *Cluster) Evict(ctx context.Context, object *corev1.Pod) error {
	defer c.lock()()
	p, err := c.find(ctx, object)
	if err != nil || !p.isLive() {
		return err
	}
	if w := p.workload; w != nil && w.MaxUnavailable != nil && p.machine != nil {
		// A pod that is not ready may go while the budget is met.
		if s := w.budget().Status; s.DisruptionsAllowed == 0 && (p.isReady() || s.CurrentHealthy < s.DesiredHealthy) {
			return apierrors.NewTooManyRequests("the pod's disruption budget allows no eviction", 10)
		}
	}
	if m := p.machine; m != nil && p.Annotations["karpenter.sh/do-not-disrupt"] == "true" && m.deadline.IsZero() && !m.silent && !m.condemned {
		c.fault("pod %s was evicted against its annotation", p.key)
	}
	c.count(func(_ *Report, i *Interval) { i.Evictions++ })
	c.retryJob(p)
	c.deletePod(p)
	return nil
}

// Restart rolls the pod's Deployment, unless a rollout is replacing the pod already. Each pod that it replaces counts as an eviction.
func (c *Cluster) Restart(ctx context.Context, object *corev1.Pod) error {
	defer c.lock()()
	p, err := c.find(ctx, object)
	if err != nil {
		return err
	}
	switch w := p.workload; {
	case w == nil || w.Job || w.StatefulSet:
		return fmt.Errorf("pod %s has no Deployment", p.key)
	case p.isLive() && p.revision == w.revision:
		c.count(func(_ *Report, i *Interval) { i.Evictions += w.replicas })
		c.happen(Event{Workload: w.Name, Roll: true})
	}
	return nil
}

// SetDeletionCost annotates a pod, so that its ReplicaSet drops it sooner or later.
func (c *Cluster) SetDeletionCost(ctx context.Context, object *corev1.Pod, cost int32) error {
	defer c.lock()()
	p, err := c.find(ctx, object)
	if err == nil {
		c.editPod(p).Annotations = lo.Assign(p.Annotations, map[string]string{corev1.PodDeletionCost: strconv.Itoa(int(cost))})
	}
	return err
}

// Taint adds or removes a node's taint. It is no error if the node is gone.
func (c *Cluster) Taint(ctx context.Context, node string, taint corev1.Taint, on bool) error {
	defer c.lock()()
	m := c.byName.machines[node]
	if err := c.flake(ctx); err != nil || m == nil || m.node == nil || hasTaint(m.node.Spec.Taints, taint) == on {
		return err
	}
	set := func(taints []corev1.Taint) []corev1.Taint {
		taints = slices.DeleteFunc(taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) })
		if on {
			return append(taints, taint)
		}
		return taints
	}
	object := c.editNode(m)
	object.Spec.Taints, m.taints = set(object.Spec.Taints), set(m.taints)
	return nil
}
