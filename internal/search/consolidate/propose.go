package consolidate

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/pack/compile"
)

const (
	// Each of the worstAlone worst buys is estimated by itself, and the worstTogether also in groups of up to widest.
	worstAlone, worstTogether, widest = 512, 16, 6
	// largeStep is the number of nodes from which a step that gains as hoped has no rival among such groups.
	largeStep = 64
	// clearGain is the share of its price that the surplus must gain, for steps to aim at removing all of it.
	clearGain = 0.1
)

// A proposal is some nodes, and what removing them seems to gain.
type proposal struct {
	nodes []*host
	gain  float64
}

func byGain(a, b proposal) int { return cmp.Compare(b.gain, a.gain) }

// candidates returns the nodes that could pay for their own moves, the worst buy first.
func (s *searcher) candidates() []*host {
	hosts := s.where(func(h *host) bool { return len(h.tenants) > 0 && !h.bought && s.gainAt(0, h) > 0 })
	return sortedBy(hosts, func(h *host) float64 { return -s.gainAt(h.value(), h) / h.price })
}

// gainAt returns what removing the nodes gains if other room for their pods costs so much.
func (s *searcher) gainAt(added float64, nodes ...*host) float64 {
	return s.objective().Gain(figuresOf(nodes, added))
}

// sortedBy keeps the order of nodes whose ranks differ only by the error of summing.
func sortedBy(hosts []*host, rank func(*host) float64) []*host {
	ranks := lo.SliceToMap(hosts, func(h *host) (*host, float64) { return h, units.Money(rank(h)) })
	return slices.SortedStableFunc(slices.Values(hosts), func(a, b *host) int { return cmp.Compare(ranks[a], ranks[b]) })
}

// surplus returns the nodes that the cluster would do best without, whatever the budgets.
// It takes pods to flow freely into the room that stays, and the rest to cost what they do in a fresh plan.
func (s *searcher) surplus(candidates []*host) proposal {
	ranked := sortedBy(candidates, func(h *host) float64 { return h.valueWhenFull() / s.gainAt(0, h) })
	spare := func(h *host) float64 { return lo.Ternary(h.closed, 0, h.valueWhenFull()-h.value()) }
	unhoused := -lo.SumBy(s.where(func(h *host) bool { return len(h.tenants) > 0 }), spare)
	var best proposal
	figures := figuresOf(nil, 0)
	for i, h := range ranked {
		unhoused += h.value() + spare(h)
		figures.Removed, figures.Added = figures.Removed+h.price, max(0, unhoused)
		figures.Moves, figures.Churn = figures.Moves+len(h.tenants), figures.Churn+h.churn
		if gain := s.objective().Gain(figures); units.Money(gain-best.gain) > 0 {
			best = proposal{ranked[:i+1], gain}
		}
	}
	return best
}

// part returns the proposal for some of the nodes, which are taken to gain their share.
func (p proposal) part(nodes []*host) proposal {
	if len(nodes) == 0 {
		return proposal{}
	}
	return proposal{nodes, p.gain * priceOf(nodes) / priceOf(p.nodes)}
}

// afterTrial returns the proposals that are still to be tried. Those with a node like one that failed move back,
// so that many such nodes cannot use up all the trials.
func afterTrial(proposals []proposal, tried proposal, t *trial) []proposal {
	failed := lo.Keys(t.blocked)
	proposals = append(proposals, tried.part(lo.Without(tried.nodes, failed...)))
	proposals = slices.DeleteFunc(proposals, func(p proposal) bool { return len(p.nodes) == 0 || slices.Equal(p.nodes, tried.nodes) })
	if len(failed) == 0 && t.gain <= 0 {
		failed = t.nodes
	}
	kinds := lo.Keyify(lo.Map(failed, func(h *host, _ int) kind { return h.kind() }))
	for i, p := range proposals {
		if slices.ContainsFunc(p.nodes, func(h *host) bool { return lo.HasKey(kinds, h.kind()) }) {
			proposals[i].gain /= 2
		}
	}
	slices.SortStableFunc(proposals, byGain)
	return proposals
}

// propose compiles the cluster once, and returns the groups of nodes that seem to gain, the most gainful first.
func (s *searcher) propose(candidates []*host, bulk proposal, closed []*host) ([]proposal, error) {
	e, err := s.newEstimator(candidates, closed)
	if err != nil {
		return nil, err
	}
	var proposals, unknown []proposal
	for _, h := range lo.Slice(candidates, 0, worstAlone) {
		if gain := e.gain(h); gain > 0 {
			proposals = append(proposals, proposal{[]*host{h}, gain})
		} else if hoped := s.gainAt(h.value(), h); math.IsInf(gain, -1) && hoped > 0 {
			unknown = append(unknown, proposal{[]*host{h}, hoped / 2}) // packing may find a place, or say why there is none
		}
	}
	for _, nodes := range s.worstBuys(candidates) {
		if proposals = append(proposals, e.groups(nodes)...); len(proposals) > 0 {
			break
		}
	}
	slices.SortStableFunc(proposals, byGain)
	proposals = append(proposals, e.union(proposals)...)
	if len(bulk.nodes) > widest || len(proposals) == 0 && len(bulk.nodes) > 0 {
		proposals = append(proposals, bulk)
	}
	proposals = append(proposals, unknown...)
	slices.SortStableFunc(proposals, byGain)
	return proposals, nil
}

// worstBuys returns the candidates to form groups of, in batches. Many of one kind do not crowd out the others, since a saving
// often comes from pairing unlike ones. A search looks further before it ends than before it starts, so that it stays at rest.
func (s *searcher) worstBuys(candidates []*host) [][]*host {
	seen := map[kind]int{}
	rounds := lo.SliceToMap(candidates, func(h *host) (*host, int) {
		seen[h.kind()]++
		return h, (seen[h.kind()] - 1) / (worstTogether / 4)
	})
	ranked := slices.SortedStableFunc(slices.Values(candidates), func(a, b *host) int { return rounds[a] - rounds[b] })
	batches := [][]*host{lo.Slice(ranked, 0, worstTogether)}
	if s.objective().AtRest {
		return batches
	}
	// Each further batch pairs the very worst with some of the next.
	const half = worstTogether / 2
	for next := range slices.Chunk(lo.Slice(ranked, worstTogether, 3*worstTogether), half) {
		batches = append(batches, slices.Concat(ranked[:half], next))
	}
	return batches
}

// An estimator guesses at gains, on a cluster that is compiled once.
type estimator struct {
	*searcher
	cluster *compile.Estimator
	numbers map[*host]int
}

func (s *searcher) newEstimator(candidates, closed []*host) (*estimator, error) {
	estimated := lo.Union(lo.Slice(candidates, 0, worstAlone), lo.Flatten(s.worstBuys(candidates)))
	req := s.request(estimated, true)
	req.Closed.Clear()
	req.Lingering, req.Unavailable = nil, slices.Concat(req.Unavailable, s.oftenInterrupted)
	for _, h := range s.nodes {
		if h.closed {
			req.Closed.Insert(h.node.Name)
		}
	}
	req = req.Closing(namesOf(closed)...)
	req.Pinned = map[string]string{}
	for _, h := range estimated {
		req.Pods = append(req.Pods, h.others...)
		for _, pod := range h.tenants {
			req.Pinned[pod.key] = h.node.Name
		}
	}
	engine := s.Engine
	engine.Apart = s.apart(tenantsOf(estimated))
	compiled, err := engine.Compile(req)
	if err != nil {
		return nil, err
	}
	e := &estimator{searcher: s, numbers: map[*host]int{}}
	e.cluster = compiled.NewEstimator(func(pod string) float64 { return s.tenants[pod].value })
	for _, h := range estimated {
		if number, known := e.cluster.Node(h.node.Name); known {
			e.numbers[h] = number
		}
	}
	return e, nil
}

// remove returns the gain of removing the nodes, and leaves that edit in the cluster.
func (e *estimator) remove(nodes []*host) float64 {
	numbers := make([]int, len(nodes))
	for i, h := range nodes {
		var known bool
		if numbers[i], known = e.numbers[h]; !known {
			return math.Inf(-1)
		}
	}
	// Most groups are hopeless by their pods' values. Those are rough, so a single node always gets a closer look.
	limit := lo.Ternary(len(nodes) == 1, math.Inf(1), e.gainAt(0, nodes...))
	return e.gainAt(e.cluster.Remove(numbers, slices.Max(weightsOf(nodes)), limit), nodes...)
}

func (e *estimator) gain(nodes ...*host) float64 {
	defer e.cluster.Undo()
	return e.remove(nodes)
}

// groups grows a group from each of the nodes, by the one that adds most, and returns each stage that gains more than those before.
func (e *estimator) groups(nodes []*host) (proposals []proposal) {
	// A group is a set of bits, one for each of the nodes.
	members := func(group int) []*host { return lo.Filter(nodes, func(_ *host, i int) bool { return group>>i&1 == 1 }) }
	gains, proposed := map[int]float64{}, map[int]bool{}
	gainOf := func(group int) float64 {
		if _, known := gains[group]; !known {
			gains[group] = math.Inf(-1)
			if hosts := members(group); len(e.group(hosts, widest)) == len(hosts) {
				gains[group] = e.gain(hosts...)
			}
		}
		return gains[group]
	}
	for first := range nodes {
		group := 1 << first
		for best := max(0, gainOf(group)); ; {
			next := group
			for i := range nodes {
				if larger := group | 1<<i; larger != group && !math.IsInf(gainOf(larger), -1) && (next == group || gainOf(larger) > gainOf(next)) {
					next = larger
				}
			}
			if next == group {
				break
			}
			if group = next; units.Money(gainOf(group)-best) > 0 {
				best = gainOf(group)
				if !proposed[group] {
					proposals, proposed[group] = append(proposals, proposal{members(group), best}), true
				}
			}
		}
	}
	return proposals
}

// union joins as many of the proposals as still gain beside those before, and may go in one step. It uses up the estimator.
func (e *estimator) union(proposals []proposal) []proposal {
	var all proposal
	used, taken, parts := newAllowance(), map[*host]bool{}, 0
	for _, p := range proposals {
		if lo.SomeBy(p.nodes, func(h *host) bool { return taken[h] }) || len(all.nodes)+len(p.nodes) > cmp.Or(e.rules.MaxNodesPerStep, math.MaxInt) {
			continue
		}
		gain := e.remove(p.nodes)
		if gain <= 0 || !used.take(p.nodes...) {
			e.cluster.Undo()
			continue
		}
		e.cluster.Commit()
		all, parts = proposal{append(all.nodes, p.nodes...), all.gain + gain}, parts+1
		for _, h := range p.nodes {
			taken[h] = true
		}
	}
	return lo.Ternary(parts > 1, []proposal{all}, nil)
}
