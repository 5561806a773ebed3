package verify

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// A build is an instance type in a pool.
type build struct{ pool, instanceType string }

// readObserved notes the least that running nodes report for each type and pool.
func (c *Cluster) readObserved() {
	c.observed = map[build]amounts{}
	for _, object := range c.in.Nodes {
		pool := c.poolOf(object.Labels)
		if only := c.pools["default"]; pool == nil && len(c.pools) == 1 && only != nil && len(only.Members) == 0 {
			pool = only
		}
		if pool == nil {
			continue
		}
		b := build{pool.Name, cmp.Or(object.Labels[corev1.LabelInstanceTypeStable], object.Labels[corev1.LabelInstanceType])}
		if c.observed[b] == nil {
			c.observed[b] = amounts{}
		}
		for name, amount := range amountsOf(object.Status.Allocatable) {
			_, stated := pool.Sizes[b.instanceType].Capacity[name]
			counts := name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage && !stated ||
				name == corev1.ResourcePods && pool.MaxPods == 0 && pool.PodsPerCore == 0
			if counts && amount > 0 {
				c.observed[b][name] = min(amount, cmp.Or(c.observed[b][name], amount))
			}
		}
	}
}

// expectedSize is the catalog's size, or that of running nodes where they are smaller.
func (c *Cluster) expectedSize(t *instancetype.InstanceType, pool *constraints.Pool) (capacity, allocatable amounts) {
	capacity, allocatable = size(t, pool)
	for name, amount := range c.observed[build{pool.Name, t.Name}] {
		allocatable[name] = min(allocatable[name], amount)
	}
	return capacity, allocatable
}

// addProgressLabels gives one of Karpenter's nodes the labels that it has once it is up.
func addProgressLabels(labels map[string]string, pool *constraints.Pool) {
	if _, managed := labels[constraints.LabelPool]; managed && (pool == nil || len(pool.Members) == 0) {
		for _, key := range []string{"karpenter.sh/registered", "karpenter.sh/initialized"} {
			if _, has := labels[key]; !has {
				labels[key] = "true"
			}
		}
	}
}
