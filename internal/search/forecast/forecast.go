package forecast

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/pack/compile"
)

// A Forecaster plays many scenarios on one cluster. It is not safe for concurrent use.
type Forecaster struct {
	run               *run
	running, starting []*compile.Host
	openings          map[int]*opening
	// totals is what all pods ask for, in each of the view's measures.
	totals []float64
}

// An opening is the start of a scenario, which no purchase changes: the scheduler does not wait for new nodes,
// so by the time that they are up it has given the running ones all that they take.
type opening struct {
	bound   []binding
	waiting []arrival
	random  rand.PCG
}

// An Outcome is how one scenario ends.
type Outcome struct {
	// Pending has, for each pod that finds no node, the index of its workload in the view.
	Pending []int
	// Stranded is their share of all pods, by CPU, by count or by devices, whichever is largest.
	Stranded float64
	// Work is the time that it took, in looks at a node.
	Work int
}

// New prepares forecasts for a cluster.
func New(view *compile.View) *Forecaster {
	f := &Forecaster{run: newRun(newModel(view)), openings: map[int]*opening{}, totals: make([]float64, len(view.Measures))}
	f.starting, f.running = lo.FilterReject(view.Nodes, func(h *compile.Host, _ int) bool { return h.Starting })
	for i, d := range view.Measures {
		for _, w := range f.run.workloads {
			f.totals[i] += float64(float64(w.Size[d]) * float64(w.Count))
		}
	}
	return f
}

// Run schedules the pending pods on the running nodes, and what is left on those, the starting and the new ones.
// Each scenario, from 0 up, is another order of arrival and another way to break ties.
// If the context ends, the outcome means nothing.
func (f *Forecaster) Run(ctx context.Context, newNodes []*compile.Host, scenario int) Outcome {
	r := f.run
	r.work = 0
	o := f.open(ctx, scenario)
	waiting := o.waiting
	if len(waiting) > 0 && len(f.starting)+len(newNodes) > 0 {
		r.reset(slices.Concat(f.running, f.starting, newNodes), o.bound, rand.New(new(o.random)))
		waiting = r.drain(ctx, waiting)
	}
	outcome := Outcome{Pending: lo.Map(waiting, func(a arrival, _ int) int { return a.index }), Work: r.work}
	for i, d := range r.Measures {
		stranded := lo.SumBy(waiting, func(a arrival) float64 { return float64(a.Size[d]) })
		outcome.Stranded = max(outcome.Stranded, stranded/max(f.totals[i], 1))
	}
	return outcome
}

func (f *Forecaster) open(ctx context.Context, scenario int) *opening {
	if o := f.openings[scenario]; o != nil {
		return o
	}
	o := &opening{random: *rand.NewPCG(uint64(scenario), 0)}
	random := rand.New(&o.random)
	o.waiting = f.run.queue(scenario, random)
	if len(f.running) > 0 {
		f.run.reset(f.running, nil, random)
		o.waiting = f.run.drain(ctx, o.waiting)
		o.bound = slices.Clone(f.run.bound)
	}
	if ctx.Err() == nil {
		f.openings[scenario] = o
	}
	return o
}
