package sizing

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/recommend"
	"github.com/nodepack/nodepack/internal/report"
)

func (in *Input) toRecommend(s Settings) recommend.Input {
	return recommend.Input{
		Catalog: in.Catalog, Pools: recommend.Roles(in.Catalog, in.Pools, in.Request.Pods), Request: in.Request, Options: s.withoutPools(),
	}
}

// Recommend returns at most so many node groups, ready to be written. Each lever takes a search of its own.
func (in *Input) Recommend(ctx context.Context, s Settings, groups int, withLevers bool) (*report.Report, error) {
	question := in.toRecommend(s)
	question.Least, question.Most = in.PodsAt(false), in.PodsAt(true)
	found, err := recommend.Run(ctx, question, groups)
	if err != nil {
		return nil, err
	}
	r := in.newReport(s)
	r.Plan, r.Unsteered, r.Occasional = found.Plan, true, nil // groups at their desired sizes are paid for all month
	r.Recommendation = &report.Recommendation{Groups: found.Groups, Asked: groups, Costs: found.Costs, FreeCost: found.FreeCost, Cloud: lo.FirstOrEmpty(cluster.Clouds(in.Catalog))}
	if len(found.Groups) > 0 {
		group := found.Groups[0]
		r.Recommendation.Region = cmp.Or(cluster.NewPrices(in.Catalog).Type(group.InstanceType).Labels[corev1.LabelTopologyRegion],
			nodelabel.RegionOf(lo.FirstOrEmpty(group.Zones)))
	}
	isWindows := func(p constraints.Pool) bool { return p.OS == string(corev1.Windows) }
	if lo.CountBy(question.Pools, isWindows) > lo.CountBy(in.Pools, isWindows) {
		r.Warnings = append(r.Warnings, report.Warning{Event: "windowsPrices", Count: 1, Message: "Used Linux prices, without the licence, for a Windows group"})
	}
	if len(in.Nodes) == 0 {
		r.Today = nil
	}
	packer, err := binpack.New(in.Catalog, append(s.withoutPools(), binpack.WithPools(found.Pools...), binpack.WithLogHandler(slog.DiscardHandler))...)
	if err == nil {
		r.Risk, err = packer.Risk(in.Request, found.Plan)
	}
	if len(s.Guarantees) > 0 {
		if plain, err := recommend.Run(ctx, in.toRecommend(Settings{Plain: s.Plain}), groups); err == nil && !plain.Plan.Interrupted {
			r.PlainCost = &plain.Plan.Cost
		}
	}
	if withLevers && len(found.Groups) > 0 {
		r.Recommendation.Levers = in.levers(ctx, s, groups, found.Plan)
	}
	return r, err
}

// levers returns those that the input allows and the plan does not use yet, as far as there is time.
func (in *Input) levers(ctx context.Context, s Settings, groups int, plan *binpack.Plan) (levers []report.Lever) {
	try := func(name, flag string, changed *Input) {
		found, err := recommend.Run(ctx, changed.toRecommend(s), groups)
		if err == nil && !found.Plan.Interrupted {
			placesAll := len(found.Plan.Unschedulable) <= len(plan.Unschedulable)
			levers = append(levers, report.Lever{Name: name, Flag: flag, Cost: lo.Ternary(placesAll, &found.Plan.Cost, nil)})
		}
	}
	types := cluster.NewPrices(in.Catalog)
	for _, l := range []struct{ name, key, value string }{
		{"Arm nodes, if the images allow", corev1.LabelArchStable, "arm64"}, {"Spot nodes", constraints.LabelCapacityType, instancetype.Spot},
	} {
		isUsed := lo.EveryBy(plan.Packings, func(p binpack.Packing) bool {
			return p.CapacityType == l.value || types.Type(p.InstanceType).Labels[l.key] == l.value
		})
		changed := &Input{Cluster: new(*in.Cluster), fromScratch: true}
		changed.Pools = slices.Clone(in.Pools)
		if !isUsed && changed.Restrict(labels.SelectorFromSet(labels.Set{l.key: l.value})) == nil {
			try(l.name, fmt.Sprintf("-l %s=%s", l.key, l.value), changed)
		}
	}
	if resized, changed := in.AsRecommended(); changed > 0 {
		try("Requests as the VerticalPodAutoscalers recommend", "--vpa", &Input{Cluster: resized, fromScratch: true})
	}
	return levers
}
