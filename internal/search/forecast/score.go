package forecast

import (
	"math"
	"slices"

	"github.com/nodepack/nodepack/internal/pack/compile"
)

// The default profile's weights. Both scores for resources weigh 1.
const (
	maxScore           = 100
	weightTaints       = 3
	weightNodeAffinity = 2
	weightSpread       = 2
	weightPodAffinity  = 2
)

// scoresBalanceChange is the minor version from which the balanced score rates the change that a pod makes.
const scoresBalanceChange = 36

// choose returns the feasible node with the highest score, and one at random among equals.
func (r *run) choose(w *workload) int32 {
	feasible, scores, verdicts := r.feasible, resized(r.scores, len(r.feasible)), r.verdicts
	for i, place := range feasible {
		scores[i] = int64(verdicts[place])
	}
	r.scores = scores
	r.addSoftTaints(w)
	r.addNodeAffinity(w)
	r.addSpread(w)
	r.addPodAffinity(w)
	best, ties := slices.Max(scores), 0
	for i, place := range feasible {
		feasible[ties] = place
		if scores[i] == best {
			ties++
		}
	}
	return feasible[r.random.IntN(ties)]
}

// resourceScore favours the node that is emptiest once the pod is on it, and whose CPU and memory are then equally full.
func (r *run) resourceScore(w *workload, n *node) int64 {
	before, all := n.load.Requested, n.host.Allocatable
	after := compile.Compute{MilliCPU: before.MilliCPU + w.Load.Requested.MilliCPU, Bytes: before.Bytes + w.Load.Requested.Bytes}
	freeCPU := max(all.MilliCPU-after.MilliCPU-n.load.Assumed.MilliCPU-w.Load.Assumed.MilliCPU, 0)
	freeMemory := max(all.Bytes-after.Bytes-n.load.Assumed.Bytes-w.Load.Assumed.Bytes, 0)
	leastAllocated := (int64(float64(freeCPU)*n.perCPU) + int64(float64(freeMemory)*n.perByte)) / 2
	switch {
	case after == before: // a pod without requests gets no balanced score
		return leastAllocated
	case r.Minor < scoresBalanceChange:
		return leastAllocated + n.balance(after)
	default:
		return leastAllocated + maxScore/2 + (maxScore/2+n.balance(after)-n.balance(before))/2
	}
}

func (n *node) balance(requested compile.Compute) int64 {
	cpu := float64(float64(min(requested.MilliCPU, n.host.Allocatable.MilliCPU)) * n.perCPU)
	memory := float64(float64(min(requested.Bytes, n.host.Allocatable.Bytes)) * n.perByte)
	return int64(maxScore - float64(math.Abs(cpu-memory)/2))
}

func (r *run) addSoftTaints(w *workload) {
	if len(w.SoftTaints) == 0 {
		return
	}
	raw := r.zeroedRaw()
	for _, untainted := range w.SoftTaints {
		for i, place := range r.feasible {
			if !untainted.Has(r.nodes[place].host.Target) {
				raw[i]++
			}
		}
	}
	r.addScaled(-weightTaints, 0)
}

func (r *run) addNodeAffinity(w *workload) {
	if len(w.PreferredNodes) == 0 {
		return
	}
	raw := r.zeroedRaw()
	for _, preferred := range w.PreferredNodes {
		for i, place := range r.feasible {
			if preferred.Term.Has(r.nodes[place].host.Target) {
				raw[i] += preferred.Weight
			}
		}
	}
	r.addScaled(weightNodeAffinity, 0)
}

func (r *run) addPodAffinity(w *workload) {
	if len(w.affinities) == 0 {
		return
	}
	raw := r.zeroedRaw()
	for _, affinity := range w.affinities {
		t := &r.tallies[affinity.Term]
		for i, place := range r.feasible {
			raw[i] += int64(t.at(place)) * affinity.Weight
		}
	}
	r.addScaled(weightPodAffinity, slices.Min(raw))
}

// addScaled adds the raw scores, stretched so that low gives nothing and the highest gives maxScore.
func (r *run) addScaled(weight, low int64) {
	if high := slices.Max(r.raw); low < high {
		for i, raw := range r.raw {
			r.scores[i] += weight * (maxScore * (raw - low) / (high - low))
		}
	}
}

// addSpread favours the nodes whose domains hold the fewest of the pod's kind.
func (r *run) addSpread(w *workload) {
	if !slices.ContainsFunc(w.softSpreads, func(k int) bool { return r.tallies[k].total > 0 }) {
		return
	}
	// A pod weighs more where there are more domains. In fixed point, so that sums are the same on every processor.
	const bits = 10
	raw, offset := r.zeroedRaw(), int64(1)<<(bits-1)
	for _, k := range w.softSpreads {
		t := &r.tallies[k]
		if t.domains == 0 {
			continue
		}
		weight := int64(math.Log(float64(min(t.domains, len(raw))+2)) * (1 << bits))
		offset += int64(r.Counters[k].Max-1) << bits
		counts, domainOf := t.counts, t.domainOf
		for i, place := range r.feasible[:len(raw)] {
			raw[i] += int64(counts[domainOf[place]]) * weight
		}
	}
	low, high := raw[0], raw[0]
	for _, sum := range raw {
		low, high = min(low, sum), max(high, sum)
	}
	low, high = (low+offset)>>bits, (high+offset)>>bits
	if low == high {
		return
	}
	// A division for each node would take as long as all the rest.
	scale, scores := maxScore<<32/high+1, r.scores[:len(raw)]
	for i, sum := range raw {
		rounded := (sum + offset) >> bits
		scores[i] += weightSpread * ((high + low - rounded) * scale >> 32)
	}
}

func (r *run) zeroedRaw() []int64 {
	r.raw = resized(r.raw, len(r.feasible))
	clear(r.raw)
	return r.raw
}
