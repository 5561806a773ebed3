package verify

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
)

// This file tells where a node is in its life.

var (
	// startupTaints show that a node is coming up. A name that ends in a slash stands for all under it.
	startupTaints = []string{
		"node.cloudprovider.kubernetes.io/uninitialized", "karpenter.sh/unregistered", "readiness.k8s.io/",
		"startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/",
	}
	downTaints    = []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeNetworkUnavailable}
	leavingTaints = []string{
		"karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler", corev1.TaintNodeOutOfService,
		"cloud.google.com/impending-node-termination", "aws-node-termination-handler/spot-itn",
		"aws-node-termination-handler/asg-lifecycle-termination", "aws-node-termination-handler/scheduled-maintenance",
	}
)

func among(names []string) func(corev1.Taint) bool {
	return func(taint corev1.Taint) bool {
		domain, _, _ := strings.Cut(taint.Key, "/")
		return slices.Contains(names, taint.Key) || (domain != taint.Key && slices.Contains(names, domain+"/"))
	}
}

func readyCondition(object *corev1.Node) corev1.NodeCondition {
	condition, _ := lo.Find(object.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	return condition
}

func isDraining(object *corev1.Node) bool {
	return object.DeletionTimestamp != nil || slices.ContainsFunc(object.Spec.Taints, among(leavingTaints))
}

func isDown(object *corev1.Node) bool {
	status := readyCondition(object).Status
	return status == corev1.ConditionFalse || status == corev1.ConditionUnknown || slices.ContainsFunc(object.Spec.Taints, among(downTaints))
}

// latestTime stands for the present.
func latestTime(req *model.Request) time.Time {
	var times []time.Time
	for _, object := range req.Nodes {
		ready := readyCondition(object)
		times = append(times, object.CreationTimestamp.Time, ready.LastHeartbeatTime.Time, ready.LastTransitionTime.Time)
	}
	for _, object := range req.Pods {
		times = append(times, object.CreationTimestamp.Time)
		if object.DeletionTimestamp != nil && object.DeletionGracePeriodSeconds != nil {
			times = append(times, object.DeletionTimestamp.Add(-time.Second*time.Duration(*object.DeletionGracePeriodSeconds)))
		}
	}
	return lo.Latest(times...)
}

// isStarting reports whether a node that no launch names can be expected to come up, or to report its accelerators.
func (c *Cluster) isStarting(n *node, object *corev1.Node, now time.Time) bool {
	ready, created := readyCondition(object), object.CreationTimestamp.Time
	if n.Labels["karpenter.sh/initialized"] == "true" || ready.Status == corev1.ConditionUnknown {
		return false
	}
	_, registered := n.Labels["karpenter.sh/registered"]
	marked := registered || slices.ContainsFunc(n.Spec.Taints, n.isStartupTaint)
	switch {
	case created.IsZero():
		return marked && n.pool != nil
	case now.Sub(created) >= 15*time.Minute:
		return false
	case marked:
		return true
	case isDown(object):
		return ready.LastTransitionTime.Before(&metav1.Time{Time: created.Add(2 * time.Minute)}) // it has never been ready
	}
	t := c.types[n.offering.InstanceType]
	return t != nil && !c.devices.hasPublished(n.Name, t) && lo.SomeBy(lo.Entries(amountsOf(t.Capacity)), func(e lo.Entry[corev1.ResourceName, int64]) bool {
		domain, _, extended := strings.Cut(string(e.Key), "/")
		return extended && domain != "vpc.amazonaws.com" && e.Value > 0 && n.allocatable[e.Key] == 0
	})
}

func (n *node) isStartupTaint(taint corev1.Taint) bool {
	return among(startupTaints)(taint) ||
		(n.pool != nil && slices.ContainsFunc(n.pool.StartupTaints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }))
}

// finishStarting drops the taints that will go, and takes from the catalog what the node does not report yet.
func (c *Cluster) finishStarting(n *node, chosen map[string]string) {
	n.Spec.Taints = slices.DeleteFunc(slices.Clone(n.Spec.Taints), func(taint corev1.Taint) bool {
		return n.isStartupTaint(taint) || among(downTaints)(taint)
	})
	n.planned = true
	t := c.types[n.offering.InstanceType]
	if t == nil {
		return
	}
	n.promised = t.Devices
	capacity, allocatable := c.expectedSize(t, cmp.Or(n.pool, &constraints.Pool{}))
	for name := range capacity {
		n.capacity[name] = cmp.Or(n.capacity[name], capacity[name])
		n.allocatable[name] = cmp.Or(n.allocatable[name], allocatable[name])
	}
	if n.pool != nil {
		n.Labels = lo.Assign(c.template(n.Name, model.Spec{Pool: n.pool.Name, Offering: n.offering, Labels: chosen}).Labels, n.Labels)
	}
}
