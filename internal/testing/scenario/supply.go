package scenario

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

const (
	// keyGeneration is a numeric label that some instance types lack.
	keyGeneration = "example.com/generation"
	// Pools set keyTier, list the values of keyRack, and leave those of keyTeam open.
	keyTier = "tier"
	keyRack = "rack"
	keyTeam = "team"

	gpu corev1.ResourceName = "example.com/gpu"
)

var (
	architectures = []string{"amd64", "arm64"}
	racks         = []string{"r1", "r2", "r3"}
	dedicated     = corev1.Taint{Key: "dedicated", Value: "batch", Effect: corev1.TaintEffectNoSchedule}
	draining      = corev1.Taint{Key: "draining", Effect: corev1.TaintEffectNoExecute}
	reluctant     = corev1.Taint{Key: "reluctant", Effect: corev1.TaintEffectPreferNoSchedule}
	booting       = corev1.Taint{Key: "booting", Effect: corev1.TaintEffectNoSchedule}
)

func (g *generator) addCatalog() {
	g.zones = []string{"a", "b", "c"}[:pick(g, 1, 2, 2, 3, 3)]
	g.Catalog = &instancetype.Catalog{}
	for i := range g.few(2, 4) {
		cores := pick(g, 2, 2, 4, 4, 8)
		memory := cores * pick(g, 1, 2, 4)
		t := instancetype.InstanceType{
			Name:     fmt.Sprint("t", i),
			Labels:   map[string]string{corev1.LabelArchStable: pick(g, "amd64", "amd64", "arm64")},
			Capacity: corev1.ResourceList{corev1.ResourceCPU: count(cores), corev1.ResourceMemory: gibibytes(memory)},
		}
		if i == 0 || g.chance(.7) {
			t.Labels[keyGeneration] = strconv.Itoa(g.between(1, 3))
		}
		if g.chance(.3) {
			t.Capacity[corev1.ResourcePods] = count(g.between(2, 6))
		}
		if g.chance(.4) {
			t.Overhead = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("256Mi")}
		}
		if g.enabled[GPUs] && g.chance(.5) {
			t.Capacity[gpu] = count(g.between(1, 2))
		}
		if g.hasVolumes() && g.use(AttachLimits, .8) {
			t.VolumeLimits = map[string]int32{Driver: int32(g.between(1, 3))}
		}
		g.addOfferings(&t, 30*cores+4*memory+g.between(0, 40))
		g.Catalog.InstanceTypes = append(g.Catalog.InstanceTypes, t)
	}
	if g.use(UnavailableOffers, .6) {
		g.Unavailable = append(g.Unavailable, pick(g,
			binpack.OfferingKey{Zone: pick(g, g.zones...)},
			binpack.OfferingKey{InstanceType: "t0", Zone: pick(g, g.zones...)},
			binpack.OfferingKey{CapacityType: instancetype.Spot}))
	}
}

// addOfferings takes the on-demand price in thousandths.
func (g *generator) addOfferings(t *instancetype.InstanceType, price int) {
	zones := g.zones
	if g.chance(.3) {
		zones = some(g, zones...)
	}
	spot := g.chance(.3)
	for _, zone := range zones {
		offer := func(capacityType string, price int, count *int32) {
			t.Offerings = append(t.Offerings, instancetype.Offering{
				Zone: zone, CapacityType: capacityType, Price: float64(price) / 1000, Count: count, Unavailable: g.use(UnavailableOffers, .1),
			})
		}
		offer(instancetype.OnDemand, price, nil)
		if spot {
			offer(instancetype.Spot, price*g.between(3, 8)/10, nil)
		}
		if g.use(Reservations, .3) {
			offer(instancetype.Reserved, g.between(0, 2), new(int32(g.between(0, 2))))
		}
	}
}

func (g *generator) addPools() {
	pools := 1
	if g.use(SeveralPools, 1) {
		pools = g.between(2, 3)
	}
	for i := range pools {
		g.Pools = append(g.Pools, g.pool(fmt.Sprint("p", i)))
	}
	if g.use(SharedLimits, 1) {
		limit := constraints.Limit{Name: "quota", Resources: g.limits()}
		if g.chance(.7) {
			limit.Selector = []constraints.Requirement{g.requirement()}
		}
		g.Limits = append(g.Limits, limit)
	}
	if g.use(Breadth, .5) {
		g.MinOptions = g.between(2, 3)
	}
}

func (g *generator) pool(name string) constraints.Pool {
	pool := constraints.Pool{Name: name}
	require := func(r constraints.Requirement) { pool.Requirements = append(pool.Requirements, r) }
	for range 2 {
		if g.use(PoolRequirements, .4) {
			require(g.requirement())
		}
	}
	if g.use(OwnLabels, .4) {
		pool.Labels = map[string]string{keyTier: pick(g, "front", "back")}
	}
	if g.use(OwnLabels, .7) {
		require(constraints.Requirement{Key: keyRack, Operator: corev1.NodeSelectorOpIn, Values: some(g, racks...)})
	}
	if g.use(OwnLabels, .25) {
		require(pick(g,
			constraints.Requirement{Key: keyTeam, Operator: corev1.NodeSelectorOpExists},
			constraints.Requirement{Key: keyTeam, Operator: corev1.NodeSelectorOpNotIn, Values: []string{"red"}}))
	}
	if g.use(Breadth, .5) {
		key := pick(g, corev1.LabelInstanceTypeStable, corev1.LabelArchStable, keyGeneration)
		require(constraints.Requirement{Key: key, Operator: corev1.NodeSelectorOpExists, MinValues: 2})
	}
	if g.use(PoolDefaults, .7) {
		pool.Defaults = map[string]string{corev1.LabelArchStable: "amd64"}
	}
	if g.use(Taints, .35) {
		pool.Taints = append(pool.Taints, pick(g, dedicated, dedicated, draining))
	}
	if g.use(Preferences, .15) {
		pool.Taints = append(pool.Taints, reluctant)
	}
	if g.chance(.2) {
		pool.StartupTaints = []corev1.Taint{booting}
	}
	if g.use(PodLimits, .6) {
		pool.MaxPods = int32(g.between(2, 6))
	}
	if g.use(PodLimits, .4) {
		pool.PodsPerCore = 1
	}
	if g.use(Weights, .7) {
		pool.Weight = int32(10 * g.between(1, 3))
	}
	if g.use(PoolLimits, .8) {
		pool.Limits = g.limits()
	}
	return pool
}

func (g *generator) limits() corev1.ResourceList {
	return pick(g,
		corev1.ResourceList{corev1.ResourceCPU: count(2 * g.few(0, 6))},
		corev1.ResourceList{corev1.ResourceMemory: gibibytes(4 * g.few(1, 6))},
		corev1.ResourceList{constraints.ResourceNodes: count(g.few(0, 3))})
}

// requirement returns a test on the catalog's labels, for a pool or a limit.
func (g *generator) requirement() constraints.Requirement {
	zone := corev1.LabelTopologyZone
	if g.use(OldLabelNames, .5) {
		zone = corev1.LabelFailureDomainBetaZone
	}
	return pick(g,
		constraints.Requirement{Key: zone, Operator: corev1.NodeSelectorOpIn, Values: some(g, g.zones...)},
		constraints.Requirement{Key: corev1.LabelArchStable, Operator: corev1.NodeSelectorOpIn, Values: []string{pick(g, "amd64", "amd64", "arm64")}},
		constraints.Requirement{Key: constraints.LabelCapacityType, Operator: corev1.NodeSelectorOpNotIn, Values: []string{instancetype.Spot}},
		constraints.Requirement{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpNotIn, Values: []string{"t1"}},
		constraints.Requirement{Key: keyGeneration, Operator: pick(g, constraints.OpGte, constraints.OpLte), Values: []string{"2"}})
}
