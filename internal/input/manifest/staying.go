package manifest

import (
	"cmp"
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// A Stay is a node that a plan from scratch cannot replace. It keeps its pods.
type Stay struct {
	Node   string
	Reason string
	Pods   []string
}

// findStaying decides which nodes stay in a request from scratch. The others are only samples of their pools.
func (b *builder) findStaying(s *supply) {
	c, pods := b.out, lo.Filter(all[*corev1.Pod](b.reader), func(pod *corev1.Pod, _ int) bool { return !cluster.Finished(pod) && cluster.NeedsPlace(pod) })
	snapshot := cluster.Snapshot{Nodes: c.Nodes, Claims: all[*corev1.PersistentVolumeClaim](b.reader), StorageClasses: all[*storagev1.StorageClass](b.reader)}
	pools := cluster.NewPools(c.Pools)
	lessons := snapshot.Learn(cluster.Supply{Pools: pools, Type: cluster.NewPrices(s.catalog).Type, HasLabel: s.keys().Has})
	claims := lo.KeyBy(snapshot.WithFreshScratch(pods), func(claim *corev1.PersistentVolumeClaim) string { return cluster.Key(claim) })
	onNode := lo.GroupBy(pods, func(pod *corev1.Pod) string { return pod.Spec.NodeName })
	for _, node := range c.Nodes {
		why := s.whyIrreplaceable(node, c.Pools)
		like := s.successorOf(node, cmp.Or(pools.Of(node), &constraints.Pool{Name: "default"}), lessons)
		for _, pod := range onNode[node.Name] {
			if why == "" && b.suits(node, pod, claims) && !b.suits(like, pod, claims) {
				why = fmt.Sprintf("pod %s needs this node, or a label of it that no new node would have", cluster.Key(pod))
			}
		}
		if why == "" {
			c.Request.Samples = append(c.Request.Samples, node)
			continue
		}
		names := lo.Map(onNode[node.Name], func(pod *corev1.Pod, _ int) string { return cluster.Key(pod) })
		c.Request.Nodes, c.Staying = append(c.Request.Nodes, node), append(c.Staying, Stay{node.Name, why, names})
		if nodelabel.IsControlPlane(node.Labels) {
			c.Request.Closed = append(c.Request.Closed, node.Name)
		}
	}
}

func (s *supply) whyIrreplaceable(node *corev1.Node, pools []constraints.Pool) string {
	switch system := nodelabel.OS(node.Labels); {
	case nodelabel.IsControlPlane(node.Labels):
		return "it is part of the control plane"
	case nodelabel.IsVirtual(node):
		return "it is a virtual node, and no machine"
	case system != string(corev1.Linux) && !s.offers(corev1.LabelOSStable, system) && !lo.SomeBy(pools, func(p constraints.Pool) bool { return p.OS == system }):
		return "the catalog has no prices for " + system
	default:
		return ""
	}
}

// successorOf returns a node without its name, and with only the labels that a new one can have.
func (s *supply) successorOf(node *corev1.Node, pool *constraints.Pool, lessons *cluster.Lessons) *corev1.Node {
	offering := map[string]string{}
	for key, scope := range map[string]nodelabel.Scope{
		corev1.LabelInstanceTypeStable: nodelabel.OfType, corev1.LabelTopologyZone: nodelabel.OfZone, constraints.LabelCapacityType: nodelabel.OfCapacityType,
	} {
		offering[key] = lo.Ternary(s.offers(key, scope.Of(node.Labels)), scope.Of(node.Labels), "another")
	}
	learned := lessons.Pools[pool.Name].LabelsFor(offering)
	kept := lo.PickBy(node.Labels, func(key, value string) bool {
		if key = nodelabel.Original(key); s.offers(key, anyValue) {
			return key == corev1.LabelOSStable || s.offers(key, value)
		}
		return lo.HasKey(learned, key) || cluster.Mentions(pool, key) || key == cluster.LabelRegistered || key == cluster.LabelInitialized
	})
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a new node", Labels: labels.Merge(kept, labels.Set{corev1.LabelHostname: "new"})}}
}

// suits reports whether a node has the name and the labels that a pod and its volumes ask for.
func (b *builder) suits(node *corev1.Node, pod *corev1.Pod, claims map[string]*corev1.PersistentVolumeClaim) bool {
	if selected, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !selected {
		return false
	}
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		if key := spread.TopologyKey; spread.WhenUnsatisfiable == corev1.DoNotSchedule && key != corev1.LabelTopologyZone && !lo.HasKey(node.Labels, key) {
			return false
		}
	}
	return lo.EveryBy(pod.Spec.Volumes, func(v corev1.Volume) bool {
		name := lo.FromPtr(v.PersistentVolumeClaim).ClaimName
		if v.Ephemeral != nil {
			name = pod.Name + "-" + v.Name
		}
		bound := lo.FromPtr(claims[pod.Namespace+"/"+name]).Spec.VolumeName
		volume := find[*corev1.PersistentVolume](b.reader, Workload{Kind: "PersistentVolume", Name: bound})
		if required := lo.FromPtr(lo.FromPtr(volume).Spec.NodeAffinity).Required; required != nil {
			reached, _ := nodeaffinity.NewLazyErrorNodeSelector(required).Match(node)
			return reached
		}
		return true
	})
}
