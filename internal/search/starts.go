package search

import (
	"cmp"
	"context"
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// This file places the pods, before any spare room is bought.

// starts returns the most promising places for the pods.
func (g *guard) starts(ctx context.Context) ([]*outcome, error) {
	sizes, err := g.nodeSizes(ctx)
	if err != nil {
		return nil, err
	}
	var starts []*outcome
	for _, size := range sizes {
		o, err := g.place(ctx, size)
		if err != nil {
			return nil, err
		}
		starts = append(starts, o)
	}
	return starts, nil
}

// place puts the pods on nodes of at most a size.
func (g *guard) place(ctx context.Context, size compile.NodeSize) (*outcome, error) {
	// A large request has time for one packing only, and there gaps cost less than spare nodes.
	if len(g.running.pending) > searchWork {
		if o, err := g.placeWithGaps(ctx, size); o != nil || err != nil {
			return o, err
		}
	}
	first, e := g.plain, g.engine
	if e.NodeSize = size; size != (compile.NodeSize{}) {
		first = g.sketches[size]
	}
	plan, err := g.shared(ctx, e, g.snapshot, g.running, "", first, g.servesAsWell)
	if err == nil && plan == g.sketches[size] && (e.Effort != solver.Fast || e.Unsteered) {
		// The sketch needed no caps, so a better plan is unlikely to.
		if first, err = e.packOnce(ctx, g.snapshot); err == nil && g.suitsAsWell(first) {
			plan, err = g.shared(ctx, e, g.snapshot, g.running, "", first, g.servesAsWell)
		}
	}
	if err != nil {
		return nil, err
	}
	// The reasons of the plain plan speak of no cap.
	if slices.EqualFunc(plan.Left, g.plain.Left, func(a, b model.Exclusion) bool { return a.Pod == b.Pod }) {
		plan.Left = g.plain.Left
	}
	o := g.running.with(plan)
	o.nodeSize = size
	return o, nil
}

// servesAsWell reports whether a plan leaves out and relaxes no more than the plain one.
func (g *guard) servesAsWell(plan *model.Plan) bool {
	firm := func(r model.Relaxation) bool { return r.Spread || r.Rule == compile.ReplicasApart }
	return len(plan.Left) <= len(g.plain.Left) && lo.CountBy(plan.Relaxed, firm) <= lo.CountBy(g.plain.Relaxed, firm)
}

// suitsAsWell is for caps on nodes' size, which must also leave pods in the pools that their weights give them.
func (g *guard) suitsAsWell(plan *model.Plan) bool {
	poolOf := func(p model.Packing, _ int) string { return p.Pool }
	return g.servesAsWell(plan) && lo.Every(lo.Map(g.plain.Packings, poolOf), lo.Map(plan.Packings, poolOf))
}

const (
	// Node sizes are tried by halves, down to leastSize.
	leastSize = 1000
	// nodeOverhead is about the millicores that each node loses to its reserve and DaemonSets. It tells where to begin.
	nodeOverhead = 400
	// spareFactor allows for spare nodes that come out larger than those they stand in for.
	spareFactor = 1.5
	// usablePercent is about how much of a node is left for pods.
	usablePercent = 85
	// searchWork, divided by the number of pods, is how many node sizes are played out in full, up to mostSizes.
	searchWork, mostSizes = 1000, 3
)

// nodeSizes ranks caps on a node's CPUs by a guess at the whole cost. Smaller nodes cost more for the pods, and less to lose.
//
// To survive the loss of a node, each zone needs a spare one for the pods that are tied to it. Other pods can use
// the spares of all zones, so a node may be larger than a spare if only part of it is tied. To survive the loss of a zone, nodes only need
// to be small enough for the zones to come out even, which matters only in a small plan.
func (g *guard) nodeSizes(ctx context.Context) ([]compile.NodeSize, error) {
	count := lo.Clamp(searchWork*int(g.engine.Effort-solver.Fast)/max(1, len(g.snapshot.Pods)), 1, mostSizes)
	if g.Survive == "" || len(g.plain.Packings) == 0 || (g.Survive == corev1.LabelTopologyZone && len(g.snapshot.Pods) > searchWork) {
		return []compile.NodeSize{{}}, nil
	}
	spares, total, largest := int64(1), int64(1), int64(0)
	if g.Survive == corev1.LabelHostname {
		spares = int64(max(1, len(g.engine.Catalog.Zones())))
	}
	for _, p := range g.plain.Packings {
		total, largest = total+p.Capacity.Cpu().MilliValue(), max(largest, p.Capacity.Cpu().MilliValue()/int64(len(p.Nodes)))
	}
	spareShare := func(size int64) float64 { return spareFactor * float64(spares*size) / float64(total) }
	e, last := g.engine.Steered().At(solver.Fast), math.Inf(1)
	guesses := map[compile.NodeSize]float64{{}: g.plain.Cost * (1 + spareShare(largest))}
	for size := int64(leastSize) << max(0, bits.Len64(uint64((largest-1)/leastSize))-1); size >= leastSize && size < largest; size /= 2 {
		// At the best size, overhead and spare room cost about the same.
		if half := size / 2; half > leastSize && spareShare(half) > float64(nodeOverhead)/float64(half) {
			continue
		}
		if e.NodeSize = (compile.NodeSize{Whole: size}); spares > 1 {
			e.NodeSize = compile.NodeSize{Whole: size * (spares - 1), Tied: size * usablePercent / 100}
		}
		plan, err := e.packOnce(ctx, g.snapshot)
		if err != nil {
			return nil, err
		}
		if !g.suitsAsWell(plan) {
			break
		}
		g.sketches[e.NodeSize] = plan
		// A quick plan's cost is off by as much as two sizes differ, so the overhead of its nodes has an equal say.
		guess := float64((plan.Cost+g.byOverhead(plan, total))/2) + float64(g.plain.Cost*spareShare(size))
		if guesses[e.NodeSize] = guess; guess >= last {
			break
		}
		last = guess
	}
	sizes := slices.SortedFunc(maps.Keys(guesses), func(a, b compile.NodeSize) int {
		return cmp.Or(cmp.Compare(guesses[a], guesses[b]), cmp.Compare(a.Whole, b.Whole))
	})
	sizes = sizes[:min(len(sizes), count)]
	// With less tied to each zone, more of the spare room is shared. Only playing it out tells whether that pays.
	for tighter, i := sizes[0], 1; i < count && tighter.Tied > 0; i++ {
		tighter.Tied = tighter.Tied * usablePercent / 100
		e.NodeSize = tighter
		plan, err := e.packOnce(ctx, g.snapshot)
		if err != nil {
			return nil, err
		}
		if g.suitsAsWell(plan) {
			sizes, g.sketches[tighter] = append(sizes, tighter), plan
		}
	}
	return sizes, nil
}
