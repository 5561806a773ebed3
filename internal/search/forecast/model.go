// Package forecast plays kube-scheduler's default profile on a compiled cluster, to learn which pods it would leave pending.
//
// The filters are the compiled classes and counters, with spread read as Kubernetes reads it. This package adds the order
// of the queue, the sampling of nodes, and every default score but image locality. No plan's validity rests on it.
package forecast

import (
	"cmp"
	"slices"

	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A model is a view's workloads with their counters sorted by what the scheduler does with them.
type model struct {
	*compile.View
	workloads []*workload
	// layoutOf is indexed by counter. After the view's counters come those that count the owners of a cap.
	layoutOf []int
}

type workload struct {
	*compile.Workload
	// index is its place in the view, and size is shared by workloads that ask for the same room.
	index, size int
	// feeds are the counters that count its pods, and reads all those in the fields below.
	feeds, reads []int
	limits       []limit
	// needs must be above 0 where a pod goes.
	needs       []int
	softSpreads []int
	// affinities have negative weights for anti-affinity.
	affinities []compile.Weighted[int]
}

// A limit is the highest count that a pod accepts in its domain. For a spread it is relative to the lowest domain.
type limit struct {
	counter  int
	most     int32
	isSpread bool
}

func newModel(view *compile.View) *model {
	m := &model{View: view}
	for _, counter := range view.Counters {
		m.layoutOf = append(m.layoutOf, counter.Layout)
	}
	for i := range view.Workloads {
		m.workloads = append(m.workloads, m.newWorkload(i))
	}
	m.mirrorCaps()
	// Scenarios are drawn in this order, so it goes by what workloads are and not by their names.
	slices.SortStableFunc(m.workloads, func(a, b *workload) int {
		return cmp.Or(slices.Compare(a.Size, b.Size), a.Count-b.Count, len(a.reads)-len(b.reads), len(a.feeds)-len(b.feeds))
	})
	for i, w := range m.workloads {
		w.size = i
		if i > 0 && slices.Equal(w.Size, m.workloads[i-1].Size) {
			w.size = m.workloads[i-1].size
		}
	}
	return m
}

func (m *model) newWorkload(index int) *workload {
	w := &workload{Workload: &m.Workloads[index], index: index}
	w.feeds, w.reads = slices.Clip(w.Feeds), slices.Clip(w.Owns)
	for _, k := range w.Owns {
		counter := &m.Counters[k]
		if counter.Rule == solver.Affinity {
			w.needs = append(w.needs, k)
			continue
		}
		l := limit{counter: k, most: int32(counter.Max), isSpread: counter.Rule == solver.Spread}
		if slices.Contains(w.Feeds, k) {
			l.most--
		}
		w.limits = append(w.limits, l)
	}
	for _, preferred := range w.PreferredCounters {
		w.reads = append(w.reads, preferred.Term)
		switch m.Counters[preferred.Term].Rule {
		case solver.Spread:
			w.softSpreads = append(w.softSpreads, preferred.Term)
		case solver.Affinity:
			w.affinities = append(w.affinities, preferred)
		case solver.Cap:
			w.affinities = append(w.affinities, compile.Weighted[int]{Term: preferred.Term, Weight: -preferred.Weight})
		}
	}
	return w
}

// mirrorCaps makes anti-affinity work both ways: a pod that a cap counts keeps away from the cap's owners.
func (m *model) mirrorCaps() {
	owned := make([]bool, len(m.Counters))
	for _, w := range m.workloads {
		for _, k := range w.Owns {
			owned[k] = true
		}
	}
	mirrors := map[int]int{}
	for _, w := range m.workloads {
		for _, k := range w.Feeds {
			if !owned[k] || m.Counters[k].Rule != solver.Cap || slices.Contains(w.Owns, k) {
				continue
			}
			if _, known := mirrors[k]; !known {
				mirrors[k], m.layoutOf = len(m.layoutOf), append(m.layoutOf, m.layoutOf[k])
			}
			w.limits, w.reads = append(w.limits, limit{counter: mirrors[k]}), append(w.reads, mirrors[k])
		}
	}
	for _, w := range m.workloads {
		for _, k := range w.Owns {
			if mirror, known := mirrors[k]; known {
				w.feeds = append(w.feeds, mirror)
			}
		}
	}
}
