package forecast

import (
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/pack/compile"
)

// A Rehearsal moves a view's pending pods about, and says whether their rules about other pods would let them bind.
// It does not look at room.
type Rehearsal struct {
	*model
	workloadOf map[*corev1.Pod]*workload
	nodes      map[string]int
	// counts is by counter and domain, and totals by counter.
	counts map[[2]int]int
	totals []int
	// domains lists, by layout, those that have a node. It is empty for a layout by node.
	domains [][]int
}

// NewRehearsal starts with none of the pods on a node.
func NewRehearsal(view *compile.View) *Rehearsal {
	m := newModel(view)
	r := &Rehearsal{
		model: m, workloadOf: map[*corev1.Pod]*workload{}, nodes: make(map[string]int, len(view.Nodes)),
		counts: map[[2]int]int{}, totals: make([]int, len(m.layoutOf)), domains: make([][]int, len(m.Layouts)),
	}
	for _, w := range m.workloads {
		for _, pod := range w.Pods {
			r.workloadOf[pod] = w
		}
	}
	sites := map[int]bool{}
	for i, h := range view.Nodes {
		r.nodes[h.Name], sites[h.Site] = i, true
		for _, residents := range h.Residents {
			r.raise(residents.Of, i, residents.N)
		}
	}
	for i, layout := range m.Layouts {
		for site := range lo.Ternary(layout.PerNode, nil, sites) {
			if domain := layout.Domain[site]; domain >= 0 && !slices.Contains(r.domains[i], domain) {
				r.domains[i] = append(r.domains[i], domain)
			}
		}
	}
	return r
}

// Class returns a number that is shared by the pods of one controller that no rule tells apart.
func (r *Rehearsal) Class(pod *corev1.Pod) int { return r.workloadOf[pod].index }

// Add puts a pod on a node, or with -1 takes it off.
func (r *Rehearsal) Add(pod *corev1.Pod, node string, n int) {
	for _, k := range r.workloadOf[pod].feeds {
		r.raise(k, r.nodes[node], n)
	}
}

// Passes reports whether the pod could bind to the node now. Over hostnames, a spread is measured from 0.
func (r *Rehearsal) Passes(pod *corev1.Pod, node string) bool {
	w := r.workloadOf[pod]
	countAt := func(k int) int { return r.counts[[2]int{k, r.domain(k, r.nodes[node])}] }
	for _, l := range w.limits {
		most := int(l.most)
		if l.isSpread {
			most += r.lowest(l.counter)
		}
		if countAt(l.counter) > most {
			return false
		}
	}
	// The first pod of a group that needs only itself may go anywhere.
	return !slices.ContainsFunc(w.needs, func(k int) bool { return countAt(k) == 0 && (r.totals[k] > 0 || !slices.Contains(w.feeds, k)) })
}

func (r *Rehearsal) lowest(counter int) int {
	domains := r.domains[r.layoutOf[counter]]
	if len(domains) < max(1, r.Counters[counter].MinDomains) {
		return 0
	}
	lowest := math.MaxInt
	for _, domain := range domains {
		lowest = min(lowest, r.counts[[2]int{counter, domain}])
	}
	return lowest
}

// domain returns -1 for a node outside the counter's layout.
func (r *Rehearsal) domain(counter, node int) int {
	layout := &r.Layouts[r.layoutOf[counter]]
	domain := layout.Domain[r.Nodes[node].Site]
	return lo.Ternary(layout.PerNode && domain >= 0, node, domain)
}

func (r *Rehearsal) raise(counter, node, n int) {
	if domain := r.domain(counter, node); domain >= 0 {
		r.counts[[2]int{counter, domain}] += n
		r.totals[counter] += n
	}
}
