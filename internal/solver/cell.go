package solver

import (
	"encoding/binary"
	"slices"

	"github.com/nodepack/nodepack/internal/bitset"
)

// A cell is a set of shapes between which a class's pods can move without changing any count that spans nodes.
type cell struct {
	// site is any one of the cell's sites.
	site   int
	shapes bitset.Set
	// bySite gives the index of each site's cell.
	bySite []int
}

// cells divides the shapes for a class.
func (m *model) cells(c *class) []cell {
	if c.cells == nil {
		c.cells = m.divide(c)
	}
	return c.cells
}

func (m *model) divide(c *class) []cell {
	var layouts []int
	for _, k := range c.zonal {
		layouts = append(layouts, m.Counters[k].Layout)
	}
	slices.Sort(layouts)
	layouts = slices.Compact(layouts)
	key := string(appendInts(nil, layouts...))
	if cells, known := m.cellCache[key]; known {
		return cells
	}
	var cells []cell
	bySite, index := slices.Repeat([]int{-1}, len(m.Layouts[0].Domain)), map[string]int{}
	for s := range m.Shapes {
		site := m.Shapes[s].Site
		if bySite[site] < 0 {
			var domains []byte
			for _, l := range layouts {
				domains = appendInts(domains, m.Layouts[l].Domain[site])
			}
			if _, known := index[string(domains)]; !known {
				index[string(domains)] = len(cells)
				cells = append(cells, cell{site: site, shapes: bitset.New(len(m.Shapes)), bySite: bySite})
			}
			bySite[site] = index[string(domains)]
		}
		cells[bySite[site]].shapes.Add(s)
	}
	m.cellCache[key] = cells
	return cells
}

func (m *model) cellAt(c *class, site int) *cell {
	cells := m.cells(c)
	return &cells[cells[0].bySite[site]]
}

func appendInts[T int | int64](key []byte, values ...T) []byte {
	for _, v := range values {
		key = binary.AppendVarint(key, int64(v))
	}
	return key
}

// hazards returns the offers that would add a domain to a spread whose owners cannot go there,
// which would hold its floor at 0. Owners that are pinned go to no new domain.
func (m *model) hazards(census *census, pods []load, pinned bool) bitset.Set {
	type key struct {
		layout  int
		lenient bool
	}
	reach := map[int]bitset.Set{}
	complete := map[key]bool{}
	for _, l := range pods {
		for _, k := range l.item.class.owns {
			counter := &m.Counters[k]
			if counter.Rule != Spread || m.perNode(k) {
				continue
			}
			id := key{counter.Layout, census.isLenient(k)}
			if _, known := complete[id]; !known {
				complete[id] = true
				for d := range m.Layouts[counter.Layout].Offered {
					complete[id] = complete[id] && census.counted(k, d, id.lenient)
				}
			}
			if !complete[id] {
				if reach[k] == nil {
					reach[k] = bitset.New(len(m.Shapes))
				}
				if !pinned {
					reach[k].Merge(l.item.allowed)
				}
			}
		}
	}
	hazards := bitset.New(len(m.Shapes))
	for k, shapes := range reach {
		usable := map[int]bool{}
		for s := range shapes.All() {
			usable[census.domain(k, m.Shapes[s].Site)] = true
		}
		for s := range m.Offers {
			if d := census.domain(k, m.Shapes[s].Site); d >= 0 && !usable[d] && !census.counted(k, d, census.isLenient(k)) {
				hazards.Add(s)
			}
		}
	}
	return hazards
}
