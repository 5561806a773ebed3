package compile

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// gatesRule keeps out the pods that wait for a scheduling gate, or for devices.
var gatesRule = rule{
	key: func(_ *request, key []byte, pod *corev1.Pod) []byte {
		key = appendInts(key, len(pod.Spec.SchedulingGates), len(pod.Spec.ResourceClaims))
		for _, gate := range pod.Spec.SchedulingGates {
			key = appendStrings(key, gate.Name)
		}
		return key
	},
	read: func(_ *request, w *workload) *fault {
		switch spec := &w.pod.Spec; {
		case len(spec.SchedulingGates) > 0:
			return &fault{cause: CauseGated, reason: fmt.Sprintf("it waits for scheduling gate %q", spec.SchedulingGates[0].Name)}
		case len(spec.ResourceClaims) > 0:
			return &fault{cause: CauseUnsupported, reason: "it has device claims (spec.resourceClaims), which are not modelled"}
		}
		return nil
	},
}
