package device

import (
	"fmt"
	"slices"
)

const (
	// maxDimensions keeps the solver's programs small.
	maxDimensions = 64
	// unlimited is the room in a dimension that does not bind.
	unlimited = 1 << 40
)

// A dimension serves one row of each of several stocks. A unit has the same term in all of them.
type dimension struct {
	terms   []term
	known   []bool
	guarded bool
	// slack is room that a guard takes up, so that a row binds only beside a unit that needs it.
	slack int
}

// Measure gives the units sizes, and the stocks room, in as few dimensions as it can: one, where each node's devices are alike.
// It reports whether these admit all that kube-scheduler could allocate, without which they prove no bound.
func (x *Index) Measure(stocks []*Stock) (dimensions int, exact bool) {
	var dims []*dimension
	capacities := make([]map[int]int, len(stocks))
	exact = true
	for i, s := range stocks {
		rows, tight := rowsOf(s.outcomes)
		exact = exact && tight && !slices.ContainsFunc(s.outcomes, func(o outcome) bool { return o.cautious })
		if dims, capacities[i] = s.fileRows(rows, dims); capacities[i] == nil {
			s.giveUp()
			exact = false
		}
	}
	for _, u := range x.units {
		u.Size, u.Guards = make([]int64, len(dims)), make([]int64, len(dims))
		for d, dim := range dims {
			if u.Size[d] = int64(dim.terms[u.ID].cost); dim.terms[u.ID].needs {
				u.Guards[d] = int64(dim.slack)
			}
		}
	}
	for i, s := range stocks {
		s.Room = make([]int64, len(dims))
		for d, dim := range dims {
			if capacity, binds := capacities[i][d]; binds {
				s.Room[d] = int64(capacity + dim.slack)
			} else {
				s.Room[d] = s.mostOf(dim)
			}
		}
	}
	return len(dims), exact
}

// fileRows gives each row a dimension, and returns their capacities by dimension, or nil if there are too many.
func (s *Stock) fileRows(rows []row, dims []*dimension) ([]*dimension, map[int]int) {
	capacities := map[int]int{}
	for _, r := range rows {
		for u := range r.terms {
			r.terms[u].needs = r.terms[u].needs && r.guarded
		}
		d := 0
		for ; d < len(dims); d++ {
			if _, used := capacities[d]; !used && dims[d].suits(&r, s) {
				break
			}
		}
		if d == maxDimensions {
			return dims, nil
		}
		if d == len(dims) {
			dims = append(dims, &dimension{terms: make([]term, len(r.terms)), known: make([]bool, len(r.terms)), guarded: r.guarded})
		}
		for u, t := range r.terms {
			if s.outcomes[u].fault == nil {
				dims[d].terms[u], dims[d].known[u] = t, true
			}
		}
		if capacities[d] = r.capacity; r.guarded {
			// No unit costs more than the devices that it takes, so this much frees the row of all effect.
			dims[d].slack = max(dims[d].slack, s.free.Count())
		}
	}
	return dims, capacities
}

func (d *dimension) suits(r *row, s *Stock) bool {
	for u, t := range r.terms {
		if s.outcomes[u].fault == nil && d.known[u] && d.terms[u] != t {
			return false
		}
	}
	return d.guarded == r.guarded
}

// mostOf bounds what the stock's units can take of a dimension that serves none of its rows. A close bound keeps prices sound.
func (s *Stock) mostOf(d *dimension) (most int64) {
	for u, t := range d.terms {
		if s.outcomes[u].fault != nil || t == (term{}) {
			continue
		}
		devices := 0
		for _, p := range s.outcomes[u].parts {
			for _, taken := range p.takes {
				devices += taken.count
			}
		}
		if devices == 0 || d.guarded {
			return unlimited
		}
		most = max(most, int64(t.cost*s.free.Count()/devices))
	}
	return most
}

func (s *Stock) giveUp() {
	reason := fmt.Sprintf("the pods' selectors divide devices in more than the limit of %d ways", maxDimensions)
	for u := range s.outcomes {
		if len(s.outcomes[u].parts) > 0 {
			s.outcomes[u] = outcome{fault: &Fault{Kind: Unsupported, Reason: reason, Nearness: undecided}}
		}
	}
}
