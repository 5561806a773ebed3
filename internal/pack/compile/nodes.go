package compile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/device"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/model/units"
)

// A node is a running or launching node.
type node struct {
	name, arch            string
	labels                map[string]string
	taints                []corev1.Taint
	capacity, allocatable corev1.ResourceList
	pool                  *pool
	cordoned              bool
	// closed nodes take no pods, and deleted ones are not charged to limits either. The pods that they have still count.
	closed, deleted bool
	// draining nodes' pods count for no guarantee. Nor do those of virtual ones, which are marked so too.
	draining bool
	// attachLimits is by CSI driver.
	attachLimits map[string]int32
	// promised are the devices of its type, while it is starting.
	promised []instancetype.Device
	bound    []*corev1.Pod
	occupants
	// daemonSets have a pod on or for the node. unowned pods may be a DaemonSet's too.
	daemonSets []objectName
	unowned    []*corev1.Pod
	// starting nodes cannot run a pod yet.
	starting bool
	// planned nodes are starting, or only in a plan. What they do not show yet, they will have from their pool.
	planned  bool
	features []string
}

func (n *node) label(key string) string {
	if value, has := n.labels[key]; has {
		return value
	}
	if key == nameKey || key == corev1.LabelHostname {
		return n.name
	}
	if _, managed := n.labels[constraints.LabelPool]; managed && n.pool.marksProgress() && slices.Contains(progressKeys[:], key) {
		return "true"
	}
	return noLabel
}

// readNodes returns the running and launching nodes, by name.
func (c *Catalog) readNodes(in *Input) ([]*node, map[string]*node, error) {
	members := make(map[string]cluster.Member, len(in.Nodes)+len(in.Launching))
	for i, given := range in.Nodes {
		if given == nil || given.Name == "" {
			return nil, nil, fmt.Errorf("nodes[%d]: is nil or has no metadata.name", i)
		}
		err := cmp.Or(units.CheckList("status.allocatable", given.Status.Allocatable), units.CheckList("status.capacity", given.Status.Capacity))
		if members[given.Name].Node != nil {
			err = errors.New("metadata.name: is used twice")
		}
		if err != nil {
			return nil, nil, fmt.Errorf("node %q: %w", given.Name, err)
		}
		members[given.Name] = c.Member(given)
	}
	templates := make(map[string]*corev1.Node, len(in.Launching))
	for i, launch := range in.Launching {
		if launch.Pool == "" && !launch.Bought() && members[launch.Name].Node != nil {
			continue // it only holds places on a running node
		}
		template, err := c.Template(launch.Name, launch.Spec)
		if launch.Name == "" || templates[launch.Name] != nil {
			err = errors.New("name: is empty or used twice")
		}
		if err != nil {
			return nil, nil, fmt.Errorf("launching[%d] %q: %w", i, launch.Name, err)
		}
		m := c.Member(template)
		m.Node, m.Launching = cmp.Or(members[launch.Name].Node, template), true
		members[launch.Name], templates[launch.Name] = m, template
	}
	byName, now := make(map[string]*node, len(members)), in.Now()
	drivers := device.Drivers(in.Devices.Slices)
	for name, m := range members {
		m.Drivers = drivers
		state := cluster.Ready
		if in.reader != presentScheduler || m.DeletionTimestamp != nil {
			state = m.State(now)
		}
		n := c.newNode(m, state, templates[name])
		n.closed = n.closed || in.Closed.Has(name)
		if in.reader != presentScheduler && slices.ContainsFunc(n.taints, cluster.IsAvoidMark) {
			n.taints = slices.DeleteFunc(slices.Clone(n.taints), cluster.IsAvoidMark)
		}
		byName[name] = n
	}
	for _, csi := range in.CSINodes {
		if csi != nil && byName[csi.Name] != nil {
			byName[csi.Name].readAttachLimits(csi)
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *node) int { return strings.Compare(a.name, b.name) }), byName, nil
}

// Nodes returns the labels and the room of the running and launching nodes, by name. One that is starting has those that it will have.
func (c *Catalog) Nodes(snapshot cluster.Snapshot) (map[string]*corev1.Node, error) {
	_, byName, err := c.readNodes(&Input{Snapshot: snapshot})
	return lo.MapValues(byName, func(n *node, name string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: n.labels}, Status: corev1.NodeStatus{Allocatable: n.allocatable}}
	}), err
}

// Member finds a node's pool and type.
func (c *Catalog) Member(node *corev1.Node) cluster.Member {
	return cluster.Member{Node: node, Pool: c.membership.Of(node), Type: c.Type(nodelabel.Type(node.Labels))}
}

// Type returns the instance type of a name, or nil.
func (c *Catalog) Type(name string) *instancetype.InstanceType {
	if machine, known := c.byName[name]; known {
		return &c.types[machine]
	}
	return nil
}

// newNode reads a node. The template is that of its launch, if it has one.
func (c *Catalog) newNode(m cluster.Member, state cluster.NodeState, template *corev1.Node) *node {
	n := &node{
		name: m.Name, arch: m.Arch(), labels: m.Labels, taints: m.Spec.Taints, capacity: m.Status.Capacity, allocatable: m.Status.Allocatable,
		cordoned: m.Spec.Unschedulable, closed: !state.Traits().TakesPending || holdsNoPods(m.Node),
		deleted: m.DeletionTimestamp != nil || state == cluster.Virtual, draining: state == cluster.Draining || state == cluster.Virtual,
		planned: m.Annotations[unlaunched] != "", features: m.Status.DeclaredFeatures,
	}
	if len(n.capacity) == 0 {
		n.capacity = n.allocatable
	}
	if m.Pool != nil {
		n.pool = c.pool(m.Pool.Name)
	}
	if m.Type != nil {
		n.attachLimits = m.Type.VolumeLimits
	}
	if state.Traits().Anticipated || m.Launching {
		n.starting, n.planned, n.taints = true, true, cluster.LastingTaints(m.Node, m.Pool)
		c.anticipate(n, m, template)
	}
	if free := c.lessons.Storage.FreeOn(n.name); len(free) > 0 {
		n.allocatable = lo.Assign(n.allocatable, free)
	}
	return n
}

func holdsNoPods(node *corev1.Node) bool {
	pods, stated := node.Status.Allocatable[corev1.ResourcePods]
	return stated && pods.IsZero()
}

// anticipate gives a starting node the labels and resources that it will have, as far as the catalog knows them.
func (c *Catalog) anticipate(n *node, m cluster.Member, template *corev1.Node) {
	if m.Type == nil {
		return
	}
	if template == nil && m.Pool != nil {
		offering := model.Offering{InstanceType: m.Type.Name, Zone: n.labels[corev1.LabelTopologyZone], CapacityType: n.labels[constraints.LabelCapacityType]}
		template, _ = c.Template(n.name, model.Spec{Pool: m.Pool.Name, Offering: offering})
	}
	if template != nil {
		n.labels = lo.Assign(template.Labels, n.labels)
	}
	n.promised = m.Type.Devices
	capacity, allocatable := c.resourcesOf(cmp.Or(n.pool, &pool{}), int32(c.byName[m.Type.Name]), 1)
	n.capacity, n.allocatable = filledIn(n.capacity, capacity), filledIn(n.allocatable, allocatable)
}

func filledIn(reported, expected corev1.ResourceList) corev1.ResourceList {
	for name, quantity := range reported {
		if !quantity.IsZero() {
			expected[name] = quantity
		}
	}
	return expected
}

// readAttachLimits lets each driver that the node lists speak for itself. For any other, the catalog's limit stands.
func (n *node) readAttachLimits(csi *storagev1.CSINode) {
	n.attachLimits = lo.Assign(n.attachLimits)
	for _, driver := range csi.Spec.Drivers {
		if driver.Allocatable != nil && driver.Allocatable.Count != nil {
			n.attachLimits[driver.Name] = *driver.Allocatable.Count
		} else {
			delete(n.attachLimits, driver.Name)
		}
	}
}
