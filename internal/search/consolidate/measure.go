package consolidate

import (
	"math"

	"github.com/nodepack/nodepack/internal/policy"
)

func priceOf(hosts []*host) float64 {
	sum := 0.0
	for _, h := range hosts {
		sum += h.price
	}
	return sum
}

// hourly rounds away the error of summing prices.
func hourly(price float64) float64 { return math.Round(price*1e9) / 1e9 }

func (h *host) loads() (used, room policy.Load) {
	for _, t := range h.tenants {
		used = used.Plus(t.load)
	}
	return used, policy.LoadOf(h.node.Status.Allocatable)
}

// fullness is the share that the tenants use of the node's fullest resource.
func (h *host) fullness() float64 {
	used, room := h.loads()
	share := func(used, room int64) float64 { return float64(used) / float64(max(room, 1)) }
	return max(share(used.MilliCPU, room.MilliCPU), share(used.Memory, room.Memory), share(used.Devices, room.Devices), share(used.Pods, room.Pods))
}

// valueWhenFull guesses the value once other pods have filled the node: halfway between
// more of the same pods, and pods that use up every resource.
func (h *host) valueWhenFull() float64 {
	used, room := h.loads()
	room.Pods = used.Pods
	return h.value() * (1/h.fullness() + room.Size()/used.Size()) / 2
}

// value is what the node's tenants cost in a fresh plan.
func (h *host) value() float64 {
	sum := 0.0
	for _, t := range h.tenants {
		sum += t.value
	}
	return sum
}
