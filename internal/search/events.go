package search

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// An event is something that the cluster must have room for: the loss of a node or a zone, or growth.
type event struct {
	guarantee model.Guarantee
	// key and value are the label of the nodes that go, if any do.
	key, value string
	// pods need room, by name. They are not the cluster's own pods, so standsFor has the one that each would exempt.
	pods      map[string]*corev1.Pod
	standsFor map[string]string
	// zone is where the pods have been running.
	zone string
	// homes has each pod's node from the last time that all found one. To check them is less work than to find them.
	homes map[string]string
	// purchases counts those made for this event.
	purchases int
}

func newEvent(guarantee model.Guarantee, key, value string) *event {
	return &event{guarantee: guarantee, key: key, value: value, pods: map[string]*corev1.Pod{}, standsFor: map[string]string{}}
}

func (ev *event) takes(node *corev1.Node) bool {
	return ev.key != "" && labelOf(node, ev.key) == ev.value
}

// lostZone returns the zone that goes, or "".
func (ev *event) lostZone() string {
	return lo.Ternary(ev.key == corev1.LabelTopologyZone, ev.value, "")
}

// tight is how many pods an event may have before it is played out with one more for each so many.
// Whoever packs them after a real loss must not need a lucky order.
const tight = 100

// addMargin adds ballast, from the largest pods down.
func (ev *event) addMargin() {
	pods := lo.Map(ev.names(), func(name string, _ int) *corev1.Pod { return ev.pods[name] })
	slices.SortStableFunc(pods, largerFirst)
	for i := tight / 4; i < len(pods) && len(pods) > tight/2; i += tight {
		extra := ballast(pods[i], "margin")
		ev.pods[cluster.Key(extra)] = extra
	}
}

func (ev *event) names() []string { return slices.Sorted(maps.Keys(ev.pods)) }

// losses returns an event for each node or zone that has pods, the largest first.
func (g *guard) losses(o *outcome) []*event {
	if g.Survive == "" {
		return nil
	}
	onNode, templates := lo.GroupBy(o.snapshot.Pods, func(pod *corev1.Pod) string { return pod.Spec.NodeName }), o.snapshot.Templates()
	claims := lo.KeyBy(o.snapshot.Claims, func(claim *corev1.PersistentVolumeClaim) string { return cluster.Key(claim) })
	domains, sizes := lo.GroupBy(o.staying, func(node *corev1.Node) string { return labelOf(node, g.Survive) }), map[*event]int64{}
	var events []*event
	for _, name := range slices.Sorted(maps.Keys(domains)) {
		ev := newEvent(survival(g.Survive), g.Survive, name)
		for _, node := range domains[name] {
			ev.zone = labelOf(node, corev1.LabelTopologyZone)
			sizes[ev] += milliCPU(node)
			for _, pod := range lo.Filter(onNode[node.Name], func(pod *corev1.Pod, _ int) bool { return cluster.NeedsPlace(pod) }) {
				next := templates.Successor(pod)
				rename(next, "again")
				if willHaveZonalDisk(pod, claims) {
					next = inZone(next, ev.zone)
				}
				ev.add(o, next, cluster.Key(pod))
			}
		}
		ev.addMargin()
		events = append(events, ev)
	}
	slices.SortStableFunc(events, func(a, b *event) int { return cmp.Compare(sizes[b], sizes[a]) })
	return events
}

// willHaveZonalDisk reports whether the pod has a claim that will get its volume where the pod first runs.
func willHaveZonalDisk(pod *corev1.Pod, claims map[string]*corev1.PersistentVolumeClaim) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		if v.PersistentVolumeClaim == nil {
			return false
		}
		claim := claims[cluster.Namespace(pod)+"/"+v.PersistentVolumeClaim.ClaimName]
		return claim != nil && claim.Spec.VolumeName == "" && !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany)
	})
}

// growth returns the event, if any, in which every controller grows at once, and the pods that only keep room arrive.
func (g *guard) growth(o *outcome) []*event {
	if g.Growth == 0 && len(g.snapshot.Headroom) == 0 {
		return nil
	}
	ev, templates := newEvent(headroom, "", ""), o.snapshot.Templates()
	for i, pod := range g.snapshot.Headroom {
		ev.add(o, another(templates.Successor(pod), fmt.Sprint("room ", i)), cluster.Key(pod))
	}
	for _, pods := range o.workloads() {
		first := slices.MinFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
		for i := range int(math.Ceil(Tidy(g.Growth * float64(len(pods))))) {
			ev.add(o, another(templates.Successor(first), fmt.Sprint("growth ", i)), cluster.Key(first))
		}
	}
	ev.addMargin()
	return []*event{ev}
}

// rename gives a pod a name that no real one has. Its ephemeral volumes are thereby new ones.
func rename(pod *corev1.Pod, tag string) { pod.Name += " (" + tag + ")" }

// another returns one more pod like the given one. It would have claims of its own, of which nothing is known.
func another(pod *corev1.Pod, tag string) *corev1.Pod {
	next := new(*pod)
	rename(next, tag)
	next.Spec.Volumes = lo.Filter(pod.Spec.Volumes, func(v corev1.Volume, _ int) bool { return v.PersistentVolumeClaim == nil })
	return next
}

// ballast returns a pod that takes the same room on the same kinds of node, and has nothing to do with other pods.
func ballast(pod *corev1.Pod, tag string) *corev1.Pod {
	next := another(pod, tag)
	next.Labels, next.OwnerReferences, next.Spec.Priority = nil, nil, new(int32(math.MinInt32))
	if next.Spec.TopologySpreadConstraints = nil; next.Spec.Affinity != nil {
		next.Spec.Affinity = &corev1.Affinity{NodeAffinity: next.Spec.Affinity.NodeAffinity}
	}
	return next
}

func inZone(pod *corev1.Pod, zone string) *corev1.Pod {
	next := *pod
	if zone != "" {
		next.Spec.NodeSelector = lo.Assign(pod.Spec.NodeSelector, map[string]string{corev1.LabelTopologyZone: zone})
	}
	return &next
}

func (ev *event) add(o *outcome, pod *corev1.Pod, standsFor string) {
	if len(pod.Spec.ResourceClaims) > 0 {
		o.exempt(standsFor, ev.guarantee, "no spare room is kept for device claims")
		return
	}
	// Only kube-scheduler's own choices depend on the owner. It is wasted work to part replicas that are never bound.
	if !o.engine.Unsteered {
		pod.OwnerReferences = nil
	}
	ev.pods[cluster.Key(pod)], ev.standsFor[cluster.Key(pod)] = pod, standsFor
}

// giveUp exempts a pod for which not even new nodes would do.
func (ev *event) giveUp(o *outcome, pod, reason string) {
	if delete(ev.pods, pod); ev.standsFor[pod] == "" {
		return
	}
	o.unprotected++
	who := "one more like it"
	if ev.key != "" {
		who = "without its " + domainName(ev.key) + " it"
	}
	o.exempt(ev.standsFor[pod], ev.guarantee, who+" has no place: "+reason)
}

// after returns the cluster once the event has come, and the nodes that it took.
func (ev *event) after(o *outcome) (cluster.Snapshot, []*corev1.Node) {
	s := o.snapshot
	lost := lo.Filter(o.everyNode(), func(node *corev1.Node, _ int) bool { return ev.takes(node) })
	gone := sets.New(lo.Map(lost, func(node *corev1.Node, _ int) string { return node.Name })...)
	s.Pods = append(lo.Reject(s.Pods, func(pod *corev1.Pod, _ int) bool { return gone.Has(pod.Spec.NodeName) }), lo.Values(ev.pods)...)
	s.Launching = lo.Reject(s.Launching, func(launch model.Launch, _ int) bool { return gone.Has(launch.Name) })
	s.Nodes = lo.Reject(s.Nodes, func(node *corev1.Node, _ int) bool { return gone.Has(node.Name) })
	return s, lost
}

// forBuying returns the cluster after the event. What is bought for it is bought today, so the lost nodes
// stay to be charged to the limits. They have no room, and no zone if that is lost.
func (ev *event) forBuying(o *outcome) cluster.Snapshot {
	s, lost := ev.after(o)
	s = s.Closing(cluster.Names(lost)...)
	for _, node := range lost {
		if ev.lostZone() != "" {
			node = new(*node)
			node.Labels = lo.OmitBy(node.Labels, func(key, _ string) bool { return nodelabel.Original(key) == corev1.LabelTopologyZone })
		}
		s.Nodes = append(s.Nodes, node)
	}
	if ev.lostZone() != "" {
		s.Unavailable = append(slices.Clip(s.Unavailable), model.Offering{Zone: ev.lostZone()})
	}
	return s
}
