package provision

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// request returns what to pack: the pending pods that a batch has let in, each held to its place so far.
func (pl *planner) request(v *view, at *clock) binpack.Request {
	return pl.requestWith(v, at, avoidZones)
}

// toSearch returns the request in which the nodes of steps under way are going, so that they count against their pools' budgets.
func (pl *planner) toSearch(v *view, at *clock, avoid avoidance) binpack.Request {
	req := pl.requestWith(v, at, avoid)
	going := sets.KeySet(v.ending)
	for _, s := range pl.steps {
		if s.isPressing(at, pl.timeout) {
			going.Insert(s.Remove...)
		}
	}
	for i, node := range req.Nodes {
		if going.Has(node.Name) {
			req.Nodes[i] = tainted(node, cluster.DrainingTaint)
		}
	}
	return req
}

// toPack returns the request without the pods of draining nodes that are no evacuees. A step sees to those, so no plan may buy for them.
func (pl *planner) toPack(v *view, at *clock, avoid avoidance) binpack.Request {
	req := pl.requestWith(v, at, avoid)
	req.Deployments, req.Jobs = nil, nil // they change often, and no plan depends on them
	draining := sets.New[string]()
	for _, node := range req.Nodes {
		if cluster.IsDraining(node) {
			draining.Insert(node.Name)
		}
	}
	req.Pods = slices.DeleteFunc(req.Pods, func(pod *corev1.Pod) bool { return draining.Has(pod.Spec.NodeName) && cluster.ComesBack(pod) })
	return req
}

func (pl *planner) requestWith(v *view, at *clock, avoid avoidance) binpack.Request {
	req := v.state
	req.Pods, req.Nodes, req.Launching, req.Closed = slices.Clone(v.bound), nil, nil, slices.Clip(req.Closed)
	req.Unavailable = slices.Concat(req.Unavailable, pl.supply.unavailable(at, avoid))
	if len(pl.evacuees) > 0 {
		req.Pods = slices.DeleteFunc(req.Pods, func(pod *corev1.Pod) bool { return pl.evacuees[idOf(pod)] != "" })
	}
	var standIns []*corev1.Pod
	for name, p := range pl.places {
		if req.Pods = append(req.Pods, v.pending[name]); pl.isStandIn(v, podID{name, p.uid}) {
			standIns = append(standIns, v.pending[name])
		}
	}
	req.Claims = cluster.Snapshot{Claims: req.Claims, StorageClasses: req.StorageClasses}.WithFreshScratch(standIns)
	planned := pl.places.byNode()
	for name := range pl.machines(v) {
		node, open := pl.expectedNode(v, at, name)
		if node != nil {
			req.Nodes = append(req.Nodes, node)
		}
		switch t := pl.targets[name]; {
		case !open:
			req.Closed = append(req.Closed, name)
		case t != nil && t.launch != nil:
			req.Launching = append(req.Launching, binpack.Launch{Name: name, NodeSpec: *t.launch, Pods: planned[name]})
		case len(planned[name]) > 0 && node != nil:
			req.Launching = append(req.Launching, binpack.Launch{Name: name, Pods: planned[name]})
		}
	}
	return req
}

// machines names every node and instance that exists. Each counts against limits, whatever it is good for.
func (l *ledger) machines(v *view) sets.Set[string] {
	names := sets.KeySet(v.nodes).Union(sets.KeySet(v.ending)).Union(sets.KeySet(v.instances)).Union(sets.KeySet(l.targets))
	maps.DeleteFunc(names, func(name string, _ sets.Empty) bool { return l.unseen.terminated[name] })
	return names
}

// expectedNode returns a machine as plans are to see it, and whether they may put pods on it.
// It is nil for one that its launch describes, or that nothing does.
func (pl *planner) expectedNode(v *view, at *clock, name string) (_ *corev1.Node, open bool) {
	t, node := pl.targets[name], cmp.Or(v.nodes[name], v.ending[name])
	switch booting := t.isComing(); {
	case booting && t.template != nil && t.launch == nil: // the catalog has lost its offering
		return t.template, true
	case booting && t.launch != nil && node != nil: // any other taint is taken to be a startup one, declared or not
		expected := *node
		expected.Spec.Taints = t.template.Spec.Taints
		return &expected, true
	case booting:
		return node, true
	case node == nil:
		return pl.unregistered(v, name), false
	case pl.isEnding(name) || v.leaving[name]:
		return tainted(node, holdTaint), false
	case v.isDown(name) && (t != nil || pl.hasServed(at, node) || v.instances[name].Name != ""): // an instance that boots is a target
		return failed(node), false
	case v.going[name]:
		return node, false
	}
	return node, true
}

// unregistered describes an instance that has no Node, if it can.
func (pl *planner) unregistered(v *view, name string) *corev1.Node {
	if t := pl.targets[name]; t != nil && t.template != nil {
		return t.template
	}
	if instance, listed := v.instances[name]; listed {
		if node, err := pl.silent.Template(name, instance.NodeSpec); err == nil {
			return node
		}
	}
	return nil
}

// failed returns the node as one that is plainly dead. A plan has only the times that objects show, and might take it to be starting.
func failed(node *corev1.Node) *corev1.Node {
	copied := *node
	copied.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	return &copied
}

func tainted(node *corev1.Node, taint corev1.Taint) *corev1.Node {
	copied := *node
	copied.Spec.Taints = append(slices.Clone(node.Spec.Taints), taint)
	return &copied
}
