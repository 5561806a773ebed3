package compile

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/device"
)

// MaxPods is the most pods in one request.
const MaxPods = 1_000_000

// A workload is the pending pods whose specs every rule reads alike.
type workload struct {
	// pod is any one of them.
	pod        *corev1.Pod
	pods       []pending
	requests   requests
	tokens     []token
	volumes    []*volume
	relations  []relation
	devices    *device.Demand
	maxNodeCPU int64
	direction  Direction
	platform   model.Platform
	features   []string
	// zone, if set, is the only one that suits it.
	zone string
	// heldToDefaults is false for the scheduler, which knows nothing of pools.
	heldToDefaults bool
	fault          *fault
}

type pending struct {
	name string
	*corev1.Pod
	// arrival is set for a pod that does not exist yet. Several may share one Pod.
	arrival *model.Arrival
}

func byName(a, b pending) int { return strings.Compare(a.name, b.name) }

// sortPods hands bound pods to their nodes, and returns the pending ones.
func (r *request) sortPods(pods []*corev1.Pod, nodes map[string]*node) ([]pending, error) {
	if len(pods) > MaxPods {
		return nil, fmt.Errorf("pods: %d is more than the limit of %d", len(pods), MaxPods)
	}
	var waiting []pending
	var volumes []*volume
	var home *node
	preempted := cluster.Preempted(lo.Ternary(r.reader == presentScheduler, nil, pods))
	seen := make(map[objectName]struct{}, len(pods))
	for i, pod := range whileWanted(r.Input, pods) {
		if pod == nil || pod.Name == "" {
			return nil, fmt.Errorf("pods[%d]: is nil or has no metadata.name", i)
		}
		name := nameOf(&pod.ObjectMeta)
		if seen[name] = struct{}{}; len(seen) <= i {
			return nil, fmt.Errorf("pod %q: metadata.name: is used twice", name)
		}
		switch {
		case cluster.Finished(pod), preempted(pod):
			continue
		case pod.Spec.NodeName != "":
			if home == nil || home.name != pod.Spec.NodeName {
				if home = nodes[pod.Spec.NodeName]; home == nil {
					continue
				}
			}
			home.bound = append(home.bound, pod)
			home.noteDaemon(pod)
		case !cluster.Pending(pod):
			continue
		default:
			if waiting == nil {
				waiting = make([]pending, 0, len(pods)-i)
			}
			waiting = append(waiting, pending{name: name.String(), Pod: pod})
			if n := nodes[cluster.DaemonNode(pod)]; n != nil {
				n.noteDaemon(pod)
			}
		}
		volumes = r.storage.appendVolumes(volumes[:0], pod)
		for _, v := range volumes {
			v.users++
		}
	}
	for _, pod := range r.Lingering {
		if n := nodes[pod.Spec.NodeName]; n != nil {
			n.bound = append(n.bound, pod)
		}
	}
	return waiting, nil
}

func daemonSetOf(pod *corev1.Pod) string {
	for i := range pod.OwnerReferences {
		if pod.OwnerReferences[i].Kind == "DaemonSet" {
			return pod.OwnerReferences[i].Name
		}
	}
	return ""
}

// groupPods sorts pending pods into workloads, which stand in the order of their first pods' names.
func (r *request) groupPods(waiting []pending) {
	index := map[string]*workload{}
	var key []byte
	for _, p := range whileWanted(r.Input, waiting) {
		key = r.appendArrivalKey(r.appendWorkloadKey(key[:0], p.Pod), p)
		w := index[string(key)]
		if w == nil {
			w = &workload{}
			index[string(key)], r.workloads = w, append(r.workloads, w)
		}
		w.pods = append(w.pods, p)
	}
	for _, w := range whileWanted(r.Input, r.workloads) {
		slices.SortFunc(w.pods, byName)
		w.pod = w.pods[0].Pod
	}
	slices.SortFunc(r.workloads, func(a, b *workload) int { return byName(a.pods[0], b.pods[0]) })
}

// priorityOf puts a DaemonSet's own pod first, as its room is not reserved once it exists.
func priorityOf(pod *corev1.Pod) int32 {
	switch {
	case cluster.DaemonNode(pod) != "":
		return math.MaxInt32
	case pod.Spec.Priority != nil:
		return *pod.Spec.Priority
	default:
		return 0
	}
}
