package compile

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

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

// layouts holds each distinct layout once.
type layouts struct {
	targets *targets
	list    []layout
	index   map[string]int
}

// plain returns the layout of all targets by a label.
func (ls *layouts) plain(key string) int { return ls.add(layout{key: key}) }

func (l *layout) perNode() bool { return l.key == corev1.LabelHostname }

func (ls *layouts) add(l layout) int {
	id := l.onOffer.AppendKey(appendBool(l.eligible.AppendKey(appendStrings(nil, l.key)), l.onOffer != nil))
	index, known := ls.index[string(id)]
	if known {
		return index
	}
	l.findDomains(ls.targets)
	// Different tolerations or selectors often give the same division.
	sameAs := func(other layout) bool {
		return other.perNode() == l.perNode() && slices.Equal(other.offered, l.offered) && slices.Equal(other.domains, l.domains)
	}
	if index = slices.IndexFunc(ls.list, sameAs); index < 0 {
		index, ls.list = len(ls.list), append(ls.list, l)
	}
	ls.index[string(id)] = index
	return index
}

func (l *layout) findDomains(t *targets) {
	l.domains = make([]int32, t.size)
	if l.perNode() || l.key == everywhere {
		l.offered = []bool{false}
	} else {
		offers, nodes := t.offerColumn(exists(l.key)), t.nodeColumn(l.key)
		copy(l.domains, offers.ids)
		ids, count := make([]int32, len(nodes.values)), int32(len(offers.values))
		for i, value := range nodes.values {
			id, shared := offers.index[value]
			if ids[i] = id; !shared {
				ids[i], count = count, count+1
			}
		}
		for i, id := range nodes.ids {
			if l.domains[t.offerCount()+i] = -1; id >= 0 {
				l.domains[t.offerCount()+i] = ids[id]
			}
		}
		l.offered = make([]bool, count)
	}
	if l.eligible != nil {
		for target := range t.all.Clone().Drop(l.eligible).All() {
			l.domains[target] = -1
		}
	}
	for target := range l.onOffer.All() {
		if target < t.offerCount() && !slices.Contains(t.table.setupOf(target).invented, l.key) {
			l.offered[l.domains[target]] = true
		}
	}
}

// findSites groups the targets that lie in the same domain of every layout, and states the layouts by site.
func (ls *layouts) findSites() (*partition, []solver.Layout) {
	sites := newPartition(ls.targets.size)
	for _, l := range ls.list {
		sites.refine(len(l.offered), func(target int) int32 { return l.domains[target] })
	}
	var bySite []solver.Layout
	for _, l := range ls.list {
		out := solver.Layout{PerNode: l.perNode(), Domain: make([]int, sites.count), Offered: l.offered}
		for target, site := range sites.group {
			out.Domain[site] = int(l.domains[target])
		}
		bySite = append(bySite, out)
	}
	return sites, bySite
}
