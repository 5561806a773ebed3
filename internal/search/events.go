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
	"github.com/nodepack/nodepack/internal/model/units"
)

// An event is something that the cluster must have room for: the loss of a node or a zone, or growth.
type event struct {
	guarantee model.Guarantee
	// key and value are the label of the nodes that go, if any do.
	key, value string
	// arrivals need room. standsFor has, by name, the pod that would be exempt for each, even once it is.
	arrivals  []model.Arrival
	standsFor map[string]string
	// homes has each arrival's node from the last time that all found one. To check them is less work than to find them.
	homes map[string]string
	// purchases counts those made for this event.
	purchases int
}

func newEvent(guarantee model.Guarantee, key, value string) *event {
	return &event{guarantee: guarantee, key: key, value: value, standsFor: map[string]string{}}
}

func (ev *event) takes(node *corev1.Node) bool {
	return ev.key != "" && labelOf(node, ev.key) == ev.value
}

// lost names the nodes that are gone after the event.
func (ev *event) lost(c *candidate) sets.Set[string] {
	if ev.key == corev1.LabelHostname {
		return c.emptied.Clone().Insert(ev.value)
	}
	return c.emptied.Clone().Insert(cluster.Names(lo.Filter(c.everyNode(), func(node *corev1.Node, _ int) bool { return ev.takes(node) }))...)
}

func names(arrivals []model.Arrival) []string {
	return lo.Map(arrivals, func(a model.Arrival, _ int) string { return a.Name })
}

// subjects counts the pods that the event could exempt.
func (ev *event) subjects() int { return len(lo.Uniq(lo.Values(ev.standsFor))) }

// losses returns an event for each node or zone, the largest first.
func (g *guard) losses(c *candidate) []*event {
	if g.Survive == "" {
		return nil
	}
	onNode := lo.GroupBy(c.snapshot.WithoutPlaceholders().Pods, func(pod *corev1.Pod) string { return pod.Spec.NodeName })
	templates := c.snapshot.Templates()
	claims := lo.KeyBy(c.snapshot.Claims, func(claim *corev1.PersistentVolumeClaim) string { return cluster.Key(claim) })
	domains, sizes := lo.GroupBy(c.staying, func(node *corev1.Node) string { return labelOf(node, g.Survive) }), map[*event]int64{}
	var events []*event
	for _, name := range slices.Sorted(maps.Keys(domains)) {
		ev := newEvent(survival(g.Survive), g.Survive, name)
		for _, node := range domains[name] {
			sizes[ev] += milliCPU(node)
			for _, pod := range onNode[node.Name] {
				if !cluster.NeedsPlace(pod) {
					continue
				}
				successor := model.Arrival{Name: cluster.Key(pod), Like: templates.Successor(pod)}
				staysWithGang := g.Survive == corev1.LabelHostname && g.engine.Directions[successor.Name].Key == corev1.LabelTopologyZone
				if staysWithGang || willHaveZonalDisk(pod, claims) {
					successor.Zone = labelOf(node, corev1.LabelTopologyZone)
				}
				ev.add(c, successor, successor.Name)
			}
		}
		ev.sort()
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
func (g *guard) growth(c *candidate) []*event {
	if g.Growth == 0 && len(g.snapshot.Headroom) == 0 {
		return nil
	}
	ev, templates := newEvent(headroom, "", ""), c.snapshot.Templates()
	// No real pod's name has a plus.
	for i, pod := range g.snapshot.Headroom {
		name := cluster.Key(pod)
		ev.add(c, model.Arrival{Name: fmt.Sprintf("%s+room%d", name, i), Like: templates.Successor(pod), OwnClaims: true}, name)
	}
	for _, pods := range c.workloads(c.snapshot.WithoutPlaceholders().Pods) {
		first := slices.MinFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
		name, like := cluster.Key(first), templates.Successor(first)
		for i := range int(math.Ceil(units.Tidy(g.Growth * float64(len(pods))))) {
			ev.add(c, model.Arrival{Name: fmt.Sprintf("%s+%d", name, i+1), Like: like, OwnClaims: true}, name)
		}
	}
	ev.sort()
	return []*event{ev}
}

func (ev *event) add(c *candidate, a model.Arrival, standsFor string) {
	ev.standsFor[a.Name] = standsFor
	if len(a.Like.Spec.ResourceClaims) > 0 {
		c.exempt(standsFor, ev.guarantee, "no spare room is kept for device claims")
		return
	}
	ev.arrivals = append(ev.arrivals, a)
}

func (ev *event) sort() {
	slices.SortFunc(ev.arrivals, func(a, b model.Arrival) int { return strings.Compare(a.Name, b.Name) })
}

// giveUp exempts the arrivals for which not even new nodes would do, given the reason for each by name.
func (ev *event) giveUp(c *candidate, reasons map[string]string) {
	who := "one more like it"
	if ev.key != "" {
		who = "without its " + domainName(ev.key) + " it"
	}
	ev.arrivals = lo.Reject(ev.arrivals, func(a model.Arrival, _ int) bool {
		reason, given := reasons[a.Name]
		if given {
			c.unprotected++
			c.exempt(ev.standsFor[a.Name], ev.guarantee, who+" has no place: "+reason)
		}
		return given
	})
}

// sample returns one arrival in so many, evenly from the largest down. The largest are those that a search leaves out.
func (ev *event) sample(every int) (sample []model.Arrival) {
	arrivals := largestFirst(ev.arrivals, func(a model.Arrival) *corev1.Pod { return a.Like })
	for i := 0; i < len(arrivals); i += every {
		sample = append(sample, arrivals[i])
	}
	return sample
}

// roomFor reserves room like that of some arrivals.
func roomFor(arrivals []model.Arrival) []model.Reservation {
	return lo.Map(arrivals, func(a model.Arrival, _ int) model.Reservation {
		return model.Reservation{Like: a.Like, Count: 1, Zone: a.Zone}
	})
}

// zoneGone returns a request in which nothing can be bought in the lost zone, if there is one.
func (ev *event) zoneGone(s cluster.Snapshot) cluster.Snapshot {
	if ev.key == corev1.LabelTopologyZone && ev.value != "" {
		s.Unavailable = append(slices.Clip(s.Unavailable), model.Offering{Zone: ev.value})
	}
	return s
}

// forForecast returns the cluster once the event has come, as kube-scheduler would see it, and the names of its pending pods.
func (ev *event) forForecast(c *candidate) (cluster.Snapshot, []string) {
	s, lost := c.snapshot.WithoutPlaceholders(), ev.lost(c)
	s.Nodes = lo.Reject(s.Nodes, func(node *corev1.Node, _ int) bool { return lost.Has(node.Name) })
	s.Launching = lo.Reject(s.Launching, func(launch model.Launch, _ int) bool { return lost.Has(launch.Name) })
	s.Pods = lo.Reject(s.Pods, func(pod *corev1.Pod, _ int) bool { return lost.Has(pod.Spec.NodeName) })
	for _, a := range ev.arrivals {
		pod := *a.Like
		_, pod.Name, _ = strings.Cut(a.Name, "/")
		if a.OwnClaims {
			pod.Spec.Volumes = lo.Filter(pod.Spec.Volumes, func(v corev1.Volume, _ int) bool { return v.PersistentVolumeClaim == nil })
		}
		s.Pods = append(s.Pods, &pod)
	}
	return s, names(ev.arrivals)
}
