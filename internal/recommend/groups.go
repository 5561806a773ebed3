package recommend

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/model/units"
)

// A Group is a node group, as a cloud or Karpenter is to have it.
type Group struct {
	Name         string            `json:"name"`
	InstanceType string            `json:"instanceType"`
	CapacityType string            `json:"capacityType"`
	Zones        []string          `json:"zones"`
	Labels       map[string]string `json:"labels"`
	Taints       []corev1.Taint    `json:"taints"`
	MinSize      int               `json:"minSize"`
	DesiredSize  int               `json:"desiredSize"`
	MaxSize      int               `json:"maxSize"`
	// Pool is that of its nodes in the plan. OS is empty for Linux, and MaxPods 0 for the type's own limit.
	Pool    string `json:"pool"`
	OS      string `json:"os,omitempty"`
	MaxPods int32  `json:"maxPods,omitempty"`
	// Cost is hourly, at the desired size.
	Cost float64 `json:"cost"`
}

// surgeNodes is the room above a group's greatest need: a rollout, or a node's replacement, starts the new before it ends the old.
const surgeNodes = 1

func nodesByZone(packings []binpack.Packing) map[string]int {
	nodes := map[string]int{}
	for _, p := range packings {
		nodes[p.Zone] += p.NodeCount()
	}
	return nodes
}

// isEven reports whether a group's zones differ by one node at most, as a cloud keeps them.
func (s *search) isEven(packings []binpack.Packing) bool {
	nodes := nodesByZone(packings)
	counts := lo.Map(s.candidateOf(packings[0]).zones, func(zone string, _ int) int { return nodes[zone] })
	return slices.Max(counts)-slices.Min(counts) <= 1
}

// even returns the plan with the same nodes dealt over their zones, if the pods fit those too. Otherwise it returns the plan as it is.
func (s *search) even(ctx context.Context, c choice) *binpack.Plan {
	if lo.EveryBy(groupsOf(c.plan), s.isEven) {
		return c.plan
	}
	// The zones that get a node more are first those that had most, and then those that have least so far.
	for _, byTotal := range []bool{false, true} {
		if plan := s.deal(ctx, c, byTotal); plan != nil {
			return plan
		}
	}
	return c.plan
}

// deal returns nil if the pods do not fit.
func (s *search) deal(ctx context.Context, c choice, byTotal bool) *binpack.Plan {
	req, like, total := s.Request, map[string]binpack.Packing{}, map[string]int{}
	req.Launching = slices.Clip(req.Launching)
	for _, packings := range groupsOf(c.plan) {
		nodes, zones := nodesByZone(packings), slices.Clone(s.candidateOf(packings[0]).zones)
		slices.SortStableFunc(zones, func(a, b string) int { return lo.Ternary(byTotal, total[a]-total[b], nodes[b]-nodes[a]) })
		for i := range lo.Sum(lo.Values(nodes)) {
			zone := zones[i%len(zones)]
			p := lo.FindOrElse(packings, packings[0], func(p binpack.Packing) bool { return p.Zone == zone })
			name := fmt.Sprintf("dealt-%06d", len(like))
			p.Zone, total[zone] = zone, total[zone]+1
			like[name], req.Launching = p, append(req.Launching, binpack.Launch{Name: name, NodeSpec: p.NodeSpec})
		}
	}
	catalog, pools := s.narrow(c.candidates)
	plan, err := s.pack(ctx, catalog, pools, req)
	if err != nil || len(plan.Packings) > 0 || len(plan.Unschedulable) > len(c.plan.Unschedulable) || len(plan.Unmet()) > len(c.plan.Unmet()) {
		return nil
	}
	s.buy(plan, like)
	return lo.Ternary(s.isValid(s.Request, plan), plan, nil)
}

// buy turns the launching nodes of a plan into new ones, each like the packing that it is named for.
func (s *search) buy(plan *binpack.Plan, like map[string]binpack.Packing) {
	podsOn := lo.SliceToMap(plan.Existing, func(a binpack.Assignment) (string, []string) { return a.Node, a.Pods })
	plan.Existing = slices.DeleteFunc(plan.Existing, func(a binpack.Assignment) bool { return lo.HasKey(like, a.Node) })
	pods := lo.KeyBy(s.Request.Pods, func(pod *corev1.Pod) string { return cluster.Key(pod) })
	for _, names := range lo.PartitionBy(slices.Sorted(maps.Keys(like)), func(name string) string { return fmt.Sprint(like[name].NodeSpec) }) {
		p := like[names[0]]
		scaled := func(list corev1.ResourceList) corev1.ResourceList {
			return lo.MapValues(list, func(sum resource.Quantity, name corev1.ResourceName) resource.Quantity {
				return units.Quantity(name, units.Amount(name, sum)/int64(p.NodeCount())*int64(len(names)))
			})
		}
		p.Resources = binpack.Resources{
			Capacity: scaled(p.Resources.Capacity), Allocatable: scaled(p.Resources.Allocatable), DaemonSets: scaled(p.Resources.DaemonSets),
			Pods: corev1.ResourceList{},
		}
		p.Nodes = lo.Map(names, func(name string, _ int) binpack.Node { return binpack.Node{Pods: append([]string{}, podsOn[name]...)} })
		for _, pod := range podsOf([]binpack.Packing{p}) {
			for name, amount := range cluster.Charge(pods[pod]) {
				sum := p.Resources.Pods[name]
				sum.Add(amount)
				p.Resources.Pods[name] = sum
			}
		}
		offering, _ := lo.Find(cluster.NewPrices(s.Catalog).Type(p.InstanceType).Offerings, func(o instancetype.Offering) bool {
			return o.Zone == p.Zone && o.CapacityType == p.CapacityType
		})
		p.Price, p.Options = offering.Price, []binpack.InstanceTypeOption{{InstanceType: p.InstanceType, Price: offering.Price}}
		plan.Packings = append(plan.Packings, p)
	}
	slices.SortStableFunc(plan.Packings, func(a, b binpack.Packing) int { return b.PodCount() - a.PodCount() })
	plan.Cost = units.Money(costOf(plan.Packings))
}

// describe returns the groups of a choice. One that holds disks, or whose pods need more nodes in some zones, is split by zone:
// a cloud adds a node to a group in whichever zone has fewest.
func (s *search) describe(ctx context.Context, c choice) []Group {
	least, most := s.planFor(ctx, c, s.Least), s.planFor(ctx, c, s.Most)
	all, groups, hasDisk := groupsOf(c.plan), []Group{}, s.podsWithDisks()
	for _, packings := range all {
		first := packings[0]
		pool, _ := lo.Find(s.Pools, func(p constraints.Pool) bool { return p.Name == first.Pool })
		chosen, words := s.candidateOf(first), []string{first.Pool}
		if lo.CountBy(all, func(other []binpack.Packing) bool { return other[0].Pool == first.Pool }) > 1 {
			words = append(words, first.InstanceType)
		}
		parts := [][]string{lo.Compact(chosen.zones)}
		if len(chosen.zones) > 1 && (hasDisk.HasAny(podsOf(packings)...) || !s.isEven(packings)) && !s.isNamed(first.Pool) {
			parts = lo.Chunk(chosen.zones, 1)
		}
		for _, zones := range parts {
			within := func(plan *binpack.Plan) []binpack.Packing {
				return lo.Filter(plan.Packings, func(p binpack.Packing, _ int) bool {
					return groupKey(p) == groupKey(first) && (len(parts) == 1 || p.Zone == zones[0])
				})
			}
			size := func(plan *binpack.Plan) int { return lo.SumBy(within(plan), binpack.Packing.NodeCount) }
			name := nameOf(append(slices.Clip(words), lo.Ternary(len(parts) > 1, zones, nil)...)...)
			name = unused(name, groups, func(g Group) string { return g.Name })
			groups = append(groups, Group{
				Name: lo.Ternary(s.isNamed(first.Pool), first.Pool, name), Pool: first.Pool,
				InstanceType: first.InstanceType, CapacityType: first.CapacityType, Zones: zones,
				Labels: s.ownLabels(chosen.nodes[0], first), Taints: append([]corev1.Taint{}, pool.Taints...),
				OS: strings.TrimPrefix(nodelabel.OS(chosen.nodes[0].Labels), string(corev1.Linux)), MaxPods: pool.MaxPods,
				MinSize: min(size(least), size(c.plan)), DesiredSize: size(c.plan), MaxSize: max(size(most), size(c.plan)) + surgeNodes,
				Cost: units.Money(costOf(within(c.plan))),
			})
		}
	}
	return groups
}

// planFor returns the choice's plan for other pods, or its own if there are none or time is up.
func (s *search) planFor(ctx context.Context, c choice, pods []*corev1.Pod) *binpack.Plan {
	if pods == nil || len(c.candidates) == 0 {
		return c.plan
	}
	req := s.Request
	req.Pods, req.Groups = pods, nil
	plan, _ := s.try(ctx, c.candidates, req, nil)
	if plan == nil {
		return c.plan
	}
	return s.settle(ctx, choice{plan: plan}).plan
}

// podsWithDisks names those with a claim that only one node can mount, and so is in one zone.
func (s *search) podsWithDisks() sets.Set[string] {
	shared := sets.New[string]()
	for _, claim := range s.Request.Claims {
		if cluster.IsForManyNodes(claim) {
			shared.Insert(cluster.Key(claim))
		}
	}
	return sets.New(lo.FilterMap(s.Request.Pods, func(pod *corev1.Pod, _ int) (string, bool) {
		return cluster.Key(pod), slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && !shared.Has(cluster.Namespace(pod)+"/"+v.PersistentVolumeClaim.ClaimName)
		})
	})...)
}

// ownLabels returns those that a person must give the group: not the type's, and not those that a cloud or an agent sets.
func (s *search) ownLabels(node *corev1.Node, p binpack.Packing) map[string]string {
	catalogKeys := cluster.LabelKeys(s.Catalog.InstanceTypes)
	return lo.OmitBy(lo.Assign(node.Labels, p.Labels), func(key, value string) bool {
		isIdentity := strings.HasPrefix(key, "nodepack/") || strings.HasPrefix(key, "alpha.eksctl.io/") || nodelabel.Group(map[string]string{key: value}) != ""
		return isIdentity || nodelabel.IsAutomatic(key) || catalogKeys.Has(key)
	})
}
