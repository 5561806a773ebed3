package policy

import (
	"cmp"
	"math"
	"slices"
)

// A sketch guesses what packing would make of a group's pods, for a hundredth of the work.
type sketch struct {
	hosts           []Host
	terms           Terms
	suspects, roomy []int
	// pods holds each suspect's, the largest first.
	pods map[int][]mover
	// The rest is scratch memory.
	free          []Load
	moving, batch []mover
}

type mover struct {
	Pod
	size float64
	from *Host
}

func largerFirst(a, b mover) int { return cmp.Compare(b.size, a.size) }

func newSketch(hosts []Host, terms Terms) *sketch {
	s := &sketch{hosts: hosts, terms: terms, suspects: worstBuys(hosts, terms), pods: map[int][]mover{}}
	for _, i := range s.suspects {
		for _, pod := range hosts[i].Pods {
			s.pods[i] = append(s.pods[i], mover{pod, pod.Load.Size(), &hosts[i]})
		}
		slices.SortStableFunc(s.pods[i], largerFirst)
	}
	for i, h := range hosts {
		if h.Free.Pods > 0 {
			s.roomy = append(s.roomy, i)
		}
	}
	slices.SortStableFunc(s.roomy, func(a, b int) int { return cmp.Compare(hosts[a].Free.Size(), hosts[b].Free.Size()) })
	s.roomy = s.roomy[max(0, len(s.roomy)-roomiest):]
	s.free = make([]Load, len(s.roomy))
	return s
}

// worstBuys picks the hosts of whose price the least is earned. Many that are alike do not crowd out the others,
// since a saving often comes from pairing unlike ones.
func worstBuys(hosts []Host, terms Terms) []int {
	var picked []int
	earned := make([]float64, len(hosts))
	for i, h := range hosts {
		if len(h.Pods) == 0 || h.Price == 0 {
			continue
		}
		var used Load
		for _, pod := range h.Pods {
			used = used.Plus(pod.Load)
		}
		earned[i] = (float64(used.Size()*h.corePrice()) + float64(terms.PerPod*float64(len(h.Pods)))) / h.Price
		picked = append(picked, i)
	}
	slices.SortStableFunc(picked, func(a, b int) int { return cmp.Compare(earned[a], earned[b]) })
	alike, round := map[float64]int{}, make([]int, len(hosts))
	for _, i := range picked {
		round[i] = alike[earned[i]] / (Suspects / 4)
		alike[earned[i]]++
	}
	slices.SortStableFunc(picked, func(a, b int) int { return round[a] - round[b] })
	return picked[:min(len(picked), Suspects)]
}

// corePrice is the least that the host or its offers ask for a unit of size.
func (h *Host) corePrice() float64 {
	least := h.Price / h.Room.Size()
	for _, offer := range h.Offers {
		if (offer.Room.Devices > 0) == (h.Room.Devices > 0) {
			least = min(least, offer.Price/offer.Room.Size())
		}
	}
	return least
}

// grow returns the group with the host that adds most to it, or nil.
func (s *sketch) grow(group []int, allowed func([]int) bool) (grown []int, gain float64) {
	if len(group) == widest {
		return nil, 0
	}
	gain = math.Inf(-1)
	for _, next := range s.suspects {
		if larger := append(slices.Clip(group), next); !slices.Contains(group, next) && allowed(larger) {
			if g := s.gain(larger); g > gain {
				grown, gain = larger, g
			}
		}
	}
	return grown, gain
}

// gain puts the group's pods in the other hosts' free room, the tightest first, and buys for the rest zone by zone.
func (s *sketch) gain(group []int) float64 {
	var swap Swap
	s.moving = s.moving[:0]
	for _, i := range group {
		swap.Without(&s.hosts[i])
		s.moving = append(s.moving, s.pods[i]...)
	}
	for k, i := range s.roomy {
		if s.free[k] = s.hosts[i].Free; slices.Contains(group, i) {
			s.free[k] = Load{}
		}
	}
	slices.SortFunc(s.moving, largerFirst)
	for left := slices.DeleteFunc(s.moving, s.lodge); len(left) > 0; {
		first := left[max(0, slices.IndexFunc(left, func(m mover) bool { return m.Zonal }))].from
		s.batch = s.batch[:0]
		left = slices.DeleteFunc(left, func(m mover) bool {
			joins := !m.Zonal || m.from.Zone == first.Zone
			if joins {
				s.batch = append(s.batch, m)
			}
			return joins
		})
		price, room := first.buy(s.batch)
		swap.Added += price
		swap.RoomAdded += room
	}
	return s.terms.Gain(swap)
}

func (s *sketch) lodge(m mover) bool {
	for k, i := range s.roomy {
		if h := &s.hosts[i]; s.free[k].Holds(m.Load) && h.Taints&^m.Tolerates == 0 && (!m.Zonal || h.Zone == m.from.Zone) {
			s.free[k] = s.free[k].Minus(m.Load)
			return true
		}
	}
	return false
}

// buy returns the price and the room of the cheapest one or two nodes that it finds for the pods. The price is infinite if there are none.
func (h *Host) buy(pods []mover) (price, room float64) {
	var all Load
	for _, pod := range pods {
		all = all.Plus(pod.Load)
	}
	price, room = h.cheapest(all)
	for _, larger := range slices.Backward(h.Offers) {
		if larger.Price >= price {
			continue
		}
		if larger.Price < price/3 && !math.IsInf(price, 1) {
			break
		}
		free, rest := larger.Room.Minus(h.Overhead), all
		for _, pod := range pods {
			if free.Holds(pod.Load) {
				free, rest = free.Minus(pod.Load), rest.Minus(pod.Load)
			}
		}
		if more, moreRoom := h.cheapest(rest); larger.Price+more < price {
			price, room = larger.Price+more, larger.Room.Minus(h.Overhead).Size()+moreRoom
		}
	}
	return price, room
}

func (h *Host) cheapest(load Load) (price, room float64) {
	load = load.Plus(h.Overhead)
	for i := range h.Offers {
		if offer := &h.Offers[i]; offer.Room.Holds(load) {
			return offer.Price, offer.Room.Minus(h.Overhead).Size()
		}
	}
	return math.Inf(1), 0
}
