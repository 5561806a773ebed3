package compile

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/units"
)

// observedResources are those that a kubelet always reports. A device may just be waiting for its driver.
var observedResources = [...]corev1.ResourceName{
	corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods, corev1.ResourceEphemeralStorage,
}

// A build is an instance type as one pool sets it up.
type build struct {
	pool    *pool
	machine int32
}

// observed holds the least that running nodes report of each of the observedResources, or 0 where the catalog says no more.
type observed [len(observedResources)]int64

// SizedBy returns the catalog as running nodes correct it: a new node has no more room than the smallest of its type in its pool.
// Otherwise a pod that just fits the catalog's figure would have one useless node after another bought for it.
func (c *Catalog) SizedBy(nodes []*corev1.Node) *Catalog {
	sized := c
	for _, node := range nodes {
		if node == nil {
			continue
		}
		machine, known := c.byName[cluster.TypeName(node)]
		p := c.builderOf(node)
		if !known || p == nil {
			continue
		}
		b := build{p, int32(machine)}
		for i, name := range observedResources {
			quantity := node.Status.Allocatable[name]
			if quantity.IsZero() || units.Check(name, quantity) != nil || p.states(name, c.types[machine].Name) {
				continue
			}
			if amount := units.Amount(name, quantity); amount < sized.allocatableOf(p, b.machine, name) {
				if sized == c {
					sized = new(*c)
					sized.observed = lo.Assign(c.observed)
				}
				least := sized.observed[b]
				least[i] = amount
				sized.observed[b] = least
			}
		}
	}
	return sized
}

// builderOf returns the pool whose new nodes will be like a running one. The default pool stands for whatever made the cluster.
func (c *Catalog) builderOf(node *corev1.Node) *pool {
	if p := c.membership.Of(node); p != nil {
		return c.pool(p.Name)
	}
	if len(c.pools) == 1 && len(c.pools[0].Members) == 0 {
		return c.pool("default")
	}
	return nil
}

// states reports whether a pool sets its nodes' pod slots or disk. It may have raised them since its running nodes were made.
func (p *pool) states(name corev1.ResourceName, instanceType string) bool {
	if name == corev1.ResourceEphemeralStorage {
		_, set := p.Sizes[instanceType].Capacity[name]
		return set
	}
	return name == corev1.ResourcePods && (p.MaxPods > 0 || p.PodsPerCore > 0)
}

// limit lowers an amount to what was observed.
func (o observed) limit(name corev1.ResourceName, amount int64) int64 {
	if i := slices.Index(observedResources[:], name); i >= 0 && o[i] > 0 {
		return min(amount, o[i])
	}
	return amount
}
