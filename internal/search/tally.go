package search

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/units"
)

// A group is the nodes with equal values of a share's keys.
type group struct {
	share  int
	values string
}

// separator joins a group's values. No label has it.
const separator = "\x00"

// A tally sums millicores by group.
type tally struct {
	shares []model.Share
	groups map[group]int64
	total  int64
}

func newTally(shares []model.Share, nodes []*corev1.Node) *tally {
	t := &tally{shares: shares, groups: map[group]int64{}}
	for _, node := range nodes {
		t.add(node, 1)
	}
	return t
}

// add counts n such nodes. One that lacks a share's key is in none of its groups.
func (t *tally) add(node *corev1.Node, n int) {
	amount := milliCPU(node) * int64(n)
	t.total += amount
	for i, share := range t.shares {
		if values := lo.Map(share.Keys, func(key string, _ int) string { return labelOf(node, key) }); !slices.Contains(values, "") {
			t.groups[group{i, strings.Join(values, separator)}] += amount
		}
	}
}

func (t *tally) with(c *candidate, plan *model.Plan) *tally {
	next := &tally{shares: t.shares, groups: maps.Clone(t.groups), total: t.total}
	for _, packing := range plan.Packings {
		next.add(c.template("", packing.Spec, packing.InstanceType), len(packing.Nodes))
	}
	return next
}

// allowed is what a group may hold of a total.
func (t *tally) allowed(g group, total int64) int64 {
	return int64(units.Tidy(t.shares[g.share].Fraction * float64(total)))
}

// over returns the groups that hold more than their share of a total.
func (t *tally) over(total int64) []group {
	over := lo.Filter(lo.Keys(t.groups), func(g group, _ int) bool { return t.groups[g] > t.allowed(g, total) })
	slices.SortFunc(over, func(a, b group) int { return cmp.Or(a.share-b.share, strings.Compare(a.values, b.values)) })
	return over
}

// vast is more millicores than any cluster has. It keeps a tiny fraction from overflowing a total.
const vast = 1 << 50

// needed is the least total of which no group holds more than its share.
func (t *tally) needed() (total int64) {
	for g, amount := range t.groups {
		total = max(total, int64(min(math.Ceil(units.Tidy(float64(amount)/t.shares[g.share].Fraction)), vast)))
	}
	return total
}

// labels returns those that a group's nodes have.
func (t *tally) labels(g group) map[string]string {
	labels := map[string]string{}
	for i, value := range strings.Split(g.values, separator) {
		labels[t.shares[g.share].Keys[i]] = value
	}
	return labels
}

// holds reports whether no group has more than its share.
func (t *tally) holds() bool { return t.needed() <= t.total }

// largestShare returns the part of a candidate's CPUs that the largest of a share's groups has.
func largestShare(share model.Share, c *candidate) float64 {
	t := newTally([]model.Share{share}, c.alive())
	return float64(lo.Max(lo.Values(t.groups))) / float64(max(1, t.total))
}
