package verify

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// This file tells what a new node has from the running nodes of its pool.

// A sample is a node that a pool's new ones are like.
type sample struct {
	*corev1.Node
	pool         *constraints.Pool
	instanceType *instancetype.InstanceType
	// up is false for a node that is starting, down or leaving.
	up     bool
	static []*corev1.Pod
}

// A build is an instance type in a pool.
type build struct{ pool, instanceType string }

func (c *Cluster) evidence() *model.Request { return cmp.Or(c.in.Evidence, &c.in.Request) }

func (c *Cluster) readSamples() {
	evidence := c.evidence()
	c.samples, c.sizes, c.seenLabels = map[string][]*sample{}, map[build][2]amounts{}, map[model.Offering]map[string]map[string]string{}
	static := lo.GroupBy(lo.Filter(evidence.Pods, func(p *corev1.Pod, _ int) bool { return isStatic(p) && !isFinished(p) }),
		func(p *corev1.Pod) string { return p.Spec.NodeName })
	notGroups := lo.Reject(c.in.Pools, func(pool constraints.Pool, _ int) bool { return pool.NodeGroup })
	now, launched := latestTime(evidence), lo.KeyBy(evidence.Launching, func(l model.Launch) string { return l.Name })
	nodes := lo.Compact(slices.Concat(evidence.Nodes, evidence.Samples))
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	for _, object := range nodes {
		c.readsFeatures = c.readsFeatures || declaresFeatures(object)
		if nodelabel.IsVirtual(object) || nodelabel.IsControlPlane(object.Labels) {
			continue
		}
		n := c.runningNode(object)
		s := &sample{Node: object, pool: n.pool, instanceType: c.types[n.offering.InstanceType], static: static[object.Name]}
		s.up = !launched[object.Name].Bought() && !isDraining(object) && !isDown(object) && !c.isStarting(n, object, now)
		if s.pool != nil {
			c.samples[s.pool.Name] = append(c.samples[s.pool.Name], s)
		}
		if len(notGroups) == 1 && notGroups[0].Name == "default" && s.pool != c.pools["default"] {
			c.samples["default"] = append(c.samples["default"], s)
		}
	}
}

func (c *Cluster) samplesUp(pool *constraints.Pool) []*sample {
	return lo.Filter(c.samples[lo.FromPtr(pool).Name], func(s *sample, _ int) bool { return s.up })
}

// expectedSize is the catalog's size, as running nodes correct it. The caller may change it.
func (c *Cluster) expectedSize(t *instancetype.InstanceType, pool *constraints.Pool) (capacity, allocatable amounts) {
	key := build{pool.Name, t.Name}
	if _, known := c.sizes[key]; !known {
		capacity, allocatable = size(t, pool)
		for name, seen := range c.leastReported(t, pool) {
			_, setsCapacity := pool.Sizes[t.Name].Capacity[name]
			_, setsOverhead := pool.Sizes[t.Name].Overhead[name]
			switch {
			case name == corev1.ResourceCPU || name == corev1.ResourceMemory:
				if seen < allocatable[name] || seen <= capacity[name] && !setsCapacity && !setsOverhead {
					allocatable[name] = seen
				}
			case setsCapacity, name == corev1.ResourcePods && pool.MaxPods+pool.PodsPerCore > 0, seen == allocatable[name]:
			case name == corev1.ResourcePods || name == corev1.ResourceEphemeralStorage:
				capacity[name], allocatable[name] = max(capacity[name], seen), seen
			default:
				capacity[name], allocatable[name] = seen, seen
			}
		}
		c.sizes[key] = [2]amounts{capacity, allocatable}
	}
	return maps.Clone(c.sizes[key][0]), maps.Clone(c.sizes[key][1])
}

// leastReported returns what the pool's nodes of a type have. A device that all its nodes have given up for another, no type has.
func (c *Cluster) leastReported(t *instancetype.InstanceType, pool *constraints.Pool) amounts {
	samples := lo.Filter(c.samples[pool.Name], func(s *sample, _ int) bool { return s.instanceType != nil })
	reports := lo.Map(samples, func(s *sample, _ int) amounts { return c.reportOf(s) })
	names := lo.Uniq(slices.Concat(lo.Keys(t.Capacity), lo.FlatMap(reports, func(a amounts, _ int) []corev1.ResourceName { return lo.Keys(a) })))
	least := amounts{}
	for _, name := range names {
		var own []int64
		givenUp, kept := false, false
		for i, s := range samples {
			if amount := reports[i][name]; amount > 0 || s.lacksForGood(name) {
				givenUp, kept = givenUp || lo.HasKey(s.instanceType.Capacity, name), kept || amount > 0
				if s.instanceType == t {
					own = append(own, amount)
				}
			}
		}
		if len(own) > 0 || givenUp && !kept {
			least[name] = lo.Min(own)
		}
	}
	return least
}

var kubeletResources = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods, corev1.ResourceEphemeralStorage}

func (c *Cluster) reportOf(s *sample) amounts {
	report := amountsOf(s.Status.Allocatable)
	if !s.up {
		return lo.PickByKeys(report, kubeletResources)
	}
	for name, amount := range lo.OmitByKeys(amountsOf(s.Status.Capacity), kubeletResources) {
		report[name] = max(report[name], amount)
	}
	maps.DeleteFunc(report, func(name corev1.ResourceName, _ int64) bool {
		return strings.HasPrefix(string(name), "attachable-volumes-")
	})
	maps.Copy(report, c.wholeSpace(s.Node))
	return report
}

// lacksForGood reports whether a node that reports none of a resource never will.
func (s *sample) lacksForGood(name corev1.ResourceName) bool {
	listed := amountsOf(s.instanceType.Capacity)
	vendor, _, isDevice := strings.Cut(string(name), "/")
	sameVendor := func(other corev1.ResourceName, amount int64) bool {
		return amount > 0 && strings.HasPrefix(string(other), vendor+"/")
	}
	switch {
	case !s.up || slices.Contains(kubeletResources, name):
		return false
	case !isDevice || len(lo.PickBy(listed, sameVendor)) == 0:
		return listed[name] == 0
	}
	others := lo.Keys(lo.PickBy(amountsOf(s.Status.Allocatable), sameVendor))
	return vendor != "vpc.amazonaws.com" && lo.SomeBy(others, func(other corev1.ResourceName) bool { return listed[other] == 0 || listed[name] == 0 })
}

// learnedLabels returns those that a new node of an offering gets because its like have them.
func (c *Cluster) learnedLabels(pool *constraints.Pool, key model.Offering) map[string]string {
	samples := c.samplesUp(pool)
	if len(samples) == 0 {
		return nil
	}
	if c.seenLabels[key] == nil {
		c.seenLabels[key] = map[string]map[string]string{}
	}
	if labels, known := c.seenLabels[key][pool.Name]; known {
		return labels
	}
	learned, own := map[string]string{}, c.fixedLabels(pool, key)
	for _, label := range lo.Uniq(lo.FlatMap(samples, func(s *sample, _ int) []string { return lo.Keys(s.Labels) })) {
		scope, automatic := nodelabel.ScopeOf(label), nodelabel.IsAutomatic(label)
		required := lo.SomeBy(pool.Requirements, func(r constraints.Requirement) bool { return stableKey(r.Key) == label })
		if required || lo.HasKey(own, label) || c.catalogKeys[label] || stableKey(label) != label || slices.Contains(builtInKeys, label) {
			continue
		}
		like := lo.Filter(samples, func(s *sample, _ int) bool { return scope.Of(s.Labels) == scope.Of(own) })
		if scope == nodelabel.OfNode || len(like) == 0 || len(like) == 1 && !automatic && !pool.NodeGroup {
			continue
		}
		value := like[0].Labels[label]
		if lo.EveryBy(like, func(s *sample) bool {
			personal := value == s.Name || value != "" && value == s.Labels[corev1.LabelHostname]
			return lo.HasKey(s.Labels, label) && s.Labels[label] == value && !personal && (automatic || s.pool == pool)
		}) {
			learned[label] = value
		}
	}
	c.seenLabels[key][pool.Name] = learned
	return learned
}

func isStatic(p *corev1.Pod) bool {
	_, mirror := p.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror || lo.FromPtr(metav1.GetControllerOf(p)).Kind == "Node"
}

func isFinished(p *corev1.Pod) bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

// addStaticPods gives a node that is not up yet those that all of its pool's run.
func (c *Cluster) addStaticPods(n *node) {
	samples := c.samplesUp(n.pool)
	if len(samples) == 0 || !n.planned {
		return
	}
	stem := func(p *corev1.Pod) string { return strings.TrimSuffix(fullName(p), "-"+p.Spec.NodeName) }
	for _, object := range samples[0].static {
		same := func(other *corev1.Pod) bool { return stem(other) == stem(object) }
		arrived := lo.SomeBy(n.residents, func(p *pod) bool { return p.role == bound && same(p.object) })
		if !arrived && lo.EveryBy(samples, func(s *sample) bool { return lo.SomeBy(s.static, same) }) {
			n.residents = append(n.residents, c.staticPods[object])
		}
	}
}

// declaresFeatures reports whether the node shows that the scheduler reads them.
func declaresFeatures(object *corev1.Node) bool {
	reported, err := version.ParseGeneric(object.Status.NodeInfo.KubeletVersion)
	return len(object.Status.DeclaredFeatures) > 0 || err == nil && reported.Minor() >= 36
}

// lacksFeature returns one that the pod uses and the node does not declare, or "".
func (c *Cluster) lacksFeature(p *pod, n *node) string {
	declared, samples := n.features, c.samplesUp(n.pool)
	if n.planned && len(declared) == 0 {
		if len(samples) == 0 {
			return ""
		}
		declared = lo.FlatMap(samples, func(s *sample, _ int) []string { return s.Status.DeclaredFeatures })
	}
	var used []string
	spec := &p.object.Spec
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, rule := range container.RestartPolicyRules {
			if rule.Action == "RestartAllContainers" {
				used = append(used, "RestartAllContainersOnContainerExits")
			}
		}
	}
	if spec.HostNetwork && spec.HostUsers != nil && !*spec.HostUsers {
		used = append(used, "UserNamespacesHostNetworkSupport")
	}
	return lo.FirstOrEmpty(lo.Without(used, declared...))
}
