package simulate

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/verify"
)

// schedule is kube-scheduler's turn.
func (c *Cluster) schedule() {
	pending := lo.Filter(c.pods, func(p *pod, _ int) bool {
		ours := cmp.Or(p.Spec.SchedulerName, corev1.DefaultSchedulerName) == corev1.DefaultSchedulerName
		return cluster.Pending(p.Pod) && ours && len(p.Spec.SchedulingGates) == 0
	})
	if len(pending) == 0 {
		return
	}
	o := c.others
	seen := cluster.Snapshot{Namespaces: o.Namespaces, Claims: o.Claims, Volumes: o.Volumes, StorageClasses: o.StorageClasses, CSINodes: o.CSINodes}
	seen.Pods = lo.Map(pending, func(p *pod, _ int) *corev1.Pod { return p.Pod })
	for _, m := range c.machines {
		if m.node != nil {
			seen.Nodes = append(seen.Nodes, asScheduled(m.node))
			seen.Pods = append(seen.Pods, m.occupants()...)
		}
	}
	bindings, err := c.scheduler.Schedule(seen)
	if err != nil {
		c.fault("the scheduler cannot read the cluster: %v", err)
	}
	for _, binding := range bindings {
		p, m := c.byName.pods[cluster.Key(binding.Pod)], c.byName.machines[binding.Node]
		if err := c.refusal(p.Pod, m, nil); err != nil {
			if !p.misplaced {
				c.fault("the scheduler's model does not know a rule of pod %s: %v", p.key, err)
			}
			p.misplaced = true
			continue
		}
		if p.workload != nil {
			p.workload.changed = c.now
		}
		c.bind(p, m)
	}
	for _, p := range pending {
		if p.machine == nil && len(p.Status.Conditions) == 0 {
			unschedulable := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}
			c.editPod(p).Status.Conditions = []corev1.PodCondition{unschedulable}
		}
	}
}

// asScheduled adds the taint that the node controller gives a node that is not ready.
func asScheduled(node *corev1.Node) *corev1.Node {
	if cluster.NodeReady(node) {
		return node
	}
	tainted := *node
	tainted.Spec.Taints = append(slices.Clip(node.Spec.Taints), corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
	return &tainted
}

// occupants are the pods that hold room on the machine.
func (m *machine) occupants() []*corev1.Pod {
	return lo.FilterMap(m.pods, func(p *pod, _ int) (*corev1.Pod, bool) { return p.Pod, !cluster.Finished(p.Pod) })
}

// refusal returns why the scheduler's filters would keep a pending pod off a machine that lacks some of its taints, or nil.
func (c *Cluster) refusal(object *corev1.Pod, m *machine, overlooked []corev1.Taint) error {
	node := *m.node
	node.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint corev1.Taint) bool { return hasTaint(overlooked, taint) })
	o := c.others
	req := model.Request{
		Pods: append(m.occupants(), object), Nodes: []*corev1.Node{&node},
		Namespaces: o.Namespaces, Claims: o.Claims, Volumes: o.Volumes, StorageClasses: o.StorageClasses, CSINodes: o.CSINodes,
	}
	// Reading the whole cluster for each binding would be most of a day's work.
	looksAfar, sees := cluster.SeesOtherPods(object), cluster.Sees(object)
	for _, other := range c.machines {
		if other == m || other.node == nil {
			continue
		}
		seen := lo.Filter(other.occupants(), func(p *corev1.Pod, _ int) bool { return looksAfar && sees(p) || cluster.RepelsAfar(p) })
		if looksAfar || len(seen) > 0 {
			req.Nodes, req.Pods = append(req.Nodes, other.node), append(req.Pods, seen...)
		}
	}
	filters, err := verify.NewFilters(req)
	if err != nil {
		return err
	}
	return filters.Refusal(cluster.Key(object), m.name)
}

func hasTaint(taints []corev1.Taint, taint corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) })
}

// isRace reports whether a binding breaks a spread only through a change that the autoscaler's cache does not show yet.
// kube-scheduler's own bindings can do the same.
func (c *Cluster) isRace(p *pod, refusal error) bool {
	lag := c.config.Day.CacheLag.Duration()
	isUnseen := func(change time.Time) bool { return lag > 0 && c.now.Sub(change) <= lag }
	fault, _ := errors.AsType[verify.Fault](refusal)
	return fault.Rule == verify.RuleSpread && (isUnseen(c.nodesChanged) || p.workload != nil && isUnseen(p.workload.changed))
}
