package forecast

import (
	"math"
	"slices"
)

// The default profile's weights. Both scores for resources weigh 1.
const (
	maxScore           = 100
	weightTaints       = 3
	weightNodeAffinity = 2
	weightSpread       = 2
	weightPodAffinity  = 2
)

// choose returns the feasible node with the highest score, and one at random among equals.
func (s *run) choose(c *class) int {
	s.scores = s.scores[:0]
	var softTaints, preference int64
	for _, node := range s.feasible {
		s.scores = append(s.scores, s.resourceScore(c, node))
		w := s.nodes[node].welcomes[c.taste]
		softTaints, preference = max(softTaints, int64(w.softTaints)), max(preference, int64(w.preference))
	}
	if softTaints+preference > 0 {
		for i, node := range s.feasible {
			w := s.nodes[node].welcomes[c.taste]
			s.scores[i] += weightNodeAffinity*(maxScore*int64(w.preference)/max(preference, 1)) -
				weightTaints*(maxScore*int64(w.softTaints)/max(softTaints, 1))
		}
	}
	s.addSpread(c)
	s.addPodAffinity(c)
	best := slices.Max(s.scores)
	ties := s.feasible[:0]
	for i, node := range s.feasible {
		if s.scores[i] == best {
			ties = append(ties, node)
		}
	}
	return ties[s.random.IntN(len(ties))]
}

// resourceScore favours the node that is emptiest once the pod is on it, and whose CPU and memory are then equally full.
func (s *run) resourceScore(c *class, node int) int64 {
	room, all := s.room(node), s.nodes[node].allocatable
	freeCPU := float64(max(room[cpu]-c.requests[cpu], 0)) / float64(max(all[cpu], 1))
	freeMemory := float64(max(room[memory]-c.requests[memory], 0)) / float64(max(all[memory], 1))
	leastAllocated := (int64(freeCPU*maxScore) + int64(freeMemory*maxScore)) / 2
	return leastAllocated + int64((1-math.Abs(freeCPU-freeMemory)/2)*maxScore)
}

// addSpread favours the nodes whose domains hold the fewest of the pod's kind.
func (s *run) addSpread(c *class) {
	if len(c.softSpread) == 0 {
		return
	}
	// A pod weighs more where there are more domains. In thousandths, so that sums are the same on every processor.
	const unit = 1000
	s.clearRaw()
	for _, rule := range c.softSpread {
		domains := min(s.sizes[s.counterKeys[rule.counter]], len(s.feasible))
		weight := int64(math.Log(float64(domains+2)) * unit)
		for i, node := range s.feasible {
			if count, in := s.count(rule.counter, node); in {
				s.raw[i] += int64(count)*weight + int64(rule.maxSkew-1)*unit
			}
		}
	}
	for i := range s.raw {
		s.raw[i] = (s.raw[i] + unit/2) / unit
	}
	if low, high := slices.Min(s.raw), slices.Max(s.raw); low < high {
		for i, raw := range s.raw {
			s.scores[i] += weightSpread * int64(uint32(maxScore*(high+low-raw))/uint32(high))
		}
	}
}

func (s *run) addPodAffinity(c *class) {
	if len(c.likes) == 0 {
		return
	}
	s.clearRaw()
	for _, like := range c.likes {
		for i, node := range s.feasible {
			count, _ := s.count(like.counter, node)
			s.raw[i] += int64(count) * int64(like.weight)
		}
	}
	if low, high := slices.Min(s.raw), slices.Max(s.raw); low < high {
		for i, raw := range s.raw {
			s.scores[i] += weightPodAffinity * (maxScore * (raw - low) / (high - low))
		}
	}
}

func (s *run) clearRaw() {
	s.raw = slices.Grow(s.raw[:0], len(s.feasible))[:len(s.feasible)]
	clear(s.raw)
}
