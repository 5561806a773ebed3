package compile

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MaxPods is the most pods in one request.
const MaxPods = 1_000_000

// A workload is the pending pods whose specs every rule reads alike.
type workload struct {
	// pod is any one of them.
	pod      *corev1.Pod
	pods     []pending
	priority int32
	requests requests
	tokens   []token
	volumes  []*volume
	rules    []topologyRule
	fault    *fault
}

type pending struct {
	name string
	*corev1.Pod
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
	var bans []ban
	seen := make(map[objectName]struct{}, len(pods))
	for i, pod := range pods {
		if pod == nil || pod.Name == "" {
			return nil, fmt.Errorf("pods[%d]: is nil or has no metadata.name", i)
		}
		name := nameOf(&pod.ObjectMeta)
		if seen[name] = struct{}{}; len(seen) <= i {
			return nil, fmt.Errorf("pod %q: metadata.name: is used twice", name)
		}
		switch {
		case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
			continue
		case pod.Spec.NodeName != "":
			if home == nil || home.name != pod.Spec.NodeName {
				if home = nodes[pod.Spec.NodeName]; home == nil {
					continue
				}
			}
			home.bound = append(home.bound, pod)
			home.noteDaemon(pod)
			bans = r.banners.appendBans(bans[:0], pod)
			r.noteBans(bans)
			home.bans = append(home.bans, bans...)
		case pod.DeletionTimestamp != nil:
			continue
		default:
			if waiting == nil {
				waiting = make([]pending, 0, len(pods)-i)
			}
			waiting = append(waiting, pending{name.String(), pod})
			if n := nodes[pinnedTo(pod)]; n != nil {
				n.noteDaemon(pod)
			}
		}
		volumes = r.storage.appendVolumes(volumes[:0], pod)
		for _, v := range volumes {
			v.users++
		}
	}
	return waiting, nil
}

// pinnedTo returns the node that a pending DaemonSet pod was made for, or "".
func pinnedTo(pod *corev1.Pod) string {
	required := requiredTerms(&pod.Spec)
	if required == nil || len(required.NodeSelectorTerms) != 1 || daemonSetOf(pod) == "" {
		return ""
	}
	for _, field := range required.NodeSelectorTerms[0].MatchFields {
		if field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
			return field.Values[0]
		}
	}
	return ""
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
	var (
		key     []byte
		tokens  []token
		volumes []*volume
	)
	for _, p := range waiting {
		tokens, volumes = appendTokens(tokens[:0], &p.Spec), r.storage.appendVolumes(volumes[:0], p.Pod)
		key = appendWorkload(key[:0], p.Pod, tokens, volumes)
		w := index[string(key)]
		if w == nil {
			w = &workload{priority: priorityOf(p.Pod), tokens: slices.Clone(tokens)}
			index[string(key)], r.workloads = w, append(r.workloads, w)
		}
		w.pods = append(w.pods, p)
	}
	for _, w := range r.workloads {
		slices.SortFunc(w.pods, byName)
		w.pod = w.pods[0].Pod
		w.volumes = r.storage.appendVolumes(nil, w.pod)
	}
	slices.SortFunc(r.workloads, func(a, b *workload) int { return byName(a.pods[0], b.pods[0]) })
}

// priorityOf puts a DaemonSet's own pod first, as its room is not reserved once it exists.
func priorityOf(pod *corev1.Pod) int32 {
	switch {
	case pinnedTo(pod) != "":
		return math.MaxInt32
	case pod.Spec.Priority != nil:
		return *pod.Spec.Priority
	default:
		return 0
	}
}

func appendWorkload(key []byte, pod *corev1.Pod, tokens []token, volumes []*volume) []byte {
	spec := &pod.Spec
	key = appendInts(key, int(priorityOf(pod)), len(spec.SchedulingGates), len(spec.ResourceClaims), len(tokens), len(volumes), len(spec.TopologySpreadConstraints))
	key = appendTolerations(appendMap(appendRequests(key, pod), spec.NodeSelector), spec.Tolerations)
	for _, gate := range spec.SchedulingGates {
		key = appendStrings(key, gate.Name)
	}
	for _, t := range tokens {
		key = appendStrings(key, t.name, t.scope)
	}
	for _, v := range volumes {
		key = v.appendKey(key)
	}
	if spec.Affinity == nil && len(spec.TopologySpreadConstraints) == 0 {
		return key
	}
	for i := range spec.TopologySpreadConstraints {
		key = appendMessage(key, &spec.TopologySpreadConstraints[i])
	}
	if spec.Affinity != nil {
		key = appendMessage(key, spec.Affinity)
	}
	return appendLabelKeys(appendStrings(key, cmp.Or(pod.Namespace, metav1.NamespaceDefault)), pod)
}

// read parses a workload's spec, and notes what keeps its pods out wherever they might go.
func (w *workload) read(selectors *selectorIndex, withSoft bool) {
	spec := &w.pod.Spec
	var requestErr, topologyErr error
	w.requests, requestErr = requestsOf(w.pod)
	w.rules, topologyErr = selectors.readTopology(w.pod, withSoft)
	err := cmp.Or(requestErr, checkNodeAffinity(spec), checkTolerations(spec.Tolerations), topologyErr)
	switch {
	case err != nil:
		w.fault = &fault{cause: CauseInvalidSpec, reason: err.Error()}
	case len(spec.SchedulingGates) > 0:
		w.fault = &fault{cause: CauseGated, reason: fmt.Sprintf("it waits for scheduling gate %q", spec.SchedulingGates[0].Name)}
	case len(spec.ResourceClaims) > 0:
		w.fault = &fault{cause: CauseUnsupported, reason: "it has device claims (spec.resourceClaims), which are not modelled"}
	}
	for _, v := range w.volumes {
		w.fault = cmp.Or(w.fault, v.fault)
	}
}
