package search

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/pack/compile"
)

// An outcome is a plan with its spare nodes, and the cluster that they make.
type outcome struct {
	engine Engine
	plan   model.Plan
	spare  []spareNode
	// launched numbers the new nodes.
	launched int
	// snapshot has the new nodes as running ones, and the placed pods bound. It has no pending pod.
	snapshot cluster.Snapshot
	// staying holds the nodes that count for the guarantees: the running, launching and new ones that are not on their way out.
	staying []*corev1.Node
	// dead names those of them that are not ready. Their pods need room, but their CPUs count for no share.
	dead    sets.Set[string]
	pending map[string]*corev1.Pod
	placed  []*corev1.Pod
	// exempted has the first reason for each pod and guarantee.
	exempted map[exemption]string
	// unprotected counts the pods of events for which there is no room. One exemption may stand for many.
	unprotected int
	// nodeSize is the cap under which the pods were placed.
	nodeSize compile.NodeSize
	// labelsRead are the keys on which some pod's choice of a node, or some limit, may depend.
	labelsRead []string
}

// A spareNode is a packing of one node without pods.
type spareNode struct {
	model.Packing
	name string
}

// newOutcome returns that of no plan.
func newOutcome(e Engine, snapshot cluster.Snapshot) (*outcome, error) {
	o := &outcome{engine: e, snapshot: snapshot, pending: map[string]*corev1.Pod{}, labelsRead: labelsRead(e, snapshot)}
	o.snapshot.At, o.snapshot.Pods, o.snapshot.Launching = snapshot.Now()(), nil, nil
	for _, pod := range snapshot.Pods {
		if cluster.Pending(pod) {
			o.pending[cluster.Key(pod)] = pod
		} else if pod.Spec.NodeName != "" && !cluster.Finished(pod) {
			o.snapshot.Pods = append(o.snapshot.Pods, pod)
		}
	}
	nodes := lo.KeyBy(snapshot.Nodes, func(node *corev1.Node) string { return node.Name })
	for _, launch := range lo.Filter(snapshot.Launching, func(l model.Launch, _ int) bool { return l.Bought() }) {
		o.snapshot.Launching = append(o.snapshot.Launching, model.Launch{Name: launch.Name, Spec: launch.Spec})
		node, err := e.Catalog.Template(launch.Name, launch.Spec)
		if err != nil {
			return nil, err
		}
		if joined := nodes[launch.Name]; joined != nil {
			node.Labels, node.DeletionTimestamp, node.Spec = lo.Assign(node.Labels, joined.Labels), joined.DeletionTimestamp, joined.Spec
			node.Status.Capacity = lo.Assign(node.Status.Capacity, joined.Status.Capacity)
		}
		nodes[launch.Name] = node
	}
	launching := sets.New(lo.Map(o.snapshot.Launching, func(launch model.Launch, _ int) string { return launch.Name })...)
	o.dead = sets.New[string]()
	for _, node := range snapshot.Nodes {
		if !launching.Has(node.Name) && e.Catalog.Member(node).State(func() time.Time { return o.snapshot.At }) == cluster.NotReady {
			o.dead.Insert(node.Name)
		}
	}
	leaving := sets.New(snapshot.Leaving...)
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		if !cluster.IsDraining(nodes[name]) && !leaving.Has(name) {
			o.staying = append(o.staying, nodes[name])
		}
	}
	return o, nil
}

// with returns the outcome of a plan, given that of none.
func (o *outcome) with(plan *model.Plan) *outcome {
	next := *o
	next.plan, next.exempted = *plan, map[exemption]string{}
	next.plan.Packings = slices.Clone(plan.Packings)
	bind := func(node string, pods []string) {
		for _, name := range pods {
			next.placed = append(next.placed, cluster.On(o.pending[name], node))
		}
	}
	for _, assignment := range plan.Existing {
		bind(assignment.Node, assignment.Pods)
	}
	for i := range next.plan.Packings {
		packing := &next.plan.Packings[i]
		next.narrow(packing)
		for j, node := range next.launch(packing) {
			bind(node.Name, packing.Nodes[j])
		}
	}
	next.snapshot.Pods = slices.Concat(o.snapshot.Pods, next.placed)
	return &next
}

// addSpare adds a plan's new nodes without their pods, each as a packing of its own.
func (o *outcome) addSpare(plan *model.Plan) {
	for _, packing := range plan.Packings {
		count := int64(len(packing.Nodes))
		ofOne := func(sum resource.Quantity, name corev1.ResourceName) resource.Quantity {
			return units.Quantity(name, units.Amount(name, sum)/count)
		}
		packing.Capacity, packing.Allocatable = lo.MapValues(packing.Capacity, ofOne), lo.MapValues(packing.Allocatable, ofOne)
		packing.DaemonSets, packing.Nodes = lo.MapValues(packing.DaemonSets, ofOne), [][]string{{}}
		packing.Pods = lo.MapValues(packing.Pods, func(resource.Quantity, corev1.ResourceName) resource.Quantity { return resource.Quantity{} })
		o.narrow(&packing)
		for range count {
			o.spare = append(slices.Clip(o.spare), spareNode{packing, o.launch(&packing)[0].Name})
		}
	}
}

// without returns a copy that lacks one spare node.
func (o *outcome) without(name string) *outcome {
	next, isIt := *o, func(node *corev1.Node, _ int) bool { return node.Name == name }
	next.spare = lo.Reject(o.spare, func(s spareNode, _ int) bool { return s.name == name })
	next.snapshot.Nodes, next.staying, next.exempted = lo.Reject(o.snapshot.Nodes, isIt), lo.Reject(o.staying, isIt), maps.Clone(o.exempted)
	return &next
}

// launch adds a packing's nodes to the cluster, and returns them.
func (o *outcome) launch(packing *model.Packing) []*corev1.Node {
	// What is bought later must leave the limits room for any option. Shares go by the chosen type.
	charged := corev1.ResourceList{}
	for _, option := range packing.Options {
		node := o.template("", packing.Spec, option.InstanceType)
		if option.InstanceType != packing.InstanceType && o.isReserved(node, packing.Spec) {
			o.snapshot.Unavailable = append(slices.Clip(o.snapshot.Unavailable),
				model.Offering{InstanceType: option.InstanceType, Zone: packing.Zone, CapacityType: packing.CapacityType})
		}
		for name, quantity := range node.Status.Capacity {
			if quantity.Cmp(charged[name]) > 0 {
				charged[name] = quantity
			}
		}
	}
	nodes := make([]*corev1.Node, len(packing.Nodes))
	o.snapshot.Nodes, o.staying = slices.Clip(o.snapshot.Nodes), slices.Clip(o.staying) // other outcomes share them
	for i := range nodes {
		// No real node's name has a space.
		nodes[i] = o.template(fmt.Sprintf("new node %06d", o.launched), packing.Spec, packing.InstanceType)
		o.launched++
		running := *nodes[i]
		running.Status.Capacity = charged
		o.snapshot.Nodes, o.staying = append(o.snapshot.Nodes, &running), append(o.staying, nodes[i])
	}
	return nodes
}

// everyNode returns the running, launching and new nodes.
func (o *outcome) everyNode() []*corev1.Node {
	return lo.UniqBy(slices.Concat(o.snapshot.Nodes, o.staying), func(node *corev1.Node) string { return node.Name })
}

// alive returns the nodes whose CPUs count for the shares.
func (o *outcome) alive() []*corev1.Node {
	return lo.Reject(o.staying, func(node *corev1.Node, _ int) bool { return o.dead.Has(node.Name) })
}

// workloads returns each controller's pods, but for those on draining nodes.
func (o *outcome) workloads() map[cluster.Workload][]*corev1.Pod {
	counts := lo.SliceToMap(o.everyNode(), func(node *corev1.Node) (string, bool) { return node.Name, !cluster.IsDraining(node) })
	replicas := lo.Filter(o.snapshot.Pods, func(pod *corev1.Pod, _ int) bool { return cluster.IsReplica(pod) && counts[pod.Spec.NodeName] })
	return lo.GroupBy(replicas, cluster.WorkloadOf)
}

// closedWith returns a cluster with just these pods, whose nodes only count against limits.
func (o *outcome) closedWith(pods []*corev1.Pod) cluster.Snapshot {
	s := o.snapshot
	s.Pods, s.Launching = pods, nil
	s.Nodes = o.everyNode()
	return s.Closing(cluster.Names(s.Nodes)...)
}

func (o *outcome) template(name string, spec model.Spec, instanceType string) *corev1.Node {
	spec.InstanceType = instanceType
	return lo.Must(o.engine.Catalog.Template(name, spec)) // the spec comes from a plan for this catalog
}

func labelOf(node *corev1.Node, key string) string {
	if key == corev1.LabelHostname {
		return node.Name
	}
	return cmp.Or(node.Labels[key], node.Labels[nodelabel.Original(key)])
}

func milliCPU(node *corev1.Node) int64 {
	return cmp.Or(node.Status.Capacity.Cpu().MilliValue(), node.Status.Allocatable.Cpu().MilliValue())
}

func (o *outcome) hasSpreads() bool {
	return slices.ContainsFunc(o.snapshot.Pods, func(pod *corev1.Pod) bool { return len(pod.Spec.TopologySpreadConstraints) > 0 })
}

func (o *outcome) cost() float64 {
	return Tidy(costOf(&o.plan) + lo.SumBy(o.spare, spareNode.price))
}

func (s spareNode) price() float64 { return s.Price }

func (o *outcome) beats(other *outcome) bool {
	return cmp.Or(len(o.exempted)-len(other.exempted), o.unprotected-other.unprotected, cmp.Compare(o.cost(), other.cost())) < 0
}

// finish returns the plan with its spare nodes and exemptions.
func (o *outcome) finish() *model.Plan {
	plan := o.plan
	for _, spare := range o.spare {
		i := slices.IndexFunc(plan.Packings, func(p model.Packing) bool { return p.Equal(spare.Spec) && slices.Equal(p.Options, spare.Options) })
		if i < 0 {
			plan.Packings = append(plan.Packings, spare.Packing)
			continue
		}
		p := &plan.Packings[i]
		p.Nodes = slices.Concat(p.Nodes, spare.Nodes)
		p.Capacity, p.Allocatable, p.DaemonSets = sum(p.Capacity, spare.Capacity), sum(p.Allocatable, spare.Allocatable), sum(p.DaemonSets, spare.DaemonSets)
	}
	for key, why := range o.exempted {
		plan.Relaxed = append(plan.Relaxed, model.Relaxation{Pod: key.pod, Rule: key.guarantee.String() + ": " + why, Guarantee: key.guarantee})
	}
	slices.SortStableFunc(plan.Relaxed, func(a, b model.Relaxation) int {
		return cmp.Or(strings.Compare(a.Pod, b.Pod), strings.Compare(a.Guarantee.String(), b.Guarantee.String()))
	})
	plan.Cost, plan.Unprotected = costOf(&plan), o.unprotected
	return &plan
}

func sum(a, b corev1.ResourceList) corev1.ResourceList {
	total := a.DeepCopy()
	for name, quantity := range b {
		quantity.Add(total[name])
		total[name] = quantity
	}
	return total
}
