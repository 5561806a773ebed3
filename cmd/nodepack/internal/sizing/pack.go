package sizing

import (
	"context"
	"sync"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/input/manifest"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/report"
)

// Pack returns the input's plan, ready to be written. The settings are those that the packer was made with.
func (in *Input) Pack(ctx context.Context, packer *binpack.Packer, s Settings) (*report.Report, error) {
	r := in.newReport(s)
	// Plans to compare with are made at the same time, so that one deadline serves all.
	var others sync.WaitGroup
	var plain *binpack.Plan
	packSteady := func(p *binpack.Packer) (*binpack.Plan, error) { return p.Pack(ctx, in.SteadyRequest()) }
	if len(in.Occasional) > 0 {
		others.Go(func() { r.Steady = aside(in, s.All(), packSteady) })
	}
	if len(s.Guarantees) > 0 {
		others.Go(func() { plain = aside(in, s.Bare(), packSteady) })
	}
	plan, err := packer.Pack(ctx, in.Request)
	others.Wait()
	if err != nil {
		return nil, err
	}
	r.Plan = plan
	// This one comes afterwards, or it would take cores and time from the plan that was asked for.
	r.Steering = report.Steering{Unsteered: s.Unsteered, UnsteeredCost: in.unsteeredCost(ctx, plan, s)}
	if plain != nil {
		r.PlainCost = &plain.Cost
	}
	if r.Risk, err = packer.Risk(in.Request, plan); err != nil {
		return nil, err
	}
	r.NodeGroups = in.nodeGroups()
	return r, nil
}

// newReport returns one that lacks only its plan.
func (in *Input) newReport(s Settings) *report.Report {
	// The report accounts for the pods of draining nodes as the plan places them.
	placed := in.Request
	placed.Pods = cluster.Snapshot{Pods: placed.Pods, Nodes: placed.Nodes, ReplicaSets: placed.ReplicaSets, StatefulSets: placed.StatefulSets}.
		Evacuated(cluster.IsDraining).Pods
	r := &report.Report{
		Request: placed, Workloads: lo.MapValues(in.Workloads, func(w manifest.Workload, _ string) report.Workload { return report.Workload(w) }),
		Occasional: in.Occasional, Currency: in.Catalog.Currency, Doubts: in.Doubts(),
	}
	if r.Guarantees = s.Flags(); in.fromScratch {
		r.Today = in.today()
	}
	return r
}

// Doubts returns what was passed over or assumed, where that could change the figures.
func (in *Input) Doubts() report.Doubts {
	var doubts report.Doubts
	for _, unread := range in.Unread {
		doubts.Unread = append(doubts.Unread, report.Unread(unread))
	}
	for _, w := range in.Warnings {
		if w.ChangesFigures {
			doubts.Warnings = append(doubts.Warnings, report.Warning{Event: w.Event, Count: w.Count, Message: w.Message})
		}
	}
	return doubts
}

func (in *Input) nodeGroups() (groups report.NodeGroups) {
	for _, group := range in.NodeGroups {
		groups = append(groups, report.NodeGroup(group))
	}
	return groups
}
