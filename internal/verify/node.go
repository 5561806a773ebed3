package verify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// A node is a running, launching or new node as it will be once it is ready.
type node struct {
	// Node holds the name, labels, taints, cordon and deletion mark.
	*corev1.Node
	pool     *constraints.Pool
	offering model.Offering
	// typeArch is the architecture of its type, for a node whose labels have none.
	typeArch string
	isNew    bool
	// planned nodes are new or starting.
	planned  bool
	features []string
	cluster  *Cluster
	// shut says why the node takes no pod at all, if it does not.
	shut                  string
	capacity, allocatable amounts
	volumeLimits          map[string]int32
	// reported is what a running node itself says is allocatable, and promised the devices of a node that is not up yet.
	reported amounts
	promised []instancetype.Device

	// residents are bound pods and DaemonSets' pods; placed are those that the plan adds.
	residents, placed []*pod
	inScope           map[*scope]bool
}

func (c *Cluster) readNodes() error {
	launches := map[string]*model.Launch{}
	for i := range c.in.Launching {
		launches[c.in.Launching[i].Name] = &c.in.Launching[i]
	}
	now := latestTime(&c.in.Request)
	for _, object := range c.in.Nodes {
		c.existing = append(c.existing, c.readNode(object, launches[object.Name], now))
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

// runningNode takes a node as it is.
func (c *Cluster) runningNode(object *corev1.Node) *node {
	labels := map[string]string{corev1.LabelHostname: object.Name}
	maps.Copy(labels, object.Labels)
	typeName := cmp.Or(labels[corev1.LabelInstanceTypeStable], labels[corev1.LabelInstanceType])
	n := &node{
		Node: &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: object.Name, Labels: labels, DeletionTimestamp: object.DeletionTimestamp},
			Spec:       corev1.NodeSpec{Taints: object.Spec.Taints, Unschedulable: object.Spec.Unschedulable},
		},
		pool:         c.poolOf(labels),
		offering:     model.Offering{InstanceType: typeName, Zone: labels[corev1.LabelTopologyZone], CapacityType: labels[constraints.LabelCapacityType]},
		capacity:     amountsOf(object.Status.Allocatable),
		allocatable:  amountsOf(object.Status.Allocatable),
		reported:     amountsOf(object.Status.Allocatable),
		volumeLimits: map[string]int32{},
		features:     object.Status.DeclaredFeatures,
		cluster:      c,
	}
	maps.Copy(n.capacity, amountsOf(object.Status.Capacity))
	return n
}

func (c *Cluster) readNode(object *corev1.Node, launch *model.Launch, now time.Time) *node {
	n := c.runningNode(object)
	switch {
	case launch != nil && launch.InstanceType != "": // one without a type only holds places on a running node
		n.pool, n.offering = cmp.Or(c.pools[launch.Pool], n.pool), launch.Offering
		c.finishStarting(n, launch.Labels)
	case !isDraining(object) && c.isStarting(n, object, now):
		c.finishStarting(n, nil)
	case isDown(object):
		n.shut = "not ready"
	}
	addProgressLabels(n.Labels, n.pool)
	maps.Copy(n.allocatable, c.freeSpace(object))
	if nodelabel.IsVirtual(object) {
		n.shut = "no machine"
	}
	if pods, stated := object.Status.Allocatable[corev1.ResourcePods]; stated && pods.IsZero() || c.in.Closed.Has(object.Name) {
		n.allocatable[corev1.ResourcePods] = 0
	}
	if isDraining(object) {
		n.shut = "being drained or deleted"
	}
	if t := c.types[n.offering.InstanceType]; t != nil {
		maps.Copy(n.volumeLimits, t.VolumeLimits)
		n.typeArch = t.Labels[corev1.LabelArchStable]
	}
	if csi := c.csiNodes[n.Name]; csi != nil {
		for _, driver := range csi.Spec.Drivers {
			if delete(n.volumeLimits, driver.Name); driver.Allocatable != nil && driver.Allocatable.Count != nil {
				n.volumeLimits[driver.Name] = *driver.Allocatable.Count
			}
		}
	}
	return n
}

// poolOf returns the pool that the labels name, or else the heaviest that picks them.
func (c *Cluster) poolOf(labels map[string]string) *constraints.Pool {
	if name, ok := labels[constraints.LabelPool]; ok {
		return c.pools[name]
	}
	var heaviest *constraints.Pool
	for _, name := range slices.Sorted(maps.Keys(c.pools)) {
		pool := c.pools[name]
		if len(pool.Members) > 0 && firstUnmet(pool.Members, labels) == nil && (heaviest == nil || pool.Weight > heaviest.Weight) {
			heaviest = pool
		}
	}
	return heaviest
}

func (n *node) platform() model.Platform {
	return model.Platform{
		OS: nodelabel.OS(n.Labels), Arch: cmp.Or(nodelabel.Arch(n.Labels), n.typeArch),
		CapacityType: cmp.Or(nodelabel.CapacityType(n.Labels), instancetype.OnDemand),
	}
}

func labelsOf(p model.Platform) map[string]string {
	return map[string]string{corev1.LabelOSStable: p.OS, corev1.LabelArchStable: p.Arch, constraints.LabelCapacityType: p.CapacityType}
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
