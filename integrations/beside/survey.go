package beside

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
	model "github.com/nodepack/nodepack/internal/model/cluster"
)

// searchFor bounds each of a survey's three searches. One that is cut short still gives a valid answer.
const searchFor = time.Minute

// A surveyor works out what nodepack would do if every pool had opted in, and only tells of it.
type surveyor struct {
	*controller
	groups groupReader
	// told holds the last message of each event, so that a still cluster leaves the log still.
	told map[string]string
}

func (s *surveyor) survey(ctx context.Context) {
	pools, m := s.supply.Load(), s.cache.machines()
	req := s.request(m, pools)
	req.Launching, req.Groups = m.starting(pools.surveying), s.groups.read(ctx, req.Pods, s.listing.Load().groups)
	var errs []error
	for _, search := range []func(context.Context) error{
		func(ctx context.Context) error { return s.purchases(ctx, pools, req) },
		func(ctx context.Context) error { return s.removals(ctx, pools, req, m) },
		func(ctx context.Context) error { return s.afresh(ctx, pools, req) },
	} {
		bounded, stop := context.WithTimeout(ctx, searchFor)
		errs = append(errs, search(bounded))
		stop()
	}
	if err := errors.Join(errs...); err == nil {
		s.metrics.surveyed.WithLabelValues().SetToCurrentTime()
	} else if ctx.Err() == nil {
		s.log.LogAttrs(ctx, slog.LevelError, "Could not survey the cluster", slog.String("event", "surveyFailed"), slog.String("error", err.Error()))
	}
}

func (s *surveyor) tell(ctx context.Context, event, message string, attrs ...slog.Attr) {
	if s.told == nil {
		s.told = map[string]string{}
	}
	if s.told[event] != message {
		s.told[event] = message
		s.log.LogAttrs(ctx, slog.LevelInfo, message, append(attrs, slog.String("event", event))...)
	}
}

func (s *surveyor) purchases(ctx context.Context, pools *supply, req binpack.Request) error {
	plan, err := pools.surveying.Pack(ctx, req)
	if err != nil {
		return err
	}
	s.metrics.wouldBuy.Reset()
	var kinds []string
	for _, p := range plan.Packings {
		s.metrics.wouldBuy.WithLabelValues(p.Pool, p.InstanceType, p.Zone, p.CapacityType).Add(float64(p.NodeCount()))
		kinds = append(kinds, fmt.Sprintf("%d %s in %s", p.NodeCount(), p.InstanceType, p.Zone))
	}
	s.metrics.wouldBuyCost.WithLabelValues().Set(plan.Cost)
	s.metrics.unschedulable.WithLabelValues().Set(float64(len(plan.Unschedulable)))
	s.tell(ctx, "wouldBuy", fmt.Sprintf("Would buy %d node(s) for %d pod(s) at %.6g an hour", plan.NodeCount(), plan.PodCount(), plan.Cost),
		slog.Int("nodes", plan.NodeCount()), slog.Int("pods", plan.PodCount()), slog.Float64("cost", plan.Cost), slog.Any("packings", kinds))
	return nil
}

func (s *surveyor) removals(ctx context.Context, pools *supply, req binpack.Request, m machines) error {
	rules := disruptionOf(s.cache.budgets.all(), m, time.Now())
	rules.Autoscaled, rules.PartReplicas, rules.EvictionCost = true, true, s.EvictionCost // as the loop has them
	result, err := pools.surveying.Consolidate(ctx, req, rules)
	if err != nil {
		return err
	}
	s.metrics.wouldRemove.Reset()
	var nodes []string
	for _, step := range result.Steps {
		// A later step may remove what an earlier one would launch.
		running := slices.DeleteFunc(slices.Clone(step.Remove), func(name string) bool { return m.claimOf[name] == nil })
		s.metrics.wouldRemove.WithLabelValues(string(step.Reason)).Add(float64(len(running)))
		nodes = append(nodes, running...)
	}
	saving := result.CostBefore - result.CostAfter
	s.metrics.wouldSave.WithLabelValues().Set(saving)
	s.tell(ctx, "wouldRemove", fmt.Sprintf("Would remove or replace %d node(s) and save %.6g an hour", len(nodes), saving),
		slog.Int("nodes", len(nodes)), slog.Float64("saving", saving), slog.Any("nodeNames", nodes))
	return nil
}

// afresh plans for the pods that run in the pools as if those had no nodes. Other nodes stay as they are, and take no more.
// So do those that are starting, whose price would count before their pods do.
func (s *surveyor) afresh(ctx context.Context, pools *supply, req binpack.Request) error {
	var cost float64
	var unpriced int
	var others []*corev1.Node
	prices, members, replanned := model.NewPrices(pools.catalog, pools.all...), model.NewPools(pools.all), sets.New[string]()
	for _, node := range req.Nodes {
		if pool := members.Of(node); pool == nil || pool.Static || !isInitialized(node) {
			others = append(others, node)
			continue
		}
		replanned.Insert(node.Name)
		if price, known := prices.Of(node); known {
			cost += price
		} else {
			unpriced++
		}
	}
	var pods []*corev1.Pod
	for _, pod := range req.Pods {
		switch {
		case !replanned.Has(pod.Spec.NodeName) && pod.Spec.NodeName != "":
			pods = append(pods, pod)
		case pod.Spec.NodeName != "" && model.NeedsPlace(pod) && !model.Finished(pod):
			pod = model.On(pod, "")
			pod.Status = corev1.PodStatus{ResourceClaimStatuses: pod.Status.ResourceClaimStatuses}
			pods = append(pods, pod)
		}
	}
	req.Nodes, req.Closed, req.Pods, req.Launching, req.Groups = others, model.Names(others), pods, nil, nil
	req.ResourceClaims = lo.Map(req.ResourceClaims, func(claim *resourcev1.ResourceClaim, _ int) *resourcev1.ResourceClaim {
		return &resourcev1.ResourceClaim{ObjectMeta: claim.ObjectMeta, Spec: claim.Spec}
	})
	plan, err := pools.surveying.Pack(ctx, req)
	if err != nil {
		return err
	}

	m, unplaced := s.metrics, len(plan.Unschedulable)
	m.clusterCost.WithLabelValues().Set(cost)
	m.freshCost.WithLabelValues().Set(plan.Cost)
	m.freshBound.WithLabelValues().Set(plan.LowerBound)
	m.unpriced.WithLabelValues().Set(float64(unpriced))
	m.unplaced.WithLabelValues().Set(float64(unplaced))
	message := fmt.Sprintf("The pools' nodes cost %.6g an hour, and a fresh plan %.6g", cost, plan.Cost)
	if unpriced+unplaced == 0 {
		m.saving.WithLabelValues().Set(cost - plan.Cost)
	} else {
		m.saving.Reset()
		message += fmt.Sprintf(", but %d node(s) have no price and %d pod(s) no place, so the two do not compare", unpriced, unplaced)
	}
	s.tell(ctx, "costCompared", message, slog.Float64("cost", cost), slog.Float64("freshCost", plan.Cost),
		slog.Int("unpricedNodes", unpriced), slog.Int("unschedulable", unplaced))
	return nil
}
