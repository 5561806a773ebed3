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

// A candidate is a plan with its spare nodes, and the cluster that they make.
type candidate struct {
	engine Engine
	plan   model.Plan
	// spare holds packings of one node without pods.
	spare []model.Packing
	// launched numbers the new nodes.
	launched int
	// snapshot has the new nodes as running ones, and the placed pods bound. It has no pending pod.
	snapshot cluster.Snapshot
	// staying holds the nodes that count for the guarantees: the running, launching and new ones that are not on their way out.
	staying []*corev1.Node
	// dead names those of them that are not ready. Their pods need room, but their CPUs count for no share.
	dead sets.Set[string]
	// emptied names the leaving nodes whose pods the plan moves. They, and their DaemonSets' pods, are gone before any event.
	emptied sets.Set[string]
	pending map[string]*corev1.Pod
	placed  []*corev1.Pod
	// exempted has the first reason for each pod and guarantee.
	exempted map[exemption]string
	// unprotected counts the pods of events for which there is no room. One exemption may stand for many.
	unprotected int
	// nodeSize is the cap under which the pods were placed.
	nodeSize compile.NodeSize
	// missed is the room that drills found missing, and that the spare nodes were bought for.
	missed []model.Reservation
	// labelsRead are the keys on which some pod's choice of a node, or some limit, may depend.
	labelsRead []string
}

// newCandidate returns that of no plan.
func newCandidate(e Engine, snapshot cluster.Snapshot) (*candidate, error) {
	c := &candidate{engine: e, snapshot: snapshot, pending: map[string]*corev1.Pod{}, labelsRead: labelsRead(e, snapshot)}
	c.snapshot.At, c.snapshot.Pods, c.snapshot.Launching = snapshot.Now()(), nil, nil
	c.emptied = sets.New(snapshot.Leaving...)
	for _, pod := range snapshot.Pods {
		if cluster.Pending(pod) {
			c.pending[cluster.Key(pod)] = pod
		} else if pod.Spec.NodeName != "" && !cluster.Finished(pod) {
			c.snapshot.Pods = append(c.snapshot.Pods, pod)
			c.emptied.Delete(pod.Spec.NodeName)
		}
	}
	nodes := lo.KeyBy(snapshot.Nodes, func(node *corev1.Node) string { return node.Name })
	for _, launch := range lo.Filter(snapshot.Launching, func(l model.Launch, _ int) bool { return l.Bought() }) {
		c.snapshot.Launching = append(c.snapshot.Launching, model.Launch{Name: launch.Name, Spec: launch.Spec})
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
	launching := sets.New(lo.Map(c.snapshot.Launching, func(launch model.Launch, _ int) string { return launch.Name })...)
	c.dead = sets.New[string]()
	for _, node := range snapshot.Nodes {
		if !launching.Has(node.Name) && e.Catalog.Member(node).State(func() time.Time { return c.snapshot.At }) == cluster.NotReady {
			c.dead.Insert(node.Name)
		}
	}
	leaving := sets.New(snapshot.Leaving...)
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		if cluster.BearsRisk(nodes[name]) && !leaving.Has(name) {
			c.staying = append(c.staying, nodes[name])
		}
	}
	return c, nil
}

// with returns the candidate of a plan, given that of none.
func (c *candidate) with(plan *model.Plan) *candidate {
	next := *c
	next.plan, next.exempted = *plan, map[exemption]string{}
	next.plan.Packings = slices.Clone(plan.Packings)
	next.snapshot.Nodes, next.staying = slices.Clip(c.snapshot.Nodes), slices.Clip(c.staying) // other candidates share them
	bind := func(node string, pods []string) {
		for _, name := range pods {
			next.placed = append(next.placed, cluster.On(c.pending[name], node))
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
	next.snapshot.Pods = slices.Concat(c.snapshot.Pods, next.placed)
	return &next
}

// addSpare adds new nodes without their pods, each as a packing of its own.
func (c *candidate) addSpare(packings ...model.Packing) {
	for _, packing := range packings {
		count := int64(len(packing.Nodes))
		ofOne := func(sum resource.Quantity, name corev1.ResourceName) resource.Quantity {
			return units.Quantity(name, units.Amount(name, sum)/count)
		}
		packing.Capacity, packing.Allocatable = lo.MapValues(packing.Capacity, ofOne), lo.MapValues(packing.Allocatable, ofOne)
		packing.DaemonSets, packing.Nodes = lo.MapValues(packing.DaemonSets, ofOne), [][]string{{}}
		packing.Pods = lo.MapValues(packing.Pods, func(resource.Quantity, corev1.ResourceName) resource.Quantity { return resource.Quantity{} })
		c.narrow(&packing)
		for range count {
			c.launch(&packing)
			c.spare = append(c.spare, packing)
		}
	}
}

// launch adds a packing's nodes to the cluster, and returns them.
func (c *candidate) launch(packing *model.Packing) []*corev1.Node {
	// What is bought later must leave the limits room for any option. Shares go by the chosen type.
	charged := corev1.ResourceList{}
	for _, option := range packing.Options {
		node := c.template("", packing.Spec, option.InstanceType)
		if option.InstanceType != packing.InstanceType && c.isReserved(node, packing.Spec) {
			c.snapshot.Unavailable = append(slices.Clip(c.snapshot.Unavailable),
				model.Offering{InstanceType: option.InstanceType, Zone: packing.Zone, CapacityType: packing.CapacityType})
		}
		for name, quantity := range node.Status.Capacity {
			if quantity.Cmp(charged[name]) > 0 {
				charged[name] = quantity
			}
		}
	}
	nodes := make([]*corev1.Node, len(packing.Nodes))
	for i := range nodes {
		// No real node's name has a space.
		nodes[i] = c.template(fmt.Sprintf("new node %06d", c.launched), packing.Spec, packing.InstanceType)
		c.launched++
		running := *nodes[i]
		running.Status.Capacity = charged
		c.snapshot.Nodes, c.staying = append(c.snapshot.Nodes, &running), append(c.staying, nodes[i])
	}
	return nodes
}

// everyNode returns the running, launching and new nodes.
func (c *candidate) everyNode() []*corev1.Node {
	return lo.UniqBy(slices.Concat(c.snapshot.Nodes, c.staying), func(node *corev1.Node) string { return node.Name })
}

// reserving returns a request for just this room, on new nodes. The others only count against limits.
func (c *candidate) reserving(room []model.Reservation) cluster.Snapshot {
	s := c.snapshot
	s.Pods, s.Reservations, s.Lost = nil, room, sets.New(cluster.Names(c.everyNode())...)
	return s
}

// alive returns the nodes whose CPUs count for the shares.
func (c *candidate) alive() []*corev1.Node {
	return lo.Reject(c.staying, func(node *corev1.Node, _ int) bool { return c.dead.Has(node.Name) })
}

// workloads returns each controller's part of some pods, but for those on draining and virtual nodes.
func (c *candidate) workloads(pods []*corev1.Pod) map[cluster.Workload][]*corev1.Pod {
	counts := lo.SliceToMap(c.everyNode(), func(node *corev1.Node) (string, bool) { return node.Name, cluster.BearsRisk(node) })
	replicas := lo.Filter(pods, func(pod *corev1.Pod, _ int) bool { return cluster.IsReplica(pod) && counts[pod.Spec.NodeName] })
	return lo.GroupBy(replicas, cluster.WorkloadOf)
}

func (c *candidate) template(name string, spec model.Spec, instanceType string) *corev1.Node {
	spec.InstanceType = instanceType
	return lo.Must(c.engine.Catalog.Template(name, spec)) // the spec comes from a plan for this catalog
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

func (c *candidate) hasSpreads() bool {
	return slices.ContainsFunc(c.snapshot.Pods, func(pod *corev1.Pod) bool { return len(pod.Spec.TopologySpreadConstraints) > 0 })
}

func (c *candidate) cost() float64 {
	return units.Tidy(costOf(&c.plan) + lo.SumBy(c.spare, func(p model.Packing) float64 { return p.Price }))
}

// beats reports whether it exempts less than the other, which may be nil, or else costs less.
func (c *candidate) beats(other *candidate) bool {
	return other == nil ||
		cmp.Or(len(c.exempted)-len(other.exempted), c.unprotected-other.unprotected, cmp.Compare(c.cost(), other.cost())) < 0
}

// finish returns the plan with its spare nodes and exemptions.
func (c *candidate) finish() *model.Plan {
	plan := c.plan
	for _, spare := range c.spare {
		i := slices.IndexFunc(plan.Packings, func(p model.Packing) bool { return p.Equal(spare.Spec) && slices.Equal(p.Options, spare.Options) })
		if i < 0 || !c.engine.Catalog.MayJoin(spare.Pool) {
			plan.Packings = append(plan.Packings, spare)
			continue
		}
		p := &plan.Packings[i]
		p.Nodes = slices.Concat(p.Nodes, spare.Nodes)
		p.Capacity, p.Allocatable, p.DaemonSets = sum(p.Capacity, spare.Capacity), sum(p.Allocatable, spare.Allocatable), sum(p.DaemonSets, spare.DaemonSets)
	}
	for key, why := range c.exempted {
		plan.Relaxed = append(plan.Relaxed, model.Relaxation{Pod: key.pod, Rule: key.guarantee.String() + ": " + why, Guarantee: key.guarantee})
	}
	slices.SortStableFunc(plan.Relaxed, func(a, b model.Relaxation) int {
		return cmp.Or(strings.Compare(a.Pod, b.Pod), strings.Compare(a.Guarantee.String(), b.Guarantee.String()))
	})
	plan.Cost, plan.Unprotected = costOf(&plan), c.unprotected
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
