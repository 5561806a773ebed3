package compile

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
)

// gatesRule keeps out the pods that wait for a scheduling gate.
var gatesRule = rule{
	key: func(_ *request, key []byte, pod *corev1.Pod) []byte {
		key = appendInts(key, len(pod.Spec.SchedulingGates))
		for _, gate := range pod.Spec.SchedulingGates {
			key = appendStrings(key, gate.Name)
		}
		return key
	},
	read: func(_ *request, w *workload) *fault {
		if gates := w.pod.Spec.SchedulingGates; len(gates) > 0 {
			return &fault{cause: model.CauseGated, reason: fmt.Sprintf("it waits for scheduling gate %q", gates[0].Name)}
		}
		return nil
	},
}
