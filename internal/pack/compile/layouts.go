package compile

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// everywhere is the key of the layout that has the whole cluster as its one domain.
const everywhere = "\x00all"

// A labelling gives each target the number of its value of one label, or -1. Layouts share it.
type labelling struct {
	key        string
	id, values int
	perNode    bool
	domains    []int32
	// having holds the targets with a value.
	having bitset.Set
}

// A layout divides the eligible targets by the value of a label.
type layout struct {
	*labelling
	eligible bitset.Set
	// offered marks the domains that strict spread counts even while they have no node.
	offered []bool
}

// layouts holds each distinct layout once.
type layouts struct {
	targets    *targets
	list       []layout
	labellings map[string]*labelling
	// index finds a layout by its content, and asked by whatever its maker goes by.
	index, asked map[string]int
}

func newLayouts(t *targets) layouts {
	return layouts{targets: t, labellings: map[string]*labelling{}, index: map[string]int{}, asked: map[string]int{}}
}

// domain returns a target's domain, or -1.
func (l *layout) domain(target int) int32 {
	if !l.eligible.Has(target) {
		return -1
	}
	return l.domains[target]
}

// plain returns the layout of all targets by a label.
func (ls *layouts) plain(key string) int {
	index, known := ls.asked[key]
	if !known {
		index = ls.add(key, ls.targets.all, nil)
		ls.asked[key] = index
	}
	return index
}

// add returns the layout of the eligible targets by a label. Strict spread counts the domains of the offers in onOffer.
func (ls *layouts) add(key string, eligible, onOffer bitset.Set) int {
	l, t := layout{labelling: ls.labelling(key)}, ls.targets
	l.eligible, l.offered = eligible.And(l.having), make([]bool, l.values)
	for target := range onOffer.All() {
		if target < t.offerCount() && !l.offered[l.domains[target]] && !slices.Contains(t.table.setupOf(target).invented, key) {
			l.offered[l.domains[target]] = true
		}
	}
	// Different tolerations or selectors often give the same division.
	content := l.eligible.AppendKey(appendInts(nil, l.id))
	for _, offered := range l.offered {
		content = appendBool(content, offered)
	}
	index := numberOf(ls.index, content)
	if index == len(ls.list) {
		ls.list = append(ls.list, l)
	}
	return index
}

func (ls *layouts) labelling(key string) *labelling {
	if l := ls.labellings[key]; l != nil {
		return l
	}
	t := ls.targets
	l := &labelling{key: key, id: len(ls.labellings), values: 1, perNode: key == corev1.LabelHostname, domains: make([]int32, t.size), having: t.all}
	if !l.perNode && key != everywhere {
		offers, nodes := t.offerColumn(exists(key)), t.nodeColumn(key)
		copy(l.domains, offers.ids)
		l.values = len(offers.values)
		ids := make([]int32, len(nodes.values))
		for i, value := range nodes.values {
			id, shared := offers.index[value]
			if ids[i] = id; !shared {
				ids[i], l.values = int32(l.values), l.values+1
			}
		}
		for i, id := range nodes.ids {
			if l.domains[t.offerCount()+i] = -1; id >= 0 {
				l.domains[t.offerCount()+i] = ids[id]
			}
		}
		l.having = bitset.Of(t.size, func(target int) bool { return l.domains[target] >= 0 })
	}
	ls.labellings[key] = l
	return l
}

// findSites groups the targets that lie in the same domain of every layout, and states the layouts by site.
func (ls *layouts) findSites() (*partition, []solver.Layout) {
	sites := newPartition(ls.targets.size)
	for _, l := range ls.list {
		if l.values == 1 {
			sites.refineBy(l.eligible)
		} else {
			sites.refine(l.eligible, l.values, func(target int) int32 { return l.domains[target] })
		}
	}
	sites.renumber()
	var bySite []solver.Layout
	for _, l := range ls.list {
		out := solver.Layout{PerNode: l.perNode, Domain: make([]int, sites.count), Offered: l.offered}
		for site, target := range sites.first {
			out.Domain[site] = int(l.domain(target))
		}
		bySite = append(bySite, out)
	}
	return sites, bySite
}
