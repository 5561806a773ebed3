package compile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/units"
)

// A node is a running or launching node.
type node struct {
	name                  string
	labels                map[string]string
	taints                []corev1.Taint
	capacity, allocatable corev1.ResourceList
	pool                  *pool
	cordoned              bool
	// leaving nodes take no pods and are not charged to limits, but their pods still count.
	leaving bool
	// attachLimits is by CSI driver.
	attachLimits map[string]int32
	// promised are the devices of its type, while it is starting.
	promised []instancetype.Device
	bound    []*corev1.Pod
	occupants
	// daemonSets have a pod on or for the node. unowned pods may be a DaemonSet's too.
	daemonSets []objectName
	unowned    []*corev1.Pod
}

const (
	labelRegistered  = "karpenter.sh/registered"
	labelInitialized = "karpenter.sh/initialized"
)

var (
	// registrationTaints show that a node is still starting. It may also have any of the readinessTaints.
	registrationTaints = []string{"node.cloudprovider.kubernetes.io/uninitialized", "karpenter.sh/unregistered"}
	readinessTaints    = []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeNetworkUnavailable}
)

func (n *node) label(key string) string {
	if value, has := n.labels[key]; has {
		return value
	}
	if key == nameKey || key == corev1.LabelHostname {
		return n.name
	}
	return noLabel
}

func (n *node) matches(requirements []constraints.Requirement) bool {
	return !slices.ContainsFunc(requirements, func(r constraints.Requirement) bool {
		value := n.label(stableKey(r.Key))
		if value == noLabel {
			value = n.label(r.Key)
		}
		return !r.Matches(value, value != noLabel)
	})
}

// readNodes returns the running and launching nodes, by name.
func (c *Catalog) readNodes(in *Input) ([]*node, map[string]*node, error) {
	byName := make(map[string]*node, len(in.Nodes)+len(in.Launching))
	for i, given := range in.Nodes {
		if given == nil || given.Name == "" {
			return nil, nil, fmt.Errorf("nodes[%d]: is nil or has no metadata.name", i)
		}
		err := cmp.Or(units.CheckList("status.allocatable", given.Status.Allocatable), units.CheckList("status.capacity", given.Status.Capacity))
		if byName[given.Name] != nil {
			err = errors.New("metadata.name: is used twice")
		}
		if err != nil {
			return nil, nil, fmt.Errorf("node %q: %w", given.Name, err)
		}
		byName[given.Name] = c.newNode(given)
	}
	launched := map[string]bool{}
	for i, launch := range in.Launching {
		if launch.Pool == "" && launch.InstanceType == "" && byName[launch.Name] != nil {
			continue // it only holds places on a running node
		}
		template, err := c.Template(launch.Name, launch.Spec)
		if launch.Name == "" || launched[launch.Name] {
			err = errors.New("name: is empty or used twice")
		}
		if launched[launch.Name] = true; err != nil {
			return nil, nil, fmt.Errorf("launching[%d] %q: %w", i, launch.Name, err)
		}
		if byName[launch.Name] == nil {
			byName[launch.Name] = c.newNode(template)
		}
		byName[launch.Name].pool = c.pool(launch.Pool)
		c.anticipate(byName[launch.Name], template)
	}
	for _, csi := range in.CSINodes {
		if csi == nil || byName[csi.Name] == nil {
			continue
		}
		n := byName[csi.Name]
		limits := map[string]int32{}
		maps.Copy(limits, n.attachLimits)
		for _, driver := range csi.Spec.Drivers {
			if driver.Allocatable != nil && driver.Allocatable.Count != nil {
				limits[driver.Name] = *driver.Allocatable.Count
			}
		}
		n.attachLimits = limits
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *node) int { return strings.Compare(a.name, b.name) }), byName, nil
}

func (c *Catalog) newNode(given *corev1.Node) *node {
	n := &node{name: given.Name, labels: given.Labels, taints: given.Spec.Taints, cordoned: given.Spec.Unschedulable, leaving: given.DeletionTimestamp != nil,
		capacity: given.Status.Capacity, allocatable: given.Status.Allocatable}
	if len(n.capacity) == 0 {
		n.capacity = n.allocatable
	}
	if name, labelled := n.labels[constraints.LabelPool]; labelled {
		n.pool = c.pool(name)
	} else if i := slices.IndexFunc(c.pools, func(p *pool) bool { return len(p.Members) > 0 && n.matches(p.Members) }); i >= 0 {
		n.pool = c.pools[i]
	}
	if n.isStarting() {
		// Without a template, as for a type that the catalog lacks, the node is taken as it reports itself.
		template, _ := c.Template(n.name, Spec{Pool: n.pool.Name, InstanceType: n.labels[corev1.LabelInstanceTypeStable],
			Zone: n.labels[corev1.LabelTopologyZone], CapacityType: n.labels[constraints.LabelCapacityType]})
		c.anticipate(n, template)
	}
	return n
}

func (n *node) isStarting() bool {
	if n.pool == nil || n.labels[labelInitialized] == "true" {
		return false
	}
	_, registered := n.labels[labelRegistered]
	return registered || slices.ContainsFunc(n.taints, n.isStartupTaint)
}

func (n *node) isStartupTaint(taint corev1.Taint) bool {
	return slices.Contains(registrationTaints, taint.Key) ||
		slices.ContainsFunc(n.pool.StartupTaints, func(startup corev1.Taint) bool { return startup.MatchTaint(&taint) })
}

// anticipate makes a starting node what it will be once it is ready.
func (c *Catalog) anticipate(n *node, template *corev1.Node) {
	n.taints = slices.DeleteFunc(slices.Clone(n.taints), func(taint corev1.Taint) bool {
		return n.isStartupTaint(taint) || slices.Contains(readinessTaints, taint.Key)
	})
	if template == nil {
		return
	}
	machine := &c.types[c.byName[template.Labels[corev1.LabelInstanceTypeStable]]]
	n.attachLimits, n.promised = machine.VolumeLimits, machine.Devices
	maps.Copy(template.Labels, n.labels)
	n.labels = template.Labels
	n.capacity, n.allocatable = filledIn(n.capacity, template.Status.Capacity), filledIn(n.allocatable, template.Status.Allocatable)
}

func filledIn(reported, expected corev1.ResourceList) corev1.ResourceList {
	for name, quantity := range reported {
		if !quantity.IsZero() {
			expected[name] = quantity
		}
	}
	return expected
}
