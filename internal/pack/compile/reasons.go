package compile

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

type fault struct {
	cause      model.Cause
	reason     string
	shortfalls []model.Shortfall
}

// invalid returns the fault of a malformed spec, or nil without an error.
func invalid(err error) *fault {
	if err == nil {
		return nil
	}
	return &fault{cause: model.CauseInvalidSpec, reason: err.Error()}
}

// Usage is what a plan takes of limits and of existing nodes.
type Usage struct {
	c        *Compiled
	headroom []int64
	// used is indexed by shape.
	used map[int][]int64
	// The rest is worked out once for all diagnoses, when the usage is final.
	// byRoom holds diagnoses up to the step for room, by all that they depend on.
	byRoom     map[string]*diagnosis
	affordable bitset.Set
	// residents lists, by counter, the kinds and nodes whose residents feed it. Nodes are numbered after the kinds.
	residents map[int][]solver.Count
}

// NewUsage returns the usage of an empty plan.
func (c *Compiled) NewUsage() *Usage {
	return &Usage{c: c, headroom: slices.Clone(c.market.limits.headroom), used: map[int][]int64{}}
}

// Buy counts n new nodes.
func (u *Usage) Buy(spec model.Spec, n int) {
	m := u.c.market
	p, wanted, err := m.table.catalog.find(spec)
	for i, o := range m.table.offers {
		s := m.table.setupOf(i)
		if err == nil && o.machine == wanted.machine && o.offering == wanted.offering && s.pool == p &&
			labels.SelectorFromValidatedSet(s.chosen).Matches(labels.Set(spec.Labels)) {
			spend(u.headroom, m.limits.chargesOf(i), n)
			return
		}
	}
}

// Occupy counts the pods on existing nodes, given the node of each.
func (u *Usage) Occupy(nodeOf map[string]string) {
	m := u.c.market
	for id, p := range m.pods {
		if shape, known := u.c.shapeOf(nodeOf[p.name]); known {
			if u.used[shape] == nil {
				u.used[shape] = make([]int64, m.request.asked)
			}
			addTo(u.used[shape], m.classes[id].Size)
		}
	}
}

// exclusions gives a reason to the pods at fault and to those left of each class.
func (u *Usage) exclusions(left [][]pending) []model.Exclusion {
	var out []model.Exclusion
	exclude := func(p pending, f *fault) {
		out = append(out, model.Exclusion{Pod: p.name, Cause: f.cause, Reason: f.reason, Shortfalls: f.shortfalls})
	}
	for _, w := range u.c.market.request.workloads {
		for i := 0; w.fault != nil && i < len(w.pods); i++ {
			exclude(w.pods[i], w.fault)
		}
	}
	for id, pods := range left {
		isLeft := lo.SliceToMap(pods, func(p pending) (string, bool) { return p.name, true })
		for _, g := range u.c.market.classes[id].groups {
			var f *fault
			for i := 0; len(pods) > 0 && i < len(g.pods); i++ {
				if isLeft[g.pods[i].name] {
					if f == nil {
						f = u.diagnose(id, g).fault
					}
					exclude(g.pods[i], f)
				}
			}
		}
	}
	slices.SortFunc(out, func(a, b model.Exclusion) int { return strings.Compare(a.Pod, b.Pod) })
	return out
}

// joinWords returns "a, b and c".
func joinWords(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " and " + words[len(words)-1]
}
