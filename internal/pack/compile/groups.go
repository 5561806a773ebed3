package compile

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A Direction is what has been decided for a pod's group. The zero value leaves the pod alone.
type Direction struct {
	// Key and Value, if set, are a label that its node must have.
	Key, Value string
	// Refused keeps the pod out. The caller knows why, and words the reason.
	Refused bool
	// Rank orders pods of one priority where there is not room for all, the highest first.
	Rank int
	// SharesNode, if set, names the group with whose other members it must share one node.
	SharesNode string
}

// groupsRule follows [Settings.Directions]. Unlike a node selector, a direction does not narrow the domains of a spread.
var groupsRule = rule{
	key: func(r *request, key []byte, pod *corev1.Pod) []byte {
		if len(r.Directions) == 0 {
			return key
		}
		d := r.Directions[cluster.Key(pod)]
		return appendInts(appendBool(appendStrings(key, d.Key, d.Value, d.SharesNode), d.Refused), d.Rank)
	},
	read: func(r *request, w *workload) *fault {
		if w.direction = r.Directions[w.pods[0].name]; w.direction.Refused {
			return &fault{cause: model.CauseGroup, reason: "its group does not reach its minimum"}
		}
		return nil
	},
	filterKey: func(key []byte, w *workload) []byte { return appendStrings(key, w.direction.Key, w.direction.Value) },
	filters: func(t *targets, filters []filter, w *workload) []filter {
		if w.direction.Key == "" {
			return filters
		}
		r := equals(w.direction.Key, w.direction.Value)
		return append(filters, filter{targets: t.matching(r), explain: func() refusal {
			where := r.Key + "=" + r.Values[0]
			return refusal{rule: "its group's " + where, cause: model.CauseGroup, reason: "no node that it could use has its group's " + where}
		}})
	},
	constrain: func(d *draft) {
		if d.direction.SharesNode == "" {
			return
		}
		members := text("the one node of its group " + d.direction.SharesNode)
		key := counterKey{about: members, rule: solver.Affinity, layout: d.layouts.plain(corev1.LabelHostname)}
		d.marks = append(d.marks, members)
		d.own(d.counters.add(key, model.CauseGroup, members, members))
	},
}

// standing orders workloads where there is not room for all.
type standing struct {
	priority int32
	rank     int
}

func (w *workload) standing() standing { return standing{priorityOf(w.pod), w.direction.Rank} }

func (s standing) compare(other standing) int {
	return cmp.Or(cmp.Compare(s.priority, other.priority), cmp.Compare(s.rank, other.rank))
}

// solverPriority returns a workload's priority or, where there may be ranks, its place among all standings.
func (r *request) solverPriority(w *workload) int32 {
	if len(r.Directions) == 0 {
		return priorityOf(w.pod)
	}
	if r.standings == nil {
		for _, other := range r.workloads {
			r.standings = append(r.standings, other.standing())
		}
		slices.SortFunc(r.standings, standing.compare)
	}
	place, _ := slices.BinarySearchFunc(r.standings, w.standing(), standing.compare)
	return int32(place)
}

// Values returns those that a new node can have for a label, in order.
func (c *Catalog) Values(key string) []string {
	values := slices.Clone(c.offers.column(c.keyInCatalog(key)).values)
	for _, p := range c.pools {
		for _, label := range p.own {
			if label.key == key {
				values = append(values, label.values...)
			}
		}
	}
	slices.Sort(values)
	return slices.DeleteFunc(slices.Compact(values), func(value string) bool { return value == noLabel })
}

// Weighted reports whether some pool is heavier than another.
func (c *Catalog) Weighted() bool {
	return slices.ContainsFunc(c.pools, func(p *pool) bool { return p.Weight != c.pools[0].Weight })
}
