package compile

import (
	"cmp"
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// This file turns reservations into classes without pods.

// A reservation has a workload that only the rules about nodes have read.
type reservation struct {
	*model.Reservation
	workload *workload
}

// readReservations passes over those that are like a malformed pod.
func (r *request) readReservations() {
	for i := range r.Reservations {
		res := &r.Reservations[i]
		w := &workload{pod: res.Like, zone: res.Zone}
		if res.Like != nil && cmp.Or(requestsRule.read(r, w), nodeAffinityRule.read(r, w), taintsRule.read(r, w)) != nil {
			continue
		}
		if res.Requests != nil {
			w.requests = requests{corev1.ResourcePods: 1}
			for name, quantity := range res.Requests {
				w.requests[name] = units.Amount(name, quantity)
			}
		}
		w.maxNodeCPU = r.NodeSize.largestFor(w.requests)
		r.reserved = append(r.reserved, reservation{res, w})
	}
}

// reserve adds one class for all the reservations that are alike.
func (b *rulebook) reserve() {
	r, index := b.request, map[string]int{}
	for _, res := range r.reserved {
		cl := class{mask: b.maskOf(res), Class: solver.Class{Priority: math.MinInt32, Size: r.sizeOf(res.workload.requests)[:r.asked]}}
		if res.ForTied {
			r.chargeTied(cl.Size, res.workload.requests)
		}
		key := string(appendInts(appendInts(b.scratch[:0], cl.mask), cl.Size...))
		if _, known := index[key]; !known {
			index[key], b.classes = len(b.classes), append(b.classes, cl)
		}
		b.classes[index[key]].Count += res.Count
	}
}

func (b *rulebook) maskOf(res reservation) int {
	if res.Like != nil {
		return b.allowedFor(res.workload)
	}
	t := b.targets
	allowed := t.usual()
	for _, f := range zoneRule.filters(t, nil, res.workload) {
		f.apply(allowed)
	}
	return b.mask(allowed)
}

// deductReserved takes the room that is only kept free out of what a node's classes use.
func (b *rulebook) deductReserved(used []int64, counts []solver.Count) {
	for _, count := range counts {
		if cl := &b.classes[count.Of]; len(cl.groups) == 0 {
			for d, amount := range cl.Size {
				used[d] -= amount * int64(count.N)
			}
		}
	}
}
