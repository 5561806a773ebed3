package device

import (
	"encoding/binary"
	"slices"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// A take is a number of devices out of a set.
type take struct {
	set   bitset.Set
	count int
}

// A part is one take, or the takes that must all come from one of the groups.
type part struct {
	takes  []take
	groups []bitset.Set
}

func (p *part) add(t take) {
	if i := slices.IndexFunc(p.takes, func(held take) bool { return slices.Equal(held.set, t.set) }); i >= 0 {
		p.takes[i].count += t.count
	} else {
		p.takes = append(p.takes, t)
	}
}

// firstFit returns the first free devices that serve the part, or nil.
func (p *part) firstFit(free bitset.Set) bitset.Set {
	groups := p.groups
	if groups == nil {
		groups = []bitset.Set{free}
	}
	for _, group := range groups {
		left, short := group.And(free), 0
		for _, t := range p.takes {
			for i := range t.set.And(left).All() {
				if t.count > 0 {
					left.Remove(i)
					t.count--
				}
			}
			short += t.count
		}
		if short == 0 {
			return group.And(free).Drop(left)
		}
	}
	return nil
}

// key is equal for parts that one row serves: those with the same set, or with the same takes in the same groups.
func (p *part) key() string {
	var key []byte
	for _, t := range p.takes {
		if key = t.set.AppendKey(key); p.groups != nil {
			key = binary.AppendUvarint(key, uint64(t.count))
		}
	}
	for _, group := range p.groups {
		key = group.AppendKey(append(key, 'g'))
	}
	return string(key)
}

// takesOf returns the most devices of a set that the part might take.
func (p *part) takesOf(set bitset.Set) (n int) {
	for _, t := range p.takes {
		if t.set.Meets(set) {
			n += min(t.count, t.set.And(set).Count())
		}
	}
	return n
}

// capacity counts the devices of a plain part's set, and how often a tied part is sure to fit.
func (p *part) capacity() (n int) {
	if p.groups == nil {
		return p.takes[0].set.Count()
	}
	for _, group := range p.groups {
		times := maxCount
		for _, t := range p.takes {
			times = min(times, t.set.And(group).Count()/p.takesOf(t.set))
		}
		n += times
	}
	return n
}

// costOf returns the most of the part's capacity that another part might use up, and whether it is sure to.
func (p *part) costOf(other *part) (cost int, sure bool) {
	if p.groups == nil {
		set := p.takes[0].set
		return other.takesOf(set), !slices.ContainsFunc(other.takes, func(t take) bool { return t.set.Meets(set) && !t.set.Within(set) })
	}
	if slices.EqualFunc(p.groups, other.groups, slices.Equal) {
		// All that the other takes comes from one group.
		for _, t := range p.takes {
			each := p.takesOf(t.set)
			cost = max(cost, (other.takesOf(t.set)+each-1)/each)
		}
		apart := !slices.ContainsFunc(p.takes, func(t take) bool { return p.takesOf(t.set) > t.count })
		return min(cost, p.capacity()), cost == 0 || apart && p.key() == other.key()
	}
	devices := p.takes[0].set.Clone()
	for _, t := range p.takes {
		devices.Merge(t.set)
	}
	cost = other.takesOf(devices)
	return min(cost, p.capacity()), cost == 0
}

// A row is a sum over a node's units that keeps one kind of part sure of its devices.
type row struct {
	capacity int
	// terms is indexed by unit.
	terms []term
	// guarded rows hold only on a node with a unit that needs them.
	guarded bool
}

type term struct {
	cost  int
	needs bool
}

// rowsOf returns a row for each kind of part. exact is set if the rows forbid nothing that could succeed.
func rowsOf(outcomes []outcome) (rows []row, exact bool) {
	keys, kinds, seen := make([][]string, len(outcomes)), []*part(nil), map[string]bool{}
	for u := range outcomes {
		for i := range outcomes[u].parts {
			p := &outcomes[u].parts[i]
			key := p.key()
			if keys[u] = append(keys[u], key); !seen[key] {
				seen[key], kinds = true, append(kinds, p)
			}
		}
	}
	exact = true
	// One row beyond the limit is enough for the stock to be given up.
	for _, p := range kinds[:min(len(kinds), maxDimensions+1)] {
		r, key := row{capacity: p.capacity(), terms: make([]term, len(outcomes))}, p.key()
		for u := range outcomes {
			t := &r.terms[u]
			t.needs = slices.Contains(keys[u], key)
			for i := range outcomes[u].parts {
				cost, sure := p.costOf(&outcomes[u].parts[i])
				t.cost += cost
				exact, r.guarded = exact && sure, r.guarded || !sure && !t.needs
			}
		}
		rows = append(rows, r)
	}
	return rows, exact
}

// checkAlone gives the outcome a fault if its parts, each of which fits, may not fit together.
func (o *outcome) checkAlone(describe func() string) {
	if len(o.parts) == 0 || len(o.parts) == 1 && o.parts[0].groups == nil {
		return
	}
	rows, exact := rowsOf([]outcome{*o})
	if slices.ContainsFunc(rows, func(r row) bool { return r.capacity == 0 || r.terms[0].cost > r.capacity }) {
		o.fault = &Fault{Reason: "its free devices are not sure to serve " + describe() + " together", Nearness: tooFew}
		o.cautious = o.cautious || !exact
	}
}
