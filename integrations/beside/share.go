package beside

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
	model "github.com/nodepack/nodepack/internal/model/cluster"
)

const (
	// leftFor is how long Karpenter has to start a node for a pod. claimedWithin is how long it has to ask for one, if it has none on its way.
	leftFor, claimedWithin = model.StartTimeout, time.Minute
	// retryEvery is how often the pods are tried again against what Karpenter's pools have left.
	retryEvery = 5 * time.Second
	// replacedWithin is how soon after an eviction a new pod of the same owner is taken to be the replacement.
	replacedWithin = 2 * time.Minute
)

// A share keeps from the loop the pending pods that a pool of Karpenter's can take, since both would buy for them.
type share struct {
	// left says since when each pod has been left to Karpenter. A pod that is taken stays ours.
	left  map[types.UID]time.Time
	taken sets.Set[types.UID]
	tried time.Time
	// moved says when each workload last had a pod evicted. The replacement has a place waiting, which only the loop knows.
	moved map[model.Workload]time.Time
}

func (s *share) moving(pod *corev1.Pod, now time.Time) {
	if s.moved == nil {
		s.moved = map[model.Workload]time.Time{}
	}
	s.moved[model.ServiceOf(pod)] = now
}

// ours returns the request's pods without Karpenter's. They are tried all together, since they share its pools' limits.
// starting lists the nodes that Karpenter has on their way.
func (s *share) ours(ctx context.Context, req binpack.Request, karpenter *binpack.Packer, starting []binpack.Launch, now time.Time) ([]*corev1.Pod, error) {
	maps.DeleteFunc(s.moved, func(_ model.Workload, at time.Time) bool { return now.Sub(at) > replacedWithin })
	left, taken := map[types.UID]time.Time{}, sets.New[types.UID]()
	patience, isDue := lo.Ternary(len(starting) > 0, leftFor, claimedWithin), now.Sub(s.tried) >= retryEvery
	for _, pod := range req.Pods {
		if !model.Pending(pod) || !model.NeedsPlace(pod) || len(pod.Spec.SchedulingGates) > 0 {
			continue
		}
		since, known := s.left[pod.UID]
		_, replaces := s.moved[model.ServiceOf(pod)]
		if s.taken.Has(pod.UID) || known && now.Sub(since) >= patience || !known && replaces {
			taken.Insert(pod.UID)
		} else {
			left[pod.UID], isDue = cmp.Or(since, now), isDue || !known
		}
	}
	if len(left) > 0 && isDue {
		placed, err := placedBy(ctx, karpenter, req, starting, left)
		if err != nil {
			return nil, fmt.Errorf("finding the pods that Karpenter buys for: %w", err)
		}
		for _, pod := range req.Pods {
			if lo.HasKey(left, pod.UID) && !placed.Has(model.Key(pod)) {
				delete(left, pod.UID)
				taken.Insert(pod.UID)
			}
		}
		s.tried = now
	}
	s.left, s.taken = left, taken
	return slices.DeleteFunc(req.Pods, func(pod *corev1.Pod) bool { return lo.HasKey(left, pod.UID) }), nil
}

// placedBy names those of the pods that fit on the nodes that Karpenter has on their way, or can still buy.
func placedBy(
	ctx context.Context, karpenter *binpack.Packer, req binpack.Request, starting []binpack.Launch, pods map[types.UID]time.Time,
) (sets.Set[string], error) {
	req.Pods = lo.Filter(req.Pods, func(pod *corev1.Pod, _ int) bool { return pod.Spec.NodeName != "" || lo.HasKey(pods, pod.UID) })
	req.Launching, req.Unavailable = starting, nil
	req.Closed = lo.Without(model.Names(req.Nodes), lo.Map(starting, func(l binpack.Launch, _ int) string { return l.Name })...)
	plan, err := karpenter.Pack(ctx, req)
	if err != nil {
		return nil, err
	}
	return sets.New(plan.Order...), nil
}
