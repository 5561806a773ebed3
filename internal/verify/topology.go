package verify

import (
	"fmt"
	"strconv"
	"strings"
)

// checkTopology binds the pods in their order, then judges each once more with all the others in place.
func (c *Cluster) checkTopology(nodes []*node, order []*pod, relaxed map[*pod]bool, report reporter) {
	if len(c.rules.counters.all) == 0 {
		return
	}
	homes := make(map[*pod]*node, len(order))
	for _, n := range nodes {
		for _, p := range n.placed {
			homes[p] = n
		}
	}
	t := c.newTally(nodes)
	for _, p := range order {
		t.checkTurn(p, homes[p], !relaxed[p], report)
		t.add(p, homes[p], 1)
	}
	for _, p := range order {
		t.checkInPlace(p, homes[p], !relaxed[p], report)
	}
}

// checkTurn judges a pod that is about to be bound. Anti-affinity can wait, as order makes no difference to it.
func (t *tally) checkTurn(p *pod, n *node, strict bool, report reporter) {
	if key, broken := t.lonely(p, n); broken {
		report(RuleAffinity, "pod %q on node %q has no partner over %q at its turn", p.name, n.Name, key)
	}
	if key, broken := t.skewed(p, n, strict); broken {
		report(RuleSpread, "pod %q on node %q breaks its spread over %q at its turn", p.name, n.Name, key)
	}
}

// checkInPlace judges a pod that is in the tally with all the others.
func (t *tally) checkInPlace(p *pod, n *node, strict bool, report reporter) {
	t.add(p, n, -1)
	if key, broken := t.repelled(p, n); broken {
		report(RuleAntiAffinity, "pod %q on node %q shares its %q with a pod that it avoids or that avoids it", p.name, n.Name, key)
	}
	if key, broken := t.lonely(p, n); broken {
		report(RuleAffinity, "pod %q on node %q has no partner over %q with all pods in place", p.name, n.Name, key)
	}
	if strict {
		if key, broken := t.skewed(p, n, true); broken {
			report(RuleSpread, "pod %q on node %q breaks its spread over %q with all pods in place", p.name, n.Name, key)
		}
	}
	t.add(p, n, 1)
}

// topologyView describes all that checkTopology can see of a node, beside the pods placed on it.
func (c *Cluster) topologyView(n *node) string {
	var view strings.Builder
	for _, key := range c.rules.keys {
		value, ok := n.Labels[key]
		fmt.Fprintf(&view, "%q %t ", value, ok)
	}
	for _, s := range c.rules.scopes.all {
		view.WriteString(strconv.FormatBool(s.includes(n)))
	}
	for _, p := range n.residents {
		if len(p.repels) > 0 || len(c.rules.observersOf(p).counters) > 0 {
			fmt.Fprintf(&view, "%q ", p.name)
		}
	}
	return view.String()
}
