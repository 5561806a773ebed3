package solver

import (
	"encoding/binary"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// A cell is a set of shapes between which a class's pods can move without changing any count that spans nodes.
type cell struct {
	// site is any one of the cell's sites.
	site   int
	shapes bitset.Set
}

// A division is all shapes, divided into cells. Classes whose rules use the same layouts share one.
type division struct {
	cells []cell
	// bySite gives the index of each site's cell.
	bySite []int
}

func (d *division) cellAt(site int) *cell { return &d.cells[d.bySite[site]] }

func (r *roster) divide(counters []int) *division {
	m := r.m
	layouts := lo.Map(counters, func(k, _ int) int { return m.Counters[k].Layout })
	slices.Sort(layouts)
	layouts = slices.Compact(layouts)
	key := string(appendInts(nil, layouts...))
	if d, known := r.divisions[key]; known {
		return d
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
				cells = append(cells, cell{site: site, shapes: bitset.New(len(m.Shapes))})
			}
			bySite[site] = index[string(domains)]
		}
		cells[bySite[site]].shapes.Add(s)
	}
	r.divisions[key] = &division{cells, bySite}
	return r.divisions[key]
}

func appendInts[T int | int64](key []byte, values ...T) []byte {
	for _, v := range values {
		key = binary.AppendVarint(key, int64(v))
	}
	return key
}

// hazards returns the offers that would add a domain to a spread whose owners cannot go there,
// which would hold its floor at 0. Owners that are pinned go to no new domain.
func (c *census) hazards(pods []load, pinned bool) bitset.Set {
	m := c.m
	if m.Offers == 0 {
		return bitset.New(len(m.Shapes))
	}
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
			id := key{counter.Layout, c.isLenient(k)}
			if _, known := complete[id]; !known {
				complete[id] = true
				for d := range m.Layouts[counter.Layout].Offered {
					complete[id] = complete[id] && c.counted(k, d, id.lenient)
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
			usable[c.domain(k, m.Shapes[s].Site)] = true
		}
		for s := range m.Offers {
			if d := c.domain(k, m.Shapes[s].Site); d >= 0 && !usable[d] && !c.counted(k, d, c.isLenient(k)) {
				hazards.Add(s)
			}
		}
	}
	return hazards
}
