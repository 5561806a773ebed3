package consolidate

import (
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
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

// A load is a rough measure of requests or room. It only ranks nodes: what fits is for packing to say.
type load struct{ milliCPU, memory, devices, pods int64 }

func (l *load) addList(list corev1.ResourceList) {
	for name, quantity := range list {
		switch {
		case name == corev1.ResourceCPU:
			l.milliCPU += quantity.MilliValue()
		case name == corev1.ResourceMemory:
			l.memory += quantity.Value()
		case name == corev1.ResourcePods:
			l.pods += quantity.Value()
		case strings.HasSuffix(string(name), "/gpu"):
			l.devices += quantity.Value()
		}
	}
}

func (l *load) add(other load) {
	*l = load{l.milliCPU + other.milliCPU, l.memory + other.memory, l.devices + other.devices, l.pods + other.pods}
}

func loadOf(pod *corev1.Pod) load {
	l := load{pods: 1}
	for i := range pod.Spec.Containers {
		l.addList(pod.Spec.Containers[i].Resources.Requests)
	}
	// The full rules are ten times as slow, and seldom change the ranking.
	if l.milliCPU == 0 || pod.Spec.Resources != nil {
		l = load{pods: 1}
		l.addList(constraints.PodRequests(pod))
	}
	return l
}

// size weighs the resources in cores, at about the ratios of the large clouds' prices.
func (l load) size() float64 {
	const coresPerByte, coresPerDevice, coresPerPod = 1.0 / (8 << 30), 24, 0.01
	return float64(float64(l.milliCPU)/1000) + float64(float64(l.memory)*coresPerByte) +
		float64(l.devices*coresPerDevice) + float64(float64(l.pods)*coresPerPod)
}

func (h *host) loads() (used, room load) {
	for _, t := range h.tenants {
		used.add(t.load)
	}
	room.addList(h.node.Status.Allocatable)
	return used, room
}

// fullness is the share that the tenants use of the node's fullest resource.
func (h *host) fullness() float64 {
	used, room := h.loads()
	share := func(used, room int64) float64 { return float64(used) / float64(max(room, 1)) }
	return max(share(used.milliCPU, room.milliCPU), share(used.memory, room.memory), share(used.devices, room.devices), share(used.pods, room.pods))
}

// valueWhenFull guesses the value once other pods have filled the node: halfway between
// more of the same pods, and pods that use up every resource.
func (h *host) valueWhenFull() float64 {
	used, room := h.loads()
	room.pods = used.pods
	return h.value() * (1/h.fullness() + room.size()/used.size()) / 2
}

// value is what the node's tenants cost in a fresh plan.
func (h *host) value() float64 {
	sum := 0.0
	for _, t := range h.tenants {
		sum += t.value
	}
	return sum
}
