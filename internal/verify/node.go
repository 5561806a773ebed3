package verify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// A node is a running, launching or new node as it will be once it is ready.
type node struct {
	// Node holds the name, labels, taints, cordon and deletion mark.
	*corev1.Node
	pool                  *constraints.Pool
	offering              Offering
	isNew                 bool
	capacity, allocatable amounts
	volumeLimits          map[string]int32
	// reported is what a running node itself says is allocatable, and promised the devices of a node that is not up yet.
	reported amounts
	promised []instancetype.Device

	// residents are bound pods and DaemonSets' pods; placed are those that the plan adds.
	residents, placed []*pod
	inScope           map[*scope]bool
}

// startingTaints go away by themselves as a node comes up. The first two show that it is doing so.
var startingTaints = []string{
	"node.cloudprovider.kubernetes.io/uninitialized", "karpenter.sh/unregistered",
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeNetworkUnavailable,
}

func (c *Cluster) readNodes() error {
	launches := map[string]*Launch{}
	for i := range c.in.Launching {
		launches[c.in.Launching[i].Name] = &c.in.Launching[i]
	}
	for _, object := range c.in.Nodes {
		c.existing = append(c.existing, c.readNode(object, launches[object.Name]))
		delete(launches, object.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(launches)) {
		n := c.template(name, launches[name].Spec)
		if n == nil {
			return fmt.Errorf("launch %q: its pool or its instance type is unknown", name)
		}
		c.existing = append(c.existing, n)
	}
	slices.SortFunc(c.existing, func(a, b *node) int { return cmp.Compare(a.Name, b.Name) })
	return nil
}

func (c *Cluster) readNode(object *corev1.Node, launch *Launch) *node {
	labels := map[string]string{corev1.LabelHostname: object.Name}
	maps.Copy(labels, object.Labels)
	n := &node{
		Node: &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: object.Name, Labels: labels, DeletionTimestamp: object.DeletionTimestamp},
			Spec:       corev1.NodeSpec{Taints: object.Spec.Taints, Unschedulable: object.Spec.Unschedulable},
		},
		pool:         c.poolOf(labels),
		offering:     Offering{labels[corev1.LabelInstanceTypeStable], labels[corev1.LabelTopologyZone], labels[constraints.LabelCapacityType]},
		capacity:     amountsOf(object.Status.Allocatable),
		allocatable:  amountsOf(object.Status.Allocatable),
		reported:     amountsOf(object.Status.Allocatable),
		volumeLimits: map[string]int32{},
	}
	maps.Copy(n.capacity, amountsOf(object.Status.Capacity))
	switch {
	case launch != nil && launch.InstanceType != "": // one without a type only holds places on a running node
		n.pool, n.offering = cmp.Or(c.pools[launch.Pool], n.pool), launch.Offering
		c.finishStarting(n, launch.Spec)
	case n.looksStarting():
		c.finishStarting(n, Spec{Pool: n.pool.Name, Offering: n.offering})
	}
	if csi := c.csiNodes[n.Name]; csi != nil {
		for _, driver := range csi.Spec.Drivers {
			if driver.Allocatable != nil && driver.Allocatable.Count != nil {
				n.volumeLimits[driver.Name] = *driver.Allocatable.Count
			}
		}
	}
	return n
}

func (c *Cluster) poolOf(labels map[string]string) *constraints.Pool {
	if name, ok := labels[constraints.LabelPool]; ok {
		return c.pools[name]
	}
	for _, name := range slices.Sorted(maps.Keys(c.pools)) {
		if pool := c.pools[name]; len(pool.Members) > 0 && firstUnmet(pool.Members, labels) == nil {
			return pool
		}
	}
	return nil
}

func (n *node) looksStarting() bool {
	if n.pool == nil || n.Labels["karpenter.sh/initialized"] == "true" {
		return false
	}
	_, registered := n.Labels["karpenter.sh/registered"]
	return registered || slices.ContainsFunc(n.Spec.Taints, func(taint corev1.Taint) bool {
		return n.isStartupTaint(taint) || slices.Contains(startingTaints[:2], taint.Key)
	})
}

func (n *node) isStartupTaint(taint corev1.Taint) bool {
	return n.pool != nil && slices.ContainsFunc(n.pool.StartupTaints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
}

// finishStarting drops the taints that will go, and takes from the catalog what the node does not report yet.
func (c *Cluster) finishStarting(n *node, spec Spec) {
	n.Spec.Taints = slices.DeleteFunc(slices.Clone(n.Spec.Taints), func(taint corev1.Taint) bool {
		return n.isStartupTaint(taint) || slices.Contains(startingTaints, taint.Key)
	})
	ready := c.template(n.Name, spec)
	if ready == nil {
		return
	}
	for name := range ready.capacity {
		n.capacity[name] = cmp.Or(n.capacity[name], ready.capacity[name])
		n.allocatable[name] = cmp.Or(n.allocatable[name], ready.allocatable[name])
	}
	maps.Copy(n.volumeLimits, ready.volumeLimits)
	maps.Copy(ready.Labels, n.Labels)
	n.Labels, n.promised = ready.Labels, ready.promised
}

// emptied returns a copy that can be given pods.
func (n *node) emptied() *node {
	copied := *n
	copied.placed = nil
	return &copied
}

func nodesByName(nodes []*node) map[string]*node {
	byName := make(map[string]*node, len(nodes))
	for _, n := range nodes {
		byName[n.Name] = n
	}
	return byName
}
