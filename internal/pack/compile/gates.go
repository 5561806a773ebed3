package compile

import (
	"cmp"
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// gatesRule keeps out the pods that no machine would help: they wait for a scheduling gate, are over a quota, or run on a virtual node.
var gatesRule = rule{
	key: func(r *request, key []byte, pod *corev1.Pod) []byte {
		return appendStrings(key, r.barrierOf(pod).reason)
	},
	read: func(r *request, w *workload) *fault {
		if f := r.barrierOf(w.pod); f.cause != "" {
			return &f
		}
		return nil
	},
}

func (r *request) barrierOf(pod *corev1.Pod) fault {
	switch gates := pod.Spec.SchedulingGates; {
	case len(gates) > 0:
		return fault{cause: model.CauseGated, reason: fmt.Sprintf("it waits for scheduling gate %q", gates[0].Name)}
	case len(r.OverQuota) > 0 && lo.HasKey(r.OverQuota, cluster.Key(pod)):
		return fault{cause: model.CauseQuota, reason: cmp.Or(r.OverQuota[cluster.Key(pod)], "it is over a quota")}
	case cluster.IsServerless(pod):
		return fault{cause: model.CauseVirtual, reason: "it is meant for Fargate or a virtual node, and needs no machine"}
	default:
		return fault{}
	}
}
