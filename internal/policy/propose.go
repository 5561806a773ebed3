package policy

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
)

const (
	// Suspects is how many of the worst buys are combined into groups, and widest the most nodes in a group.
	Suspects, widest = 16, 6
	// roomiest is how many nodes' free room a sketch looks at, which keeps its work the same in any cluster.
	roomiest = 48
)

// A Host is a running node, as far as a sketch needs it.
type Host struct {
	Zone  string
	Price float64
	// Room is all that pods can use, and Free what other nodes' pods may take of that.
	Room, Free Load
	// Overhead is what a new node in its place would lose to DaemonSets.
	Overhead Load
	// Taints has a bit for each that a pod must tolerate.
	Taints uint64
	// Pods need other room if it goes. A host without any is not proposed.
	Pods []Pod
	// Offers could replace it, and are a [Frontier].
	Offers []Offer
}

// A Pod is one that can move.
type Pod struct {
	Load Load
	// Zonal is set if a rule is likely to keep it in its zone.
	Zonal bool
	// Tolerates has the bits of the taints that it tolerates.
	Tolerates uint64
	// Doubt is that of [DoubtOf].
	Doubt float64
}

// An Offer is a node that can be bought.
type Offer struct {
	Price float64
	Room  Load
}

// Frontier sorts offers by price, and drops those that a cheaper one could replace.
func Frontier(offers []Offer) []Offer {
	slices.SortStableFunc(offers, func(a, b Offer) int { return cmp.Compare(a.Price, b.Price) })
	var kept []Offer
	for _, offer := range offers {
		if !slices.ContainsFunc(kept, func(cheaper Offer) bool { return cheaper.Room.Holds(offer.Room) }) {
			kept = append(kept, offer)
		}
	}
	return kept
}

// A Proposal is a group of hosts that looks worth removing.
type Proposal struct {
	// Hosts are indices, in rising order.
	Hosts []int
	Gain  float64
}

// Propose returns the groups whose removal seems to gain, the most gainful first. allowed says whether a group may go in one step.
func Propose(hosts []Host, terms Terms, allowed func(group []int) bool) []Proposal {
	s := newSketch(hosts, terms)
	var proposals []Proposal
	for _, seed := range s.suspects {
		group, best := []int{seed}, 0.0
		for gain := s.gain(group); group != nil; group, gain = s.grow(group, allowed) {
			if gain <= best {
				continue
			}
			best = gain
			sorted := slices.Sorted(slices.Values(group))
			if !slices.ContainsFunc(proposals, func(p Proposal) bool { return slices.Equal(p.Hosts, sorted) }) {
				proposals = append(proposals, Proposal{sorted, gain})
			}
		}
	}
	slices.SortStableFunc(proposals, func(a, b Proposal) int { return cmp.Compare(b.Gain, a.Gain) })
	return s.withUnion(proposals, allowed)
}

// withUnion puts first as many proposals as have nothing to do with each other, and may go in one step.
func (s *sketch) withUnion(proposals []Proposal, allowed func([]int) bool) []Proposal {
	if len(proposals) == 0 {
		return nil
	}
	var union Proposal
	var involved []int
	for _, p := range proposals {
		own, both := s.involvedIn(p.Hosts), slices.Sorted(slices.Values(slices.Concat(union.Hosts, p.Hosts)))
		if involved == nil || !lo.Some(involved, own) && allowed(both) {
			union, involved = Proposal{both, union.Gain + p.Gain}, append(involved, own...)
		}
	}
	if len(union.Hosts) == len(proposals[0].Hosts) {
		return proposals
	}
	return slices.Insert(proposals, 0, union)
}

// involvedIn returns the group, and the hosts that would take its pods.
func (s *sketch) involvedIn(group []int) []int {
	s.gain(group)
	return lo.Union(group, lo.Filter(s.roomy, func(i, k int) bool { return s.free[k] != s.hosts[i].Free }))
}
