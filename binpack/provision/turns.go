package provision

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

// turns says how far the plan's order can be followed now.
type turns struct {
	// due are the pods to bind, in order.
	due []*corev1.Pod
	// awaited counts, by node, the pods that the loop means to bind, now or later.
	awaited map[string]int
}

// turns walks the plan's order. A pod whose node is not ready holds up only the later pods that a rule ties to it,
// so that one slow node does not stall a round. Likewise those tied to a pod that is left to the scheduler are left too.
func (b *binder) turns(v *view) turns {
	result := turns{awaited: map[string]int{}}
	if b.loop.Bind == nil {
		return result
	}
	order := b.places.inOrder()
	selected := map[tie]bool{}
	for _, name := range order {
		for _, tie := range ruleTies(v.pending[name]) {
			selected[tie] = true
		}
	}
	boundClaims, unready := v.boundClaims(), b.unreadyMembers(v)

	waiting, left := map[tie]bool{}, map[tie]bool{}
	for _, name := range order {
		pod, p := v.pending[name], b.places[name]
		if id := idOf(pod); p.node == "" && !p.toBuy || b.isStandIn(v, id) && !v.standIns[id] {
			continue
		}
		ties := tiesOf(pod, selected)
		t := b.targets[p.node]
		switch {
		case !isSteerable(pod, boundClaims) || v.devices.allocates(pod, v.nodes[p.node]) || p.refusals >= maxRefusals || anyOf(left, ties):
			setAll(left, ties)
			continue
		case v.standIns[idOf(pod)]: // its eviction may hang on those after it being ready
		case t == nil || t.isComing() || !t.held || !v.held[t.name] || anyOf(waiting, ties) || v.repelled[idOf(pod)] || unready[name]:
			setAll(waiting, ties)
		default:
			result.due = append(result.due, pod)
		}
		result.awaited[p.node]++
	}
	return result
}

// A tie is a label that an order-dependent rule selects pods by. The zero value stands for all pods.
// Pods with a tie in common are taken to depend on each other, which errs only towards keeping the order.
type tie struct{ key, value string }

func tiesOf(pod *corev1.Pod, selected map[tie]bool) []tie {
	ties := ruleTies(pod)
	if selected[tie{}] {
		ties = append(ties, tie{})
	}
	for key, value := range pod.Labels {
		if selected[tie{key, value}] {
			ties = append(ties, tie{key, value})
		}
	}
	return ties
}

// ruleTies covers required spread and affinity. Anti-affinity holds in any order.
func ruleTies(pod *corev1.Pod) []tie {
	var ties []tie
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule {
			ties = append(ties, selectorTies(spread.LabelSelector)...)
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		for _, term := range affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			ties = append(ties, selectorTies(term.LabelSelector)...)
		}
	}
	return ties
}

// selectorTies returns labels of which every selected pod has at least one.
func selectorTies(selector *metav1.LabelSelector) []tie {
	if selector == nil {
		return nil
	}
	var ties []tie
	for key, value := range selector.MatchLabels {
		ties = append(ties, tie{key, value})
	}
	for _, expression := range selector.MatchExpressions {
		if expression.Operator == metav1.LabelSelectorOpIn {
			for _, value := range expression.Values {
				ties = append(ties, tie{expression.Key, value})
			}
		}
	}
	if len(ties) == 0 {
		return []tie{{}}
	}
	return ties
}

func anyOf(set map[tie]bool, ties []tie) bool {
	return slices.ContainsFunc(ties, func(t tie) bool { return set[t] })
}

func setAll(set map[tie]bool, ties []tie) {
	for _, t := range ties {
		set[t] = true
	}
}

type claimName struct{ namespace, name string }

func (v *view) boundClaims() map[claimName]bool {
	bound := map[claimName]bool{}
	for _, claim := range v.state.Claims {
		if claim != nil && claim.Spec.VolumeName != "" {
			bound[claimName{cluster.Namespace(claim), claim.Name}] = true
		}
	}
	return bound
}

// isSteerable is false where a scheduler does more than choose a node: only it has an unbound claim provisioned.
func isSteerable(pod *corev1.Pod, boundClaims map[claimName]bool) bool {
	if cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName) != corev1.DefaultSchedulerName {
		return false
	}
	return !slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		switch namespace := cluster.Namespace(pod); {
		case volume.PersistentVolumeClaim != nil:
			return !boundClaims[claimName{namespace, volume.PersistentVolumeClaim.ClaimName}]
		case volume.Ephemeral != nil:
			return !boundClaims[claimName{namespace, ephemeral.VolumeClaimName(pod, &volume)}]
		}
		return false
	})
}
