package forecast

import (
	"slices"

	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A division numbers, from 1, the domains of a layout that have nodes. Domain 0 is for nodes outside it, and counts nothing.
type division struct {
	domainOf []int32
	domains  int
}

func (d *division) reset(layout *solver.Layout, nodes []node) {
	d.domainOf, d.domains = d.domainOf[:0], 0
	numbers := make([]int32, len(layout.Offered))
	for i := range nodes {
		domain := layout.Domain[nodes[i].host.Site]
		if domain < 0 {
			d.domainOf = append(d.domainOf, 0)
			continue
		}
		if layout.PerNode || numbers[domain] == 0 {
			d.domains++
			numbers[domain] = int32(d.domains)
		}
		d.domainOf = append(d.domainOf, numbers[domain])
	}
}

// A tally counts one counter's pods by domain.
//
// A count for each node in each of thousands of tallies would take memory in their product. So a tally of few pods
// only lists their domains, and borrows counts while a workload that reads it is scheduled.
type tally struct {
	*division
	total  int
	listed []int32
	counts []int32
}

const mostListed = 32

func (t *tally) at(node int32) int32 { return t.counts[t.domainOf[node]] }

func (t *tally) add(node int32) {
	domain := t.domainOf[node]
	if domain == 0 {
		return
	}
	t.total++
	if t.counts != nil {
		t.counts[domain]++
	}
	if t.total <= mostListed {
		t.listed = append(t.listed, domain)
	} else if t.total == mostListed+1 {
		t.countIn(make([]int32, t.domains+1))
		t.counts[domain]++
	}
}

func (t *tally) countIn(counts []int32) {
	t.counts = counts[:t.domains+1]
	clear(t.counts)
	for _, domain := range t.listed {
		t.counts[domain]++
	}
}

// between keeps the nodes whose domains have a count from least to most.
func (t *tally) between(least, most int32, nodes []int32) []int32 {
	counts, domainOf, kept := t.counts, t.domainOf, 0
	for _, node := range nodes {
		nodes[kept] = node
		if count := counts[domainOf[node]]; (count-least)|(most-count) >= 0 { // one test, so that it needs no branch
			kept++
		}
	}
	return nodes[:kept]
}

// lowest returns the count that a spread's skew is measured from.
func (t *tally) lowest(minDomains int) int32 {
	if t.total < t.domains || t.domains < max(minDomains, 1) {
		return 0
	}
	return slices.Min(t.counts[1:])
}

// focus forgets the verdicts, gives counts to the tallies that a workload reads, and takes back those lent to the one before.
func (r *run) focus(w *workload) {
	if r.focused == w {
		return
	}
	if r.focused != nil {
		for _, k := range r.focused.reads {
			if t := &r.tallies[k]; t.total <= mostListed {
				t.counts = nil
			}
		}
	}
	r.focused = w
	for i := range r.verdicts {
		r.verdicts[i] = unjudged
	}
	for i, k := range w.reads {
		if i == len(r.lendable) {
			r.lendable = append(r.lendable, nil)
		}
		if t := &r.tallies[k]; t.counts == nil {
			r.lendable[i] = slices.Grow(r.lendable[i], t.domains+1)
			t.countIn(r.lendable[i])
		}
	}
}
