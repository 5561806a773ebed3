package verify

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// findOrder returns an order in which the pods of a whole purchase can be bound, if the purchase is valid.
func (s *search) findOrder(p *purchase) ([]string, bool) {
	t := p.tally
	t.nodes = p.nodes
	clear(t.domains)
	var pods []*pod
	var homes []*node
	for _, n := range p.nodes {
		for _, placed := range n.placed {
			if !passes(func(report reporter) { t.checkInPlace(placed, n, !s.relaxed[placed], report) }) {
				return nil, false
			}
			pods, homes = append(pods, placed), append(homes, n)
		}
	}
	// Working backwards: a pod can come last if it passes with all the rest in place.
	order, deadEnds := make([]string, len(pods)), map[podSet]bool{}
	var unbind func(bound podSet, count int) bool
	unbind = func(bound podSet, count int) bool {
		s.steps--
		found := count == 0
		for i := 0; i < len(pods) && !found && !deadEnds[bound]; i++ {
			if bound&(1<<i) != 0 {
				t.add(pods[i], homes[i], -1)
				order[count-1] = pods[i].name
				found = passes(func(report reporter) { t.checkTurn(pods[i], homes[i], !s.relaxed[pods[i]], report) }) && unbind(bound&^(1<<i), count-1)
				t.add(pods[i], homes[i], 1)
			}
		}
		deadEnds[bound] = !found
		return found
	}
	return order, unbind(1<<len(pods)-1, len(pods))
}

// strandsAPod reports whether a pod lacks a partner whichever new nodes are bought.
func (s *search) strandsAPod(nodes []*node) bool {
	for _, home := range nodes {
		for _, p := range home.placed {
			if len(p.partners) == 0 {
				continue
			}
			isPartner := func(other *pod) bool { return other != p && p.partners[0].counts(other) }
			hostsPartner := func(n *node) bool {
				return slices.ContainsFunc(n.placed, isPartner) || slices.ContainsFunc(n.residents, isPartner)
			}
			if slices.ContainsFunc(s.daemons, func(d *daemon) bool { return isPartner(d.pod) }) {
				continue // that depends on what is bought
			}
			needsOneAtHome := slices.ContainsFunc(p.partners, func(c *counter) bool { return c.key == corev1.LabelHostname })
			anywhere := slices.ContainsFunc(nodes, hostsPartner)
			if !anywhere && !p.partners[0].counts(p) || anywhere && needsOneAtHome && home.isNew && !hostsPartner(home) {
				return true
			}
		}
	}
	return false
}

func (t *tally) addNode(n *node, change int) {
	for _, p := range slices.Concat(n.residents, n.placed) {
		t.add(p, n, change)
	}
}

// hopeless reports whether a pod in the tally breaks a rule that no further node or pod can mend.
func (t *tally) hopeless(p *pod, n *node, strict bool) bool {
	for _, s := range p.spreads {
		if !s.scope.includes(n) || strict && s.key == corev1.LabelHostname && t.near(s.counter, n) > s.maxSkew {
			return true
		}
	}
	if slices.ContainsFunc(p.partners, func(c *counter) bool { _, ok := n.Labels[c.key]; return !ok }) {
		return true
	}
	t.add(p, n, -1)
	defer t.add(p, n, 1)
	_, broken := t.repelled(p, n)
	return broken
}
