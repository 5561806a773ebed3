package manifest

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/input/decode"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/units"
)

// A Range is the least and the greatest number of replicas that a workload's autoscaler allows.
type Range struct{ Least, Most int }

// PodsAt returns the request's pods with each autoscaled workload at a bound of its range, or nil if that changes nothing.
// At their least there are no Jobs and no occasional pods either.
func (c *Cluster) PodsAt(most bool) []*corev1.Pod {
	pods, counts, last := []*corev1.Pod{}, map[Workload]int{}, map[Workload]*corev1.Pod{}
	for _, pod := range c.Request.Pods {
		owner := c.Workloads[cluster.Key(pod)]
		bounds, isScaled := c.Ranges[owner]
		counts[owner]++
		isSurplus := isScaled && counts[owner] > bounds.Least || c.Occasional[cluster.Key(pod)] != "" || owner.Kind == kindJob
		if most || !isSurplus || !cluster.Pending(pod) {
			pods = append(pods, pod)
		}
		if cluster.Pending(pod) {
			last[owner] = pod
		}
	}
	for owner, pod := range last {
		for i := counts[owner]; most && i < c.Ranges[owner].Most && len(pods) < maxPods; i++ {
			// Its disks do not exist yet, and will be wherever it goes.
			next := cluster.On(pod, "")
			next.Name, next.UID = fmt.Sprintf("%s-more-%d", owner.Name, i), ""
			next.Spec.Volumes = lo.Reject(pod.Spec.Volumes, func(v corev1.Volume, _ int) bool { return v.PersistentVolumeClaim != nil })
			pods = append(pods, next)
		}
	}
	return lo.Ternary(len(pods) == len(c.Request.Pods), nil, pods)
}

// verticalAutoscaler is what is read of a VerticalPodAutoscaler.
type verticalAutoscaler struct {
	Spec   struct{ TargetRef struct{ Kind, Name string } }
	Status struct {
		Recommendation struct {
			ContainerRecommendations []struct {
				ContainerName string
				Target        map[corev1.ResourceName]json.RawMessage
			}
		}
	}
}

// readRecommendations notes what each VerticalPodAutoscaler recommends.
func (r *reader) readRecommendations(c *Cluster) error {
	for _, e := range r.entries {
		o, isOperators := e.value.(*operatorObject)
		if !isOperators || e.id.Kind != "VerticalPodAutoscaler" {
			continue
		}
		var vpa verticalAutoscaler
		if err := json.Unmarshal(o.text, &vpa); err != nil {
			return e.errorf("%w", decode.Describe(err, nil))
		}
		target := Workload{vpa.Spec.TargetRef.Kind, e.id.Namespace, vpa.Spec.TargetRef.Name}
		for _, container := range vpa.Status.Recommendation.ContainerRecommendations {
			requests := corev1.ResourceList{}
			for name, text := range container.Target {
				amount, err := units.Parse(strings.Trim(string(text), `"`))
				if err != nil || amount.Sign() < 0 {
					return e.errorf("status.recommendation: %.40s is not an amount of %.40s", text, name)
				}
				requests[name] = amount
			}
			c.Recommended[target] = lo.Assign(c.Recommended[target], map[string]corev1.ResourceList{container.ContainerName: requests})
		}
	}
	return nil
}

// AsRecommended returns the cluster in which pending pods request what their VerticalPodAutoscalers recommend, and how many do.
func (c *Cluster) AsRecommended() (_ *Cluster, changed int) {
	resized := *c
	resized.Request.Pods = lo.Map(c.Request.Pods, func(pod *corev1.Pod, _ int) *corev1.Pod {
		byContainer := c.Recommended[c.Workloads[cluster.Key(pod)]]
		if byContainer == nil || !cluster.Pending(pod) {
			return pod
		}
		changed++
		pod = new(*pod)
		pod.Spec.Containers = lo.Map(pod.Spec.Containers, func(container corev1.Container, _ int) corev1.Container {
			container.Resources.Requests = lo.Assign(container.Resources.Requests, byContainer[container.Name])
			container.Resources.Limits = lo.OmitByKeys(container.Resources.Limits, lo.Keys(byContainer[container.Name]))
			return container
		})
		return pod
	})
	return &resized, changed
}
