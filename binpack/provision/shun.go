package provision

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
)

// The scheduler places a replacement by its own scores, which may put it with all the other replicas.
// So the node that has those, or the nodes of their zone, are held for the moment that it takes.

const (
	// shunFor is how long a replacement may lack a node before it is better off with the others than nowhere.
	shunFor = 5 * time.Second
	// mostShunned is the size of the largest zone that is held. In a larger one, the scheduler's own spread does well enough.
	mostShunned = 16
)

// shun reports whether the move may begin: the nodes that its replacement must keep off are held, and its own place is not.
func (d *drainer) shun(ctx context.Context, v *view, at *clock, s *step, m *move, now *survey) bool {
	if d.guard.latest.AllowDowntime || !m.expected {
		return true
	}
	nodes := d.gatheringNodes(v, s, m, now)
	if d.loop.Bind == nil && d.isInTheWay(v, m, nodes) {
		m.shuns = nil
		return false
	}
	if len(m.shuns) == 0 {
		m.began = at.now
	}
	m.shuns = nodes
	held := true
	for _, name := range nodes {
		t := d.targets[name]
		if t == nil {
			t = d.targets.add(at, s.round, name)
		}
		if v.shunned[name] = true; !t.held && at.reached(t.calls.until) && !at.isPassOver() {
			d.setHold(ctx, at, t, true)
		}
		held = held && t.held && v.held[name]
	}
	return held
}

// gatheringNodes returns those on which the replacement would share a node, or newly a zone, with all replicas that stay.
func (d *drainer) gatheringNodes(v *view, s *step, m *move, now *survey) []string {
	homes := lo.Uniq(lo.FilterMap(now.replicas[m.service], func(pod *corev1.Pod, _ int) (string, bool) {
		node := pod.Spec.NodeName
		return node, v.nodes[node] != nil && !v.leaving[node] && idOf(pod) != m.id
	}))
	if len(homes) == 0 {
		return nil
	}
	zoneOf := func(node string) string { return lo.FromPtr(v.nodes[node]).Labels[corev1.LabelTopologyZone] }
	zone, planned := zoneOf(homes[0]), lo.FromPtr(d.places[m.id.name]).node
	// A plan may leave the parting to a replica that moves later.
	isLast := !slices.ContainsFunc(s.moves, func(other *move) bool { return other != m && other.service == m.service && !other.evicted })
	inZone := slices.Sorted(slices.Values(lo.Filter(lo.Keys(v.nodes), func(node string, _ int) bool { return zoneOf(node) == zone && d.isOpen(v, node) })))
	leavesZone := zoneOf(planned) != zone || isLast && zoneOf(m.pod.Spec.NodeName) != zone
	switch {
	case zone != "" && leavesZone && lo.Every(inZone, homes) && len(inZone) <= mostShunned:
		return inZone
	case len(homes) == 1 && (planned != homes[0] || isLast) && d.isOpen(v, homes[0]):
		return homes
	}
	return nil
}

// isInTheWay reports whether a move's place is held for another, or it would hold the place of one that is under way.
func (d *drainer) isInTheWay(v *view, m *move, shuns []string) bool {
	placeOf := func(s *step, m *move) string {
		for id, replaced := range s.replacements {
			if replaced == m {
				return lo.FromPtr(d.places[id.name]).node
			}
		}
		return lo.FromPtr(d.places[m.id.name]).node
	}
	own := lo.FromPtr(d.places[m.id.name]).node
	if t := d.targets[own]; t != nil && (t.held || v.held[own]) && !slices.Contains(shuns, own) {
		return true
	}
	return len(shuns) > 0 && slices.ContainsFunc(d.steps, func(s *step) bool {
		return slices.ContainsFunc(s.moves, func(other *move) bool {
			underWay := other.evicted && !other.settled && v.taken.Sub(other.began) < shunFor || len(other.shuns) > 0
			return other != m && underWay && slices.Contains(shuns, placeOf(s, other))
		})
	})
}

// unshun lets the nodes be released that no replacement has to keep off any more.
func (d *drainer) unshun(v *view, at *clock) {
	for _, s := range d.steps {
		placed := map[*move]bool{}
		for id, m := range s.replacements {
			placed[m] = v.pending[id.name] == nil
		}
		for _, m := range s.moves {
			// A StatefulSet makes the new pod only once the old one is gone.
			waitsForOld := m.evicted && m.expected && m.gone.IsZero() && m.service.Kind == "StatefulSet"
			if len(m.shuns) > 0 && (placed[m] || !waitsForOld && at.reached(lo.Latest(m.began, m.gone).Add(shunFor))) {
				m.shuns = nil
			}
			for _, name := range m.shuns {
				v.shunned[name] = true
			}
		}
	}
}
