package compile

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/pack/solver"
)

// This file holds what kube-scheduler assumes where a pod says nothing.

func computeOf(amount func(corev1.ResourceName) int64) Compute {
	return Compute{amount(corev1.ResourceCPU), amount(corev1.ResourceMemory)}
}

// A Load is what pods weigh in the scheduler's scores.
type Load struct {
	Requested Compute
	// Assumed stands in for missing requests, in the least-allocated score alone.
	Assumed Compute
}

// Add adds another load.
func (l *Load) Add(other Load) {
	l.Requested = l.Requested.plus(other.Requested, 1)
	l.Assumed = l.Assumed.plus(other.Assumed, 1)
}

// assumedRequests is 100m and 200 MiB for each lasting container that states none. A stated zero stays zero.
func assumedRequests(pod *corev1.Pod) Compute {
	silent := computeOf(func(name corev1.ResourceName) int64 {
		if pod.Spec.Resources != nil && states(pod.Spec.Resources, name) {
			return 0
		}
		n := 0
		for i := range pod.Spec.Containers {
			n += oneIf(!states(&pod.Spec.Containers[i].Resources, name))
		}
		for i := range pod.Spec.InitContainers {
			c := &pod.Spec.InitContainers[i]
			n += oneIf(isSidecar(c) && !states(&c.Resources, name))
		}
		return int64(n)
	})
	return Compute{100 * silent.MilliCPU, 200 << 20 * silent.Bytes}
}

// states counts a limit too, which the API server copies to a missing request.
func states(resources *corev1.ResourceRequirements, name corev1.ResourceName) bool {
	if _, requested := resources.Requests[name]; requested {
		return true
	}
	_, limited := resources.Limits[name]
	return limited
}

// spreadByDefault are kinds of controller. A Deployment stands for its ReplicaSet in pods that were made from a manifest.
var spreadByDefault = []string{"ReplicaSet", "StatefulSet", "ReplicationController", "Deployment"}

// addDefaultSpread gives soft spreads over two layouts to the replicas that have no spread of their own.
func (v *View) addDefaultSpread(byHostname, byZone int) {
	const hostnameSkew, zoneSkew = 3, 5
	counters := map[controller][]int{}
	for i := range v.Workloads {
		w := &v.Workloads[i]
		owner := controllerOf(w.Pods[0])
		if len(w.Pods[0].Spec.TopologySpreadConstraints) > 0 || !slices.Contains(spreadByDefault, owner.Kind) {
			continue
		}
		if counters[owner] == nil {
			counters[owner] = []int{len(v.Counters), len(v.Counters) + 1}
			v.Counters = append(v.Counters,
				solver.Counter{Rule: solver.Spread, Layout: byHostname, Max: hostnameSkew, Soft: true},
				solver.Counter{Rule: solver.Spread, Layout: byZone, Max: zoneSkew, Soft: true})
		}
		for _, k := range counters[owner] {
			w.Feeds = append(slices.Clip(w.Feeds), k)
			w.PreferredCounters = append(slices.Clip(w.PreferredCounters), Weighted[int]{k, spreadWeight})
		}
	}
	for i, n := range v.market.request.nodes {
		for _, pod := range n.bound {
			for _, k := range counters[controllerOf(pod)] {
				v.Nodes[i].Residents = append(v.Nodes[i].Residents, solver.Count{Of: k, N: 1})
			}
		}
	}
}
