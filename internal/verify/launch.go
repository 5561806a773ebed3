package verify

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// unnamed stands for the name of a new node. Its spaces keep any selector from naming it.
const unnamed = "a new node"

// template returns the node that a spec gives, whether or not that is allowed, or nil if its pool or type is unknown.
func (c *Cluster) template(name string, spec model.Spec) *node {
	pool, t := c.pools[spec.Pool], c.types[spec.InstanceType]
	if pool == nil || t == nil {
		return nil
	}
	labels := map[string]string{}
	maps.Copy(labels, spec.Labels)
	maps.Copy(labels, c.fixedLabels(pool, spec.Offering))
	maps.Copy(labels, c.learnedLabels(pool, spec.Offering))
	labels[corev1.LabelHostname] = name
	n := &node{
		Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: corev1.NodeSpec{Taints: pool.Taints}},
		pool: pool, offering: spec.Offering, volumeLimits: t.VolumeLimits, promised: t.Devices, planned: true, cluster: c,
	}
	n.capacity, n.allocatable = c.expectedSize(t, pool)
	return n
}

// newNode returns a node to launch, with its DaemonSets. The spec must have passed allowed.
func (c *Cluster) newNode(name string, spec model.Spec) *node {
	n := c.template(name, spec)
	n.isNew = true
	c.addDaemons(n, nil)
	return n
}

// fixedLabels are those of a new node that a plan cannot choose.
func (c *Cluster) fixedLabels(pool *constraints.Pool, key model.Offering) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, pool.Labels)
	labels[corev1.LabelOSStable] = string(corev1.Linux)
	maps.Copy(labels, c.types[key.InstanceType].Labels)
	if offering := c.offering(key); offering != nil {
		maps.Copy(labels, offering.Labels)
	}
	if pool.OS != "" {
		labels[corev1.LabelOSStable] = pool.OS
	}
	if !pool.NodeGroup {
		labels[constraints.LabelPool] = pool.Name
	}
	addProgressLabels(labels, pool)
	labels[corev1.LabelInstanceTypeStable] = key.InstanceType
	if key.Zone != "" {
		labels[corev1.LabelTopologyZone] = key.Zone
	}
	if key.CapacityType != "" {
		labels[constraints.LabelCapacityType] = key.CapacityType
	}
	return labels
}

func size(t *instancetype.InstanceType, pool *constraints.Pool) (capacity, allocatable amounts) {
	capacity, overhead := amountsOf(t.Capacity), amountsOf(t.Overhead)
	maps.Copy(capacity, amountsOf(pool.Sizes[t.Name].Capacity))
	maps.Copy(overhead, amountsOf(pool.Sizes[t.Name].Overhead))
	if _, ok := capacity[corev1.ResourcePods]; !ok {
		capacity[corev1.ResourcePods] = instancetype.DefaultPods
	}
	if pool.MaxPods > 0 {
		capacity[corev1.ResourcePods] = int64(pool.MaxPods)
	}
	if pool.PodsPerCore > 0 {
		cores := min(t.Capacity.Cpu().Value(), 1<<31)
		capacity[corev1.ResourcePods] = min(capacity[corev1.ResourcePods], int64(pool.PodsPerCore)*cores)
	}
	allocatable = maps.Clone(capacity)
	for name, kept := range overhead {
		allocatable[name] = max(0, capacity[name]-kept)
	}
	return capacity, allocatable
}

func (c *Cluster) offering(key model.Offering) *instancetype.Offering {
	if t := c.types[key.InstanceType]; t != nil {
		for i := range t.Offerings {
			if o := &t.Offerings[i]; o.Zone == key.Zone && o.CapacityType == key.CapacityType {
				return o
			}
		}
	}
	return nil
}

func (c *Cluster) available(key model.Offering) bool {
	offering := c.offering(key)
	matches := func(pattern, value string) bool { return pattern == "" || pattern == value }
	return offering != nil && !offering.Unavailable && !slices.ContainsFunc(c.in.Unavailable, func(out model.Offering) bool {
		return matches(out.InstanceType, key.InstanceType) && matches(out.Zone, key.Zone) && matches(out.CapacityType, key.CapacityType)
	})
}

// allowed says why a spec cannot be launched, if it cannot.
func (c *Cluster) allowed(spec model.Spec) error {
	pool := c.pools[spec.Pool]
	switch {
	case pool == nil:
		return fmt.Errorf("there is no pool %q", spec.Pool)
	case pool.Static:
		return fmt.Errorf("pool %q has a fixed size", spec.Pool)
	case c.types[spec.InstanceType] == nil:
		return errors.New("the catalog has no such instance type")
	case !c.available(spec.Offering):
		return fmt.Errorf("it is not on offer in zone %q as %q", spec.Zone, spec.CapacityType)
	}
	labels := c.fixedLabels(pool, spec.Offering)
	for _, key := range slices.Sorted(maps.Keys(pool.Labels)) {
		if labels[key] != pool.Labels[key] {
			return fmt.Errorf("its label %q is %q, and pool %q sets %q", key, labels[key], pool.Name, pool.Labels[key])
		}
		if fact := stableKey(key); nodelabel.IsFact(fact) && c.catalogKeys[fact] && !slices.Contains(builtInKeys, fact) {
			if value, has := c.fixedLabels(&constraints.Pool{}, spec.Offering)[fact]; !has || value != pool.Labels[key] {
				return fmt.Errorf("pool %q sets the label %q, which is not true of it", pool.Name, key)
			}
		}
	}
	for _, key := range c.ownKeys(pool) {
		if value, chosen := spec.Labels[key]; chosen {
			labels[key] = value
		}
	}
	for _, key := range slices.Sorted(maps.Keys(spec.Labels)) {
		value, ok := labels[key]
		if !ok {
			value, ok = labels[stableKey(key)]
		}
		if !ok || value != spec.Labels[key] {
			return fmt.Errorf("pool %q cannot give it the label %q with the value %q", pool.Name, key, spec.Labels[key])
		}
	}
	labels[corev1.LabelHostname] = unnamed
	if unmet := firstUnmet(pool.Requirements, labels); unmet != nil {
		return fmt.Errorf("pool %q requires %q", pool.Name, unmet)
	}
	return nil
}
