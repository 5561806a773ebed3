package compile

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/bitset"
	"github.com/nodepack/nodepack/internal/solver"
)

// everywhere is the key of the layout that has the whole cluster as its one domain.
const everywhere = "\x00all"

// A layout divides the eligible targets by the value of a label.
type layout struct {
	key string
	// eligible is nil for all targets. onOffer holds the offers whose domains strict spread counts.
	eligible, onOffer bitset.Set
	// domains is indexed by target.
	domains []int32
	offered []bool
}

// A counterKey is all that tells one counter from another.
type counterKey struct {
	rule                    solver.Rule
	layout, max, minDomains int
	soft                    bool
	siblings                string
	// One of these says which pods feed it.
	selector *podSelector
	token    token
	volume   *volume
	ban      ban
}

type counter struct {
	counterKey
	cause Cause
	// text or topology describes the rule.
	text     string
	topology *topologyRule
}

func (k *counter) String() string {
	if k.topology != nil {
		return k.topology.String()
	}
	return k.text
}

func (c *Compiled) counter(key counterKey, text string, cause Cause) (k int, created bool) {
	if k, known := c.counterIndex[key]; known {
		return k, false
	}
	k = len(c.counters)
	c.counterIndex[key], c.counters = k, append(c.counters, counter{counterKey: key, text: text, cause: cause})
	c.problem.Counters = append(c.problem.Counters, solver.Counter{Rule: key.rule, Layout: key.layout, Max: key.max, MinDomains: key.minDomains, Soft: key.soft})
	return k, true
}

func (c *Compiled) plainLayout(key string) int { return c.layout(layout{key: key}) }

// spreadLayout applies a constraint's node policies, and leaves out nodes that lack the key of any of its siblings.
func (c *Compiled) spreadLayout(w *workload, r *topologyRule) int {
	l := layout{key: r.keys[0], eligible: c.all.Clone()}
	for i := range w.rules {
		if other := &w.rules[i]; other.rule == solver.Spread && (!other.soft || other == r) {
			l.eligible.Keep(c.having(other.keys[0]))
		}
	}
	selected, tolerated := c.selectedBy(&w.pod.Spec), c.toleratedBy(w.pod.Spec.Tolerations)
	if policy := r.spread.NodeAffinityPolicy; policy == nil || *policy == corev1.NodeInclusionPolicyHonor {
		l.eligible.Keep(selected)
	}
	if policy := r.spread.NodeTaintsPolicy; policy != nil && *policy == corev1.NodeInclusionPolicyHonor {
		for _, group := range c.untolerated(w.pod.Spec.Tolerations, false) {
			if !group.cordon {
				l.eligible.Drop(group.targets)
			}
		}
	}
	if l.key != corev1.LabelHostname {
		l.onOffer = selected.Keep(tolerated).Keep(l.eligible).Keep(c.available)
	}
	return c.layout(l)
}

func (c *Compiled) layout(l layout) int {
	id := l.onOffer.AppendKey(appendBool(l.eligible.AppendKey(appendStrings(nil, l.key)), l.onOffer != nil))
	index, known := c.layoutIndex[string(id)]
	if known {
		return index
	}
	c.findDomains(&l)
	// Different tolerations or selectors often give the same division.
	sameAs := func(other layout) bool {
		return (other.key == corev1.LabelHostname) == (l.key == corev1.LabelHostname) && slices.Equal(other.offered, l.offered) && slices.Equal(other.domains, l.domains)
	}
	if index = slices.IndexFunc(c.layouts, sameAs); index < 0 {
		index, c.layouts = len(c.layouts), append(c.layouts, l)
	}
	c.layoutIndex[string(id)] = index
	return index
}

func (c *Compiled) findDomains(l *layout) {
	l.domains = make([]int32, c.size)
	if l.key == corev1.LabelHostname || l.key == everywhere {
		l.offered = []bool{false}
	} else {
		offers, nodes := c.offerColumn(constraints.Requirement{Key: l.key, Operator: corev1.NodeSelectorOpExists}), c.nodeColumn(l.key)
		copy(l.domains, offers.ids)
		ids, count := make([]int32, len(nodes.values)), int32(len(offers.values))
		for i, value := range nodes.values {
			id, shared := offers.index[value]
			if ids[i] = id; !shared {
				ids[i], count = count, count+1
			}
		}
		for i, id := range nodes.ids {
			if l.domains[c.offerCount()+i] = -1; id >= 0 {
				l.domains[c.offerCount()+i] = ids[id]
			}
		}
		l.offered = make([]bool, count)
	}
	if l.eligible != nil {
		for target := range c.all.Clone().Drop(l.eligible).All() {
			l.domains[target] = -1
		}
	}
	for target := range l.onOffer.All() {
		if target < c.offerCount() && !slices.Contains(c.table.setupOf(target).invented, l.key) {
			l.offered[l.domains[target]] = true
		}
	}
}

// A partition numbers the groups of things that no test so far tells apart, in order of first appearance.
type partition struct {
	group []int32
	count int
}

func newPartition(size int) *partition { return &partition{group: make([]int32, size), count: 1} }

// refine splits the groups by a value from -1 up to values-1.
func (p *partition) refine(values int, valueOf func(i int) int32) {
	const denseUpTo = 1 << 18
	var sparse map[int]int32
	var dense []int32
	if size := p.count * (values + 1); size <= denseUpTo {
		dense = make([]int32, size)
	} else {
		sparse = map[int]int32{}
	}
	count := int32(0)
	for i, group := range p.group {
		key := int(group)*(values+1) + int(valueOf(i)) + 1
		switch {
		case dense == nil:
			if sparse[key] == 0 {
				count++
				sparse[key] = count
			}
			p.group[i] = sparse[key] - 1
		case dense[key] == 0:
			count++
			dense[key], p.group[i] = count, count-1
		default:
			p.group[i] = dense[key] - 1
		}
	}
	p.count = cmp.Or(int(count), 1)
}

func (p *partition) refineBy(set bitset.Set) {
	if n := set.Count(); n > 0 && set.FirstMissing() < len(p.group) {
		p.refine(1, func(i int) int32 { return int32(set[i>>6]>>(i&63)&1) - 1 })
	}
}

// findSites groups the targets that lie in the same domain of every layout.
func (c *Compiled) findSites() *partition {
	sites := newPartition(c.size)
	for _, l := range c.layouts {
		sites.refine(len(l.offered), func(target int) int32 { return l.domains[target] })
	}
	for _, l := range c.layouts {
		out := solver.Layout{PerNode: l.key == corev1.LabelHostname, Domain: make([]int, sites.count), Offered: l.offered}
		for target, site := range sites.group {
			out.Domain[site] = int(l.domains[target])
		}
		c.problem.Layouts = append(c.problem.Layouts, out)
	}
	return sites
}
