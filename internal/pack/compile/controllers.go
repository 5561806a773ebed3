package compile

import (
	"cmp"
	"slices"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

// byController orders the pods of a class by their controllers: the one with most of them first, and then by where their
// replicas run. Which replicas sit together decides how they are parted, so that must not hang on names.
func (r *request) byController(pods []pending) []pending {
	type replicas struct {
		cluster.Workload
		pods []pending
	}
	var all []replicas
	index := map[cluster.Workload]int{}
	for rest := pods; len(rest) > 0; {
		w, n := cluster.WorkloadOf(rest[0].Pod), 1
		for n < len(rest) && cluster.WorkloadOf(rest[n].Pod) == w {
			n++
		}
		if i, known := index[w]; known {
			all[i].pods = append(all[i].pods, rest[:n]...)
		} else {
			index[w], all = len(all), append(all, replicas{w, rest[:n:n]})
		}
		rest = rest[n:]
	}
	if len(all) <= 1 {
		return pods
	}
	slices.SortStableFunc(all, func(a, b replicas) int {
		if len(a.pods) != len(b.pods) {
			return len(b.pods) - len(a.pods)
		}
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(r.homesOf(a.Workload), r.homesOf(b.Workload)))
	})
	sorted := make([]pending, 0, len(pods))
	for _, c := range all {
		sorted = append(sorted, c.pods...)
	}
	return sorted
}

// homesOf returns a digest of the nodes that run a controller's pods.
func (r *request) homesOf(w cluster.Workload) digest {
	if r.homes == nil {
		r.homes = map[cluster.Workload]digest{}
		for i, n := range r.nodes {
			for _, pod := range n.bound {
				r.homes[cluster.WorkloadOf(pod)] += digestOf(i)
			}
		}
	}
	return r.homes[w]
}
