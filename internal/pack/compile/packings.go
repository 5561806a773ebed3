package compile

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/units"
)

// A lot is a packing in the making.
type lot struct {
	options []int
	nodes   []*host
}

// lots sorts the new nodes by their offers and options.
func (s *seating) lots() []lot {
	lots := make([]lot, 0, len(s.hosts)-s.existing())
	// A large plan repeats its nodes, and equal ones have the same options.
	known := map[string][]int{}
	var key []byte
	for i := s.existing(); i < len(s.hosts); i++ {
		s.withCargo(&s.hosts[i], func(load *cargo, headroom []int64) {
			key = load.masks.AppendKey(appendInts(appendInts(key[:0], load.offer, s.hosts[i].Shape), load.used...))
			if known[string(key)] == nil {
				known[string(key)] = load.options(headroom)
			}
			lots = append(lots, lot{known[string(key)], []*host{&s.hosts[i]}})
		})
	}
	for merged := true; merged; {
		lots, merged = s.c.market.limits.mergeLots(lots, s.usage.headroom)
	}
	return lots
}

func sortPackings(packings []model.Packing) {
	slices.SortFunc(packings, func(a, b model.Packing) int {
		pods := a.Pods[corev1.ResourcePods]
		return cmp.Or(-pods.Cmp(b.Pods[corev1.ResourcePods]),
			strings.Compare(a.InstanceType, b.InstanceType), slices.Compare(a.Nodes[0], b.Nodes[0]))
	})
}

// mergeLots joins lots with the same options, and drops the options that limits deny to all their nodes at once.
// Lots stay apart where that would leave too few. It reports whether options were dropped, so that more may now be equal.
func (ls *limits) mergeLots(lots []lot, headroom []int64) (merged []lot, changed bool) {
	index := map[string]int{}
	var key []byte
	affordable := func(options []int, n int) []int {
		if len(ls.list) == 0 {
			return options
		}
		own := ls.chargesOf(options[0])
		return slices.DeleteFunc(slices.Clone(options), func(offer int) bool { return exceeded(ls.chargesOf(offer), own, n, headroom) >= 0 })
	}
	for _, l := range lots {
		key = appendInts(key[:0], l.options...)
		i, known := index[string(key)]
		if known && len(ls.table.setupOf(l.options[0]).minValues) > 0 {
			known = ls.table.spans(l.options[0], slices.Values(affordable(l.options, len(merged[i].nodes)+len(l.nodes))))
		}
		if known {
			merged[i].nodes = append(merged[i].nodes, l.nodes...)
		} else {
			index[string(key)], merged = len(merged), append(merged, l)
		}
	}
	for i, l := range merged {
		merged[i].options = affordable(l.options, len(l.nodes))
		changed = changed || len(merged[i].options) < len(l.options)
	}
	return merged, changed
}

func (m *market) packingOf(l lot) model.Packing {
	target := l.options[0]
	out := model.Packing{Spec: m.targets.specOf(target), Options: make([]model.Option, len(l.options))}
	out.Price = m.table.offers[target].price
	out.DaemonSets, out.Pods = corev1.ResourceList{}, corev1.ResourceList{}
	for i, offer := range l.options {
		out.Options[i] = model.Option{InstanceType: m.table.typeOf(offer).Name, Price: m.table.offers[offer].price}
	}
	for i, d := range m.request.daemons {
		if m.awaited[i].Has(target) && d.pool == nil {
			out.Daemons = append(out.Daemons, d.name.String())
		}
	}
	used, pods := m.newRoom(), 0
	for _, h := range l.nodes {
		out.Nodes, pods = append(out.Nodes, h.names()), pods+len(h.seats)
		addTo(used, h.Used)
		m.deductReserved(used, h.Pods)
	}
	slices.SortFunc(out.Nodes, func(a, b []string) int { return cmp.Or(len(b)-len(a), slices.Compare(a, b)) })
	out.Capacity, out.Allocatable = m.request.catalog.resourcesOf(m.table.setupOf(target).pool, m.table.offers[target].machine, len(l.nodes))
	for d, dim := range m.request.dims {
		if _, has := out.Capacity[dim.resource]; has {
			out.Pods[dim.resource] = units.Quantity(dim.resource, used[d])
			out.DaemonSets[dim.resource] = units.Quantity(dim.resource, times(m.kind(target).daemons[d], len(l.nodes)))
		}
	}
	out.Pods[corev1.ResourcePods] = units.Quantity(corev1.ResourcePods, int64(pods))
	return out
}
