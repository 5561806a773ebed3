package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/input/nodeclass"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/model/units"
)

// labelGroup is given to the nodes of a group, and holds the name of its pool. Not every group has a label of its own.
const labelGroup = "nodepack/group"

// groupWeight ranks groups below other pools, so that a node is bought from one only for a pod that needs it.
const groupWeight = -1

// A NodeGroup is a pool that was formed of running nodes, or from an eksctl ClusterConfig.
type NodeGroup struct {
	Name          string
	Nodes         int
	InstanceTypes []string
	// MaxNodes is nil where no size is given.
	MinNodes int32
	MaxNodes *int32
}

// A nodeGroup is one in the making.
type nodeGroup struct {
	nodes []*corev1.Node
	// stated is what a file says of it, if any does.
	stated *statedGroup
}

// A groupName is a group's own, or else a digest of its nodes' labels and taints.
type groupName struct {
	name   string
	source groupSource
}

type groupSource uint8

const (
	byGroupLabel groupSource = iota
	byPoolLabel
	byLikeness
)

// addNodeGroups forms pools of the nodes that belong to none, and of the groups that files state.
func (s *supply) addNodeGroups(c *Cluster, stated map[string]*statedGroup) {
	groups, given := map[groupName]*nodeGroup{}, cluster.NewPools(c.Pools)
	for name, group := range stated {
		if group.pool != nil {
			groups[groupName{name: name}] = &nodeGroup{stated: group}
		}
	}
	for _, node := range c.Nodes {
		if given.Of(node) != nil || nodelabel.IsControlPlane(node.Labels) || nodelabel.IsVirtual(node) {
			continue
		}
		if name, found := s.groupOf(node, stated, c.PoolsAreDefault); found {
			groups[name] = cmp.Or(groups[name], &nodeGroup{stated: stated[name.name]})
			groups[name].nodes = append(groups[name].nodes, node)
		}
	}
	for name, group := range stated {
		if groups[groupName{name: name}] == nil && group.max != nil {
			s.warnings.add(warnNotModelled, "MachineDeployment "+name+" (it has no node to show what it launches)")
		}
	}
	names := slices.SortedFunc(maps.Keys(groups), func(a, b groupName) int {
		return cmp.Or(cmp.Compare(a.source, b.source), len(groups[b].nodes)-len(groups[a].nodes), strings.Compare(a.name, b.name))
	})
	for _, name := range lo.Drop(names, maxNodeGroups) {
		s.warnings.tally(warnManyGroups, cmp.Or(lo.FirstOrEmpty(cluster.Names(groups[name].nodes)), name.name), len(groups[name].nodes))
	}
	// Karpenter's pools must keep their names, and so come first.
	names = lo.Slice(names, 0, maxNodeGroups)
	slices.SortStableFunc(names, func(a, b groupName) int {
		return lo.Ternary(b.source == byPoolLabel, 1, 0) - lo.Ternary(a.source == byPoolLabel, 1, 0)
	})
	for _, name := range names {
		s.addGroup(c, name, groups[name])
	}
}

// groupOf passes over the nodes that the default pools can stand for, and those of a NodePool whose rules on disruption are not known.
func (s *supply) groupOf(node *corev1.Node, stated map[string]*statedGroup, poolsAreDefault bool) (_ groupName, found bool) {
	if pool, labelled := node.Labels[constraints.LabelPool]; labelled {
		return groupName{pool, byPoolLabel}, s.FromScratch && isPoolName(pool)
	}
	if name := cmp.Or(nodelabel.Group(node.Labels), machineGroupOf(node, stated)); name != "" {
		return groupName{name: name}, true
	}
	own := lo.PickBy(node.Labels, func(key, value string) bool {
		scope := nodelabel.ScopeOf(key)
		return scope != nodelabel.OfNode && scope != nodelabel.OfZone && !nodelabel.IsAutomatic(key) && !cluster.NamesNode(value, node) && !s.keys().Has(key)
	})
	taints := lo.Map(cluster.PoolTaints(node), func(taint corev1.Taint, _ int) string { return taint.ToString() })
	slices.Sort(taints)
	return groupName{fmt.Sprint(nodelabel.OS(node.Labels), own, taints), byLikeness}, len(own)+len(taints) > 0 || !poolsAreDefault
}

func isPoolName(name string) bool { return name != "" && len(validation.IsValidLabelValue(name)) == 0 }

func (s *supply) addGroup(c *Cluster, name groupName, group *nodeGroup) {
	pool := lo.FromPtr(lo.FromPtr(group.stated).pool)
	if pool.Name == "" {
		pool = s.poolLike(group.nodes)
	}
	stem := lo.Ternary(name.source != byLikeness && isPoolName(name.name), name.name, "group")
	pool.Name = stem
	for i := 2; slices.ContainsFunc(c.Pools, func(other constraints.Pool) bool { return other.Name == pool.Name }); i++ {
		pool.Name = fmt.Sprintf("%.55s-%d", stem, i)
	}
	pool.NodeGroup, pool.Weight, pool.Keeps = true, groupWeight, []string{corev1.LabelArchStable, constraints.LabelCapacityType}
	pool.Labels, pool.Members = labels.Merge(pool.Labels, labels.Set{labelGroup: pool.Name}), []constraints.Requirement{nodeclass.In(labelGroup, pool.Name)}
	if name.source == byPoolLabel {
		pool.Labels = labels.Merge(pool.Labels, labels.Set{constraints.LabelPool: pool.Name, cluster.LabelRegistered: "true", cluster.LabelInitialized: "true"})
	}
	for _, node := range group.nodes {
		node.Labels = labels.Merge(node.Labels, labels.Set{labelGroup: pool.Name})
	}
	listed := NodeGroup{Name: pool.Name, Nodes: len(group.nodes), InstanceTypes: valuesOf(group.nodes, nodelabel.OfType)}
	if stated := group.stated; stated != nil {
		pool.MinNodes, listed.MinNodes, listed.MaxNodes = stated.min, stated.min, stated.max
		listed.InstanceTypes = lo.Ternary(len(stated.types) > 0, stated.types, listed.InstanceTypes)
		if stated.max != nil {
			pool.Limits = corev1.ResourceList{constraints.ResourceNodes: units.Quantity(constraints.ResourceNodes, int64(*stated.max))}
		}
	}
	c.Pools, c.NodeGroups = append(c.Pools, pool), append(c.NodeGroups, listed)
}

// poolLike returns a pool that launches only what these nodes are. The packer learns their other labels.
func (s *supply) poolLike(nodes []*corev1.Node) (pool constraints.Pool) {
	require := func(key string, values []string) {
		// From scratch nothing joins the cluster, so what the catalog lacks gives way for an estimate.
		offered := slices.ContainsFunc(values, func(value string) bool { return s.offers(key, value) })
		if offered || !s.FromScratch && (key == corev1.LabelInstanceTypeStable || len(values) > 0 && s.offers(key, anyValue)) {
			pool.Requirements = append(pool.Requirements, nodeclass.In(key, lo.Ternary(len(values) > 0, values, []string{"unknown"})...))
		}
	}
	require(corev1.LabelInstanceTypeStable, valuesOf(nodes, nodelabel.OfType))
	require(corev1.LabelTopologyZone, valuesOf(nodes, nodelabel.OfZone))
	require(constraints.LabelCapacityType, valuesOf(nodes, nodelabel.OfCapacityType))
	require(corev1.LabelArchStable, lo.Compact(lo.Uniq(lo.Map(nodes, func(node *corev1.Node, _ int) string { return nodelabel.Arch(node.Labels) }))))
	pool.Requirements = append(pool.Requirements, nodeclass.In(corev1.LabelOSStable, nodelabel.OS(nodes[0].Labels)))
	for _, taint := range cluster.PoolTaints(nodes[0]) {
		taint.TimeAdded = nil
		hasIt := func(node *corev1.Node) bool {
			return slices.ContainsFunc(node.Spec.Taints, func(other corev1.Taint) bool { return other.ToString() == taint.ToString() })
		}
		if lo.EveryBy(nodes, hasIt) && checkTaints("", []corev1.Taint{taint}) == nil {
			pool.Taints = append(pool.Taints, taint)
		}
	}
	return pool
}

func valuesOf(nodes []*corev1.Node, scope nodelabel.Scope) []string {
	return lo.Compact(sets.List(sets.New(lo.Map(nodes, func(node *corev1.Node, _ int) string { return scope.Of(node.Labels) })...)))
}

// anyValue asks whether a label is on offer at all.
const anyValue = "\x00"

// offers reports whether some offering has a label.
func (s *supply) offers(key, value string) bool {
	if s.offered == nil {
		s.offered = sets.New[[2]string]()
		add := func(labels map[string]string) {
			for key, value := range lo.OmitByValues(labels, []string{""}) {
				s.offered.Insert([2]string{key, value}, [2]string{key, anyValue})
			}
		}
		for _, t := range s.catalog.InstanceTypes {
			add(t.Labels)
			add(map[string]string{corev1.LabelInstanceTypeStable: t.Name, corev1.LabelOSStable: nodelabel.OS(t.Labels)})
			for _, o := range t.Offerings {
				add(o.Labels)
				add(map[string]string{corev1.LabelTopologyZone: o.Zone, constraints.LabelCapacityType: o.CapacityType})
			}
		}
	}
	return s.offered.Has([2]string{key, value})
}

// AdoptNodes has the default pools, if they serve, take in the nodes that are in no pool and no group.
func (c *Cluster) AdoptNodes() {
	defaults := lo.Ternary(c.PoolsAreDefault, c.Pools[:len(c.Pools)-len(c.NodeGroups)], nil)
	for i := range defaults {
		defaults[i].Members = []constraints.Requirement{{Key: labelGroup, Operator: corev1.NodeSelectorOpDoesNotExist}}
		if len(defaults) > 1 {
			defaults[i].Members = append(defaults[i].Members, defaults[i].Requirements...)
		}
	}
}
