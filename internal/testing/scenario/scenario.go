// Package scenario makes small random requests that mix all the scheduling rules, for tests.
// Its objects are ones that an API server accepts.
package scenario

import (
	"maps"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// A Scenario is all that goes into a plan.
type Scenario struct {
	Catalog    *instancetype.Catalog
	Pools      []constraints.Pool
	Limits     []constraints.Limit
	MinOptions int
	binpack.Request

	// Settled has the running and launching nodes as they will be once all are up.
	Settled []*corev1.Node `json:"-"`
	// LateCSINodes are those that the launching nodes will have by then.
	LateCSINodes []*storagev1.CSINode `json:"-"`
	Habits       Habits               `json:"-"`
	// Uses has the features of each pod by its name in a plan, and under "" those of the rest.
	Uses map[string][]Feature `json:"-"`
}

// Options returns the scenario's options, followed by more.
func (s *Scenario) Options(more ...binpack.Option) []binpack.Option {
	more = append([]binpack.Option{binpack.WithDeviceMatcher(matcher)}, more...)
	return append([]binpack.Option{binpack.WithPools(s.Pools...), binpack.WithLimits(s.Limits...), binpack.WithMinOptions(s.MinOptions)}, more...)
}

// A Feature is a rule, or a kind of object, that a scenario may have.
type Feature string

// The features. Those under a topology rule or a volume show only where that does.
const (
	InitContainers    Feature = "init containers and sidecars"
	PodLevelRequests  Feature = "pod-level requests"
	GPUs              Feature = "extended resources"
	NodeSelectors     Feature = "node selectors"
	NodeAffinity      Feature = "required node affinity"
	OldLabelNames     Feature = "old label names"
	Taints            Feature = "taints"
	HostPorts         Feature = "host ports"
	Priorities        Feature = "priorities"
	Unplaceable       Feature = "gates and missing claims"
	Namespaces        Feature = "several namespaces"
	Spread            Feature = "spread"
	MinDomains        Feature = "minDomains"
	NodePolicies      Feature = "node inclusion policies"
	MatchLabelKeys    Feature = "matchLabelKeys"
	PodAffinity       Feature = "pod affinity"
	PodAntiAffinity   Feature = "pod anti-affinity"
	TermNamespaces    Feature = "namespaces in affinity terms"
	Preferences       Feature = "preferences"
	BoundVolumes      Feature = "bound volumes"
	UnboundClaims     Feature = "unbound claims"
	EphemeralVolumes  Feature = "ephemeral volumes"
	SharedClaims      Feature = "shared claims"
	AttachLimits      Feature = "attach limits"
	DaemonSets        Feature = "DaemonSets"
	RunningNodes      Feature = "running nodes"
	LaunchingNodes    Feature = "launching nodes"
	SeveralPools      Feature = "several pools"
	PoolRequirements  Feature = "pool requirements"
	PoolDefaults      Feature = "pool defaults"
	OwnLabels         Feature = "a pool's own labels"
	PodLimits         Feature = "kubelet pod limits"
	Weights           Feature = "weights"
	PoolLimits        Feature = "pool limits"
	SharedLimits      Feature = "limits across pools"
	Reservations      Feature = "reservations"
	UnavailableOffers Feature = "unavailable offerings"
	Breadth           Feature = "minValues and least options"
)

// odds is the chance that a scenario has a feature at all. A scenario with few features shows their faults best.
var odds = map[Feature]float64{
	InitContainers: .2, PodLevelRequests: .15, GPUs: .15, NodeSelectors: .35, NodeAffinity: .3, OldLabelNames: .15,
	Taints: .3, HostPorts: .2, Priorities: .3, Unplaceable: .08, Namespaces: .3,
	Spread: .55, MinDomains: .3, NodePolicies: .4, MatchLabelKeys: .3, PodAffinity: .35, PodAntiAffinity: .4, TermNamespaces: .4,
	Preferences: .5, BoundVolumes: .2, UnboundClaims: .1, EphemeralVolumes: .1, SharedClaims: .15, AttachLimits: .6,
	DaemonSets: .4, RunningNodes: .5, LaunchingNodes: .2, SeveralPools: .5, PoolRequirements: .4, PoolDefaults: .1,
	OwnLabels: .3, PodLimits: .15, Weights: .5, PoolLimits: .3, SharedLimits: .15, Reservations: .15,
	UnavailableOffers: .2, Breadth: .15,
}

// Features lists all that a scenario may have.
func Features() []Feature { return slices.Sorted(maps.Keys(odds)) }

// Generate returns the scenario for a seed, with 1 to maxPods pending pods and none of the features in without.
func Generate(seed uint64, maxPods int, without ...Feature) *Scenario {
	g := &generator{
		Scenario: &Scenario{Uses: map[string][]Feature{}},
		random:   rand.New(rand.NewPCG(seed, uint64(maxPods))),
		enabled:  map[Feature]bool{},
		large:    maxPods > 10,
	}
	for _, feature := range Features() {
		g.enabled[feature] = g.chance(odds[feature]) && !slices.Contains(without, feature)
	}
	g.addCatalog()
	g.addPools()
	g.addStorageClasses()
	g.addDaemonSets()
	g.addNodes()
	g.Uses[""] = g.used
	g.addWorkloads(g.between(max(1, maxPods/4), maxPods))
	g.addRarities()
	if !slices.Contains(without, Lives) {
		g.addLives(seed)
	}
	return g.Scenario
}

type generator struct {
	*Scenario
	random  *rand.Rand
	enabled map[Feature]bool
	// used collects the features of the object that is being made.
	used  []Feature
	large bool
	zones []string
}

// use decides whether the object that is being made gets a feature.
func (g *generator) use(feature Feature, chance float64) bool {
	if !g.enabled[feature] || !g.chance(chance) {
		return false
	}
	g.used = append(g.used, feature)
	return true
}

func (g *generator) chance(p float64) bool { return g.random.Float64() < p }

func (g *generator) between(low, high int) int { return low + g.random.IntN(high-low+1) }

// few returns from low to high, or up to twice that in a large scenario.
func (g *generator) few(low, high int) int {
	if g.large {
		high *= 2
	}
	return g.between(low, high)
}

func pick[T any](g *generator, from ...T) T { return from[g.random.IntN(len(from))] }

// some returns one or more of the values, in their order.
func some[T any](g *generator, from ...T) []T {
	sure := g.random.IntN(len(from))
	var chosen []T
	for i, value := range from {
		if i == sure || g.chance(.5) {
			chosen = append(chosen, value)
		}
	}
	return chosen
}

func count(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }

func gibibytes(n int) resource.Quantity {
	return *resource.NewQuantity(int64(n)<<30, resource.BinarySI)
}
