package verify

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// A tally is the state that spread and pod affinity read: how many pods each counter has in each domain.
type tally struct {
	cluster *Cluster
	nodes   []*node
	// counts has no entry for a domain without pods.
	counts  map[*counter]map[string]int
	domains map[domainsKey][]string
}

type domainsKey struct {
	scope  *scope
	key    string
	strict bool
}

// newTally starts with the nodes' residents. All nodes are there from the start.
func (c *Cluster) newTally(nodes []*node) *tally {
	t := &tally{cluster: c, nodes: nodes, counts: map[*counter]map[string]int{}, domains: map[domainsKey][]string{}}
	for _, n := range nodes {
		for _, p := range n.residents {
			t.add(p, n, 1)
		}
	}
	return t
}

// add binds a pod with a change of 1, and unbinds it with -1.
func (t *tally) add(p *pod, n *node, change int) {
	for _, counter := range t.cluster.rules.observersOf(p).counters {
		t.count(counter, n, change)
	}
	for _, r := range p.repels {
		t.count(r.holders, n, change)
	}
}

func (t *tally) count(counter *counter, n *node, change int) {
	domain, ok := n.Labels[counter.key]
	if !ok || !counter.scope.includes(n) {
		return
	}
	counts := t.counts[counter]
	if counts == nil {
		counts = map[string]int{}
		t.counts[counter] = counts
	}
	if counts[domain] += change; counts[domain] == 0 {
		delete(counts, domain)
	}
}

// near returns the count in the node's domain, and 0 if it has none.
func (t *tally) near(counter *counter, n *node) int {
	if domain, ok := n.Labels[counter.key]; ok {
		return t.counts[counter][domain]
	}
	return 0
}

// The methods below judge a pod that is not in the tally. Each returns the key of a broken rule and true, or false.

func (t *tally) repelled(p *pod, n *node) (string, bool) {
	for _, r := range p.repels {
		if t.near(r.targets, n) > 0 {
			return r.targets.key, true
		}
	}
	for _, r := range t.cluster.rules.observersOf(p).repulsions {
		if t.near(r.holders, n) > 0 {
			return r.holders.key, true
		}
	}
	return "", false
}

func (t *tally) lonely(p *pod, n *node) (string, bool) {
	if len(p.partners) == 0 {
		return "", false
	}
	first := p.partners[0].counts(p) && !slices.ContainsFunc(p.partners, func(c *counter) bool { return len(t.counts[c]) > 0 })
	for _, counter := range p.partners {
		if _, ok := n.Labels[counter.key]; !ok || !first && t.near(counter, n) == 0 {
			return counter.key, true
		}
	}
	return "", false
}

func (t *tally) skewed(p *pod, n *node, strict bool) (string, bool) {
	for _, s := range p.spreads {
		here := t.near(s.counter, n)
		if s.counts(p) {
			here++
		}
		if _, ok := n.Labels[s.key]; !ok || here > s.maxSkew && here-t.lowest(s, strict) > s.maxSkew {
			return s.key, true
		}
	}
	return "", false
}

func (t *tally) lowest(s spread, strict bool) int {
	if strict && s.key == corev1.LabelHostname {
		return 0
	}
	domains := t.domainsOf(domainsKey{s.scope, s.key, strict})
	if len(domains) < max(1, s.minDomains) || len(t.counts[s.counter]) < len(domains) {
		return 0
	}
	lowest := math.MaxInt
	for _, domain := range domains {
		lowest = min(lowest, t.counts[s.counter][domain])
	}
	return lowest
}

func (t *tally) domainsOf(of domainsKey) []string {
	domains, known := t.domains[of]
	if known {
		return domains
	}
	for _, n := range t.nodes {
		if of.scope.includes(n) {
			domains = append(domains, n.Labels[of.key])
		}
	}
	if of.strict {
		domains = append(domains, t.cluster.domainsOnOffer(of.scope, of.key)...)
	}
	slices.Sort(domains)
	t.domains[of] = slices.Compact(domains)
	return t.domains[of]
}
