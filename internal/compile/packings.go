package compile

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/solver"
	"github.com/nodepack/nodepack/internal/units"
)

// A lot is a packing in the making.
type lot struct {
	options []int
	nodes   []int
}

// lotsOf sorts the new nodes by their offers and options.
func (c *Compiled) lotsOf(nodes []solver.Node, headroom []int64) []lot {
	var lots []lot
	zoneLoad := c.market.targets.zoneLoads()
	for i, n := range nodes {
		if n.Shape >= c.problem.Offers {
			continue
		}
		load, charges := c.market.cargoOf(c.targetOf[n.Shape], n.Pods, n.Used), c.problem.Shapes[n.Shape].Charges
		spend(headroom, charges, -1)
		load.moveToEmptiestZone(zoneLoad, headroom)
		lots = append(lots, lot{load.options(headroom), []int{i}})
		spend(headroom, charges, 1)
	}
	for merged := true; merged; {
		lots, merged = c.market.limits.mergeLots(lots, headroom)
	}
	return lots
}

func (m *market) packings(lots []lot, nodes []solver.Node, onNode [][]string) []Packing {
	packings := make([]Packing, len(lots))
	for i, l := range lots {
		packings[i] = m.packingOf(l, nodes, onNode)
	}
	slices.SortFunc(packings, func(a, b Packing) int {
		pods := a.Pods[corev1.ResourcePods]
		return cmp.Or(-pods.Cmp(b.Pods[corev1.ResourcePods]),
			strings.Compare(a.InstanceType, b.InstanceType), slices.Compare(a.Nodes[0], b.Nodes[0]))
	})
	return packings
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

func (m *market) packingOf(l lot, nodes []solver.Node, onNode [][]string) Packing {
	target := l.options[0]
	out := Packing{Spec: m.targets.specOf(target), Options: make([]Option, len(l.options)), offer: target}
	out.DaemonSets, out.Pods = corev1.ResourceList{}, corev1.ResourceList{}
	for i, offer := range l.options {
		out.Options[i] = Option{m.table.typeOf(offer).Name, m.table.offers[offer].price}
	}
	used, pods := m.newRoom(), 0
	for _, i := range l.nodes {
		out.Nodes, pods = append(out.Nodes, onNode[i]), pods+len(onNode[i])
		addTo(used, nodes[i].Used)
	}
	slices.SortFunc(out.Nodes, func(a, b []string) int { return cmp.Or(len(b)-len(a), slices.Compare(a, b)) })
	out.Capacity, out.Allocatable = m.table.catalog.resourcesOf(m.table.setupOf(target).pool, m.table.offers[target].machine, len(l.nodes))
	for d, dim := range m.request.dims {
		if _, has := out.Capacity[dim.resource]; has {
			out.Pods[dim.resource] = units.Quantity(dim.resource, used[d])
			out.DaemonSets[dim.resource] = units.Quantity(dim.resource, times(m.kind(target).daemons[d], len(l.nodes)))
		}
	}
	out.Pods[corev1.ResourcePods] = units.Quantity(corev1.ResourcePods, int64(pods))
	return out
}
