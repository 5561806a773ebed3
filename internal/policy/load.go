package policy

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
)

// A Load is a rough measure of requests or room. It only ranks and proposes: what fits is for packing to say.
type Load struct{ MilliCPU, Memory, Devices, Pods int64 }

// LoadOf measures a list of resources.
func LoadOf(list corev1.ResourceList) Load {
	var l Load
	for name, quantity := range list {
		switch {
		case name == corev1.ResourceCPU:
			l.MilliCPU += quantity.MilliValue()
		case name == corev1.ResourceMemory:
			l.Memory += quantity.Value()
		case name == corev1.ResourcePods:
			l.Pods += quantity.Value()
		case strings.HasSuffix(string(name), "/gpu"):
			l.Devices += quantity.Value()
		}
	}
	return l
}

// PodLoad measures a pod's requests. Each device claim is taken for one device.
func PodLoad(pod *corev1.Pod) Load {
	var l Load
	for i := range pod.Spec.Containers {
		l = l.Plus(LoadOf(pod.Spec.Containers[i].Resources.Requests))
	}
	// The full rules are ten times as slow, and seldom change a ranking.
	if l.MilliCPU == 0 || pod.Spec.Resources != nil {
		l = LoadOf(constraints.PodRequests(pod))
	}
	l.Pods, l.Devices = 1, l.Devices+int64(len(pod.Spec.ResourceClaims))
	return l
}

// Plus returns the sum of two loads.
func (l Load) Plus(o Load) Load {
	return Load{l.MilliCPU + o.MilliCPU, l.Memory + o.Memory, l.Devices + o.Devices, l.Pods + o.Pods}
}

// Minus returns what is left of l without o.
func (l Load) Minus(o Load) Load {
	return Load{l.MilliCPU - o.MilliCPU, l.Memory - o.Memory, l.Devices - o.Devices, l.Pods - o.Pods}
}

// Holds reports whether o fits in l.
func (l Load) Holds(o Load) bool {
	return o.MilliCPU <= l.MilliCPU && o.Memory <= l.Memory && o.Devices <= l.Devices && o.Pods <= l.Pods
}

// Size weighs the resources in cores, at about the ratios of the large clouds' prices.
func (l Load) Size() float64 {
	const coresPerByte, coresPerDevice, coresPerPod = 1.0 / (8 << 30), 24, 0.01
	return float64(float64(l.MilliCPU)/1000) + float64(float64(l.Memory)*coresPerByte) +
		float64(l.Devices*coresPerDevice) + float64(float64(l.Pods)*coresPerPod)
}
