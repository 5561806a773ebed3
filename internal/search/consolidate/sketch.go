package consolidate

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/device"
	"github.com/nodepack/nodepack/internal/policy"
)

// sketch describes the nodes, in their order, by sizes alone.
func (s *shrinker) sketch() []policy.Host {
	hosts, offers := make([]policy.Host, len(s.nodes)), map[string][]policy.Offer{}
	var taints taintBits
	gauge := device.NewGauge(s.rest.Devices)
	gauged := func(load policy.Load, pod *corev1.Pod) policy.Load {
		load.Devices += gauge.Claimed(pod) - int64(len(pod.Spec.ResourceClaims))
		return load
	}
	for i, h := range s.nodes {
		room := policy.LoadOf(h.node.Status.Allocatable)
		room.Devices = max(room.Devices, gauge.On(h.node.Name))
		hosts[i] = policy.Host{Zone: h.node.Labels[corev1.LabelTopologyZone], Price: h.price, Room: room, Free: room}
		sketched := &hosts[i]
		for _, pod := range h.others {
			load := gauged(policy.PodLoad(pod), pod)
			if sketched.Free = sketched.Free.Minus(load); cluster.OfNode(pod) {
				sketched.Overhead = sketched.Overhead.Plus(load)
			}
		}
		for _, t := range h.tenants {
			sketched.Free = sketched.Free.Minus(gauged(t.load, t.next))
		}
		if h.closed || h.node.Spec.Unschedulable {
			sketched.Free = policy.Load{}
		}
		for _, taint := range h.node.Spec.Taints {
			sketched.Taints |= taints.add(taint)
		}
	}
	movable := lo.Keyify(s.movable())
	for i, h := range s.nodes {
		if !lo.HasKey(movable, h) {
			continue
		}
		hosts[i].Pods = lo.Map(h.tenants, func(t *tenant, _ int) policy.Pod {
			return policy.Pod{
				Load: gauged(t.load, t.next), Zonal: isZonal(t.next), Doubt: s.doubtOf(t), Tolerates: taints.toleratedBy(t.next),
			}
		})
		needed := labelsNeededOn(h)
		key := fmt.Sprint(h.pool.Name, needed)
		if !lo.HasKey(offers, key) {
			offers[key] = s.offersWith(h.pool.Name, needed)
		}
		hosts[i].Offers = offers[key]
	}
	return hosts
}

func (c *state) doubtOf(t *tenant) float64 {
	if c.rules.Now.IsZero() || t.pod.CreationTimestamp.IsZero() {
		return 1
	}
	return policy.DoubtOf(t.load, c.rules.Now.Sub(t.pod.CreationTimestamp.Time))
}

// taintBits gives each distinct taint a bit. Those past the 64th get none, and are left for packing to notice.
type taintBits []corev1.Taint

func (bits *taintBits) add(taint corev1.Taint) uint64 {
	i := slices.IndexFunc(*bits, func(other corev1.Taint) bool { return other.MatchTaint(&taint) && other.Value == taint.Value })
	if i < 0 && len(*bits) < 64 {
		i, *bits = len(*bits), append(*bits, taint)
	}
	if i < 0 {
		return 0
	}
	return 1 << i
}

func (bits *taintBits) toleratedBy(pod *corev1.Pod) (tolerated uint64) {
	for i := range *bits {
		if corev1helpers.TolerationsTolerateTaint(klog.Logger{}, pod.Spec.Tolerations, &(*bits)[i], true) {
			tolerated |= 1 << i
		}
	}
	return tolerated
}

func isZonal(pod *corev1.Pod) bool {
	return pod.Spec.NodeSelector[corev1.LabelTopologyZone] != "" ||
		slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return c.TopologyKey != corev1.LabelHostname }) ||
		slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
}

// labelsNeededOn returns the node's labels that its tenants select by.
func labelsNeededOn(h *host) map[string]string {
	var keys []string
	for _, t := range h.tenants {
		keys = slices.AppendSeq(keys, maps.Keys(t.next.Spec.NodeSelector))
		for _, term := range cluster.NodeTerms(&t.next.Spec) {
			for _, expression := range term.MatchExpressions {
				keys = append(keys, expression.Key)
			}
		}
	}
	return lo.PickByKeys(h.node.Labels, keys)
}

// offersWith returns what a pool can buy now that has no other value for any of the labels.
func (s *shrinker) offersWith(pool string, labels map[string]string) []policy.Offer {
	suits := func(t *instancetype.InstanceType, o *instancetype.Offering) bool {
		for key, value := range labels {
			own := map[string]string{corev1.LabelInstanceTypeStable: t.Name, constraints.LabelCapacityType: o.CapacityType}[key]
			if lo.CoalesceOrEmpty(own, o.Labels[key], t.Labels[key], value) != value {
				return false
			}
		}
		return !slices.ContainsFunc(s.rest.Unavailable, func(out model.Offering) bool {
			matches := func(pattern, value string) bool { return pattern == "" || pattern == value }
			return matches(out.InstanceType, t.Name) && matches(out.Zone, o.Zone) && matches(out.CapacityType, o.CapacityType)
		})
	}
	var offers []policy.Offer
	for price, allocatable := range s.Engine.Catalog.OnOffer(pool, suits) {
		offers = append(offers, policy.Offer{Price: price, Room: policy.LoadOf(allocatable)})
	}
	return policy.Frontier(offers)
}
