package sizing

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/report"
)

// Pack returns the input's plan, ready to be written. Options are those that the packer was made with.
func (in *Input) Pack(ctx context.Context, packer *binpack.Packer, options []binpack.Option) (*report.Report, error) {
	r := &report.Report{
		Request: in.Request, Workloads: make(map[string]report.Workload, len(in.Workloads)),
		Occasional: in.Occasional, Currency: in.Catalog.Currency, Doubts: in.Doubts(),
	}
	// Plans to compare with are made at the same time, so that one deadline serves all.
	var others sync.WaitGroup
	if len(in.Occasional) > 0 {
		others.Go(func() { r.Steady = in.packAside(ctx, in.SteadyRequest(), options) })
	}
	plan, err := packer.Pack(ctx, in.Request)
	others.Wait()
	if err != nil {
		return nil, err
	}
	r.Plan = plan
	if r.Risk, err = packer.Risk(in.Request, plan); err != nil {
		return nil, err
	}
	for pod, workload := range in.Workloads {
		r.Workloads[pod] = report.Workload(workload)
	}
	if in.fromScratch {
		r.Today = today(in.Nodes, in.Catalog)
	}
	return r, nil
}

// packAside makes a plan that is not to be launched, and so is not logged. If there is none in time, the report does without.
func (in *Input) packAside(ctx context.Context, req binpack.Request, options []binpack.Option) *binpack.Plan {
	packer, err := in.quietPacker(options)
	if err != nil {
		return nil
	}
	plan, _ := packer.Pack(ctx, req)
	return plan
}

func (in *Input) quietPacker(options []binpack.Option) (*binpack.Packer, error) {
	return binpack.New(in.Catalog, append(slices.Clone(options), binpack.WithLogHandler(slog.DiscardHandler))...)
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
