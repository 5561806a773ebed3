package recommend

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/pack/compile"
)

// A candidate is a group that could be chosen.
type candidate struct {
	pool, instanceType, capacityType string
	// nodes has one for each zone, and price is their mean.
	nodes []*corev1.Node
	zones []string
	price float64
	// room is what the DaemonSets leave. suits says, for each set of rules, whether pods with those may run there.
	room           vector
	suits          []bool
	hasAccelerator bool
}

// A vector has an amount for each resource that some pod requests.
type vector []float64

func (v vector) holds(other vector) bool {
	for i := range v {
		if other[i] > v[i] {
			return false
		}
	}
	return true
}

// A class is the pending pods of one size and one set of rules.
type class struct {
	pods             []*corev1.Pod
	size             vector
	rules            int
	needsAccelerator bool
}

func (c *candidate) takes(pods *class) bool { return c.suits[pods.rules] && c.room.holds(pods.size) }

func (s *search) vectorOf(list corev1.ResourceList) vector {
	return lo.Map(s.resources, func(name corev1.ResourceName, _ int) float64 { return list.Name(name, "").AsApproximateFloat64() })
}

// classify returns one pod for each set of rules.
func (s *search) classify() (examples []*corev1.Pod) {
	pending := lo.Filter(s.Request.Pods, func(pod *corev1.Pod, _ int) bool { return cluster.Pending(pod) && cluster.NeedsPlace(pod) })
	requests := lo.Map(pending, func(pod *corev1.Pod, _ int) corev1.ResourceList { return cluster.Charge(pod) })
	s.resources = slices.Sorted(slices.Values(lo.Uniq(lo.FlatMap(requests, func(list corev1.ResourceList, _ int) []corev1.ResourceName { return lo.Keys(list) }))))
	byRules, byKey := map[string]int{}, map[string]*class{}
	for i, pod := range pending {
		rules := fmt.Sprint(pod.Spec.NodeSelector, cluster.NodeTerms(&pod.Spec), lo.FromPtr(pod.Spec.OS), len(pod.Spec.ResourceClaims) > 0,
			lo.Map(pod.Spec.Tolerations, func(t corev1.Toleration, _ int) string { return fmt.Sprint(t.Key, t.Operator, t.Value, t.Effect) }))
		if !lo.HasKey(byRules, rules) {
			byRules[rules], examples = len(examples), append(examples, pod)
		}
		size := s.vectorOf(requests[i])
		key := fmt.Sprint(byRules[rules], size)
		if byKey[key] == nil {
			asks := lo.SomeBy(lo.Keys(requests[i]), func(name corev1.ResourceName) bool {
				return cluster.IsAccelerator(name) && !requests[i].Name(name, "").IsZero()
			})
			byKey[key] = &class{size: size, rules: byRules[rules], needsAccelerator: asks || len(pod.Spec.ResourceClaims) > 0}
			s.classes = append(s.classes, byKey[key])
		}
		byKey[key].pods = append(byKey[key].pods, pod)
	}
	return examples
}

// findCandidates lists each type that a pool allows, for each way of buying it.
func (s *search) findCandidates(examples []*corev1.Pod) error {
	compiled, err := compile.NewCatalog(s.Catalog, s.Pools, nil, 0)
	if err != nil {
		return err
	}
	r := s.Request
	compiled = compiled.LearnFrom(&cluster.Snapshot{Nodes: r.Nodes, Samples: r.Samples, Pods: r.Pods, DaemonSets: r.DaemonSets})
	for spec, price := range compiled.Specs() {
		node, err := compiled.Template("new", spec)
		if err != nil {
			return err
		}
		key := [3]string{spec.Pool, spec.InstanceType, spec.CapacityType}
		c := s.byKey[key]
		if c == nil {
			c = &candidate{pool: spec.Pool, instanceType: spec.InstanceType, capacityType: spec.CapacityType}
			s.byKey[key], s.candidates = c, append(s.candidates, c)
		}
		if !slices.Contains(c.zones, spec.Zone) {
			c.nodes, c.zones = append(c.nodes, node), append(c.zones, spec.Zone)
			c.price += (price - c.price) / float64(len(c.zones))
		}
	}
	s.measure(examples)
	turn := func(c *candidate) int {
		return slices.IndexFunc(s.Pools, func(p constraints.Pool) bool { return p.Name == c.pool })
	}
	slices.SortStableFunc(s.candidates, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(a.price, b.price), turn(a)-turn(b), cmp.Compare(a.instanceType, b.instanceType))
	})
	return nil
}

func (s *search) measure(examples []*corev1.Pod) {
	pools, types := lo.KeyBy(s.Pools, func(p constraints.Pool) string { return p.Name }), cluster.NewPrices(s.Catalog)
	daemons := lo.Map(s.Request.DaemonSets, func(set *appsv1.DaemonSet, _ int) *corev1.Pod { return &corev1.Pod{Spec: set.Spec.Template.Spec} })
	daemonSizes := lo.Map(daemons, func(pod *corev1.Pod, _ int) vector { return s.vectorOf(cluster.Charge(pod)) })
	daemonRules, podRules := lo.Map(daemons, newRules), lo.Map(examples, newRules)
	for _, c := range s.candidates {
		slices.Sort(c.zones)
		allocatable, hasDevices := c.nodes[0].Status.Allocatable, len(types.Type(c.instanceType).Devices) > 0
		c.room, c.hasAccelerator = s.vectorOf(allocatable), hasDevices || lo.SomeBy(lo.Keys(allocatable), cluster.IsAccelerator)
		for i, daemon := range daemonRules {
			if daemon.allow(c.nodes[0], nil) {
				for j, amount := range daemonSizes[i] {
					c.room[j] -= amount
				}
			}
		}
		c.room = lo.Map(c.room, func(amount float64, _ int) float64 { return max(0, amount) })
		c.suits = lo.Map(podRules, func(r rules, _ int) bool {
			allows := func(node *corev1.Node) bool { return r.allow(node, pools[c.pool].Defaults) }
			return (hasDevices || len(r.pod.Spec.ResourceClaims) == 0) && slices.ContainsFunc(c.nodes, allows)
		})
	}
}

// rules are those of a pod that bear on a node by itself.
type rules struct {
	pod      *corev1.Pod
	affinity nodeaffinity.RequiredNodeAffinity
	mentions sets.Set[string]
}

func newRules(pod *corev1.Pod, _ int) rules {
	r := rules{pod, nodeaffinity.GetRequiredNodeAffinity(pod), sets.KeySet(pod.Spec.NodeSelector)}
	for _, term := range cluster.NodeTerms(&pod.Spec) {
		for _, e := range term.MatchExpressions {
			r.mentions.Insert(e.Key)
		}
	}
	return r
}

func (r rules) allow(node *corev1.Node, defaults map[string]string) bool {
	for key, value := range defaults {
		if !r.mentions.Has(key) && node.Labels[key] != value {
			return false
		}
	}
	system := cmp.Or(string(lo.FromPtr(r.pod.Spec.OS).Name), lo.Ternary(r.mentions.Has(corev1.LabelOSStable), "", string(corev1.Linux)))
	selects, _ := r.affinity.Match(node)
	return selects && (system == "" || system == nodelabel.OS(node.Labels)) && lo.EveryBy(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect == corev1.TaintEffectPreferNoSchedule || slices.ContainsFunc(r.pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return cluster.Tolerates(&t, &taint)
		})
	})
}

// estimate returns the price of the nodes that the pods' sum fills. No plan with only this candidate costs less.
func (c *candidate) estimate(sum vector) float64 {
	nodes := 1.0
	for i, amount := range sum {
		if amount > 0 {
			nodes = max(nodes, math.Ceil(amount/c.room[i]-1e-9))
		}
	}
	return nodes * c.price
}

// isAsGoodAs is true if it costs no more, and takes all that the other does.
func (c *candidate) isAsGoodAs(other *candidate) bool {
	return c.price <= other.price && c.room.holds(other.room) && lo.Every(c.zones, other.zones) && slices.Equal(c.suits, other.suits)
}
