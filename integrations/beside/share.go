package beside

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
	model "github.com/nodepack/nodepack/internal/model/cluster"
)

const (
	// leftFor is how long Karpenter has to start a node for a pod. Its pool may be full, or sold out.
	leftFor = model.StartTimeout
	// replacedWithin is how soon after an eviction a new pod of the same owner is taken to be the replacement.
	replacedWithin = 2 * time.Minute
)

// A share keeps from the loop the pending pods that a pool of Karpenter's can take, since both would buy for them.
type share struct {
	// karpenters says, for each pending pod that has been tried, whether it is such a pod.
	karpenters map[types.UID]bool
	// moved says when each workload last had a pod evicted. The replacement has a place waiting, which only the loop knows.
	moved map[model.Workload]time.Time
}

func (s *share) forget() { s.karpenters = nil }

func (s *share) moving(pod *corev1.Pod, now time.Time) {
	if s.moved == nil {
		s.moved = map[model.Workload]time.Time{}
	}
	s.moved[model.ServiceOf(pod)] = now
}

// ours returns the request's pods without Karpenter's.
func (s *share) ours(ctx context.Context, req binpack.Request, pools *supply, now time.Time) ([]*corev1.Pod, error) {
	maps.DeleteFunc(s.moved, func(_ model.Workload, at time.Time) bool { return now.Sub(at) > replacedWithin })
	known, untried := map[types.UID]bool{}, []*corev1.Pod(nil)
	for _, pod := range req.Pods {
		if !model.Pending(pod) || !model.NeedsPlace(pod) || len(pod.Spec.SchedulingGates) > 0 {
			continue
		}
		answer, tried := s.karpenters[pod.UID]
		_, replaces := s.moved[model.ServiceOf(pod)]
		if known[pod.UID] = answer; !tried && !replaces {
			untried = append(untried, pod)
		}
	}
	if len(untried) > 0 {
		trial := req
		trial.Pods, trial.Launching, trial.Unavailable = untried, nil, nil
		trial.Closed = model.Names(req.Nodes)
		plan, err := pools.karpenters.Pack(ctx, trial)
		if err != nil {
			return nil, fmt.Errorf("finding the pods that Karpenter buys for: %w", err)
		}
		placed := sets.New(plan.Order...)
		for _, pod := range untried {
			known[pod.UID] = placed.Has(model.Key(pod))
		}
	}
	s.karpenters = known
	return slices.DeleteFunc(req.Pods, func(pod *corev1.Pod) bool {
		return known[pod.UID] && now.Sub(pod.CreationTimestamp.Time) < leftFor
	}), nil
}
