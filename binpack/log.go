package binpack

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/pack/compile"
)

// A callLog writes the records of one call.
type callLog struct {
	ctx    context.Context
	logger *slog.Logger
	// phaseStart is when the last phase ended.
	phaseStart time.Time
}

func (p *Packer) newLog(ctx context.Context, attrs []slog.Attr) *callLog {
	handler := p.handler
	if len(attrs) > 0 {
		// A handler owns the slice that it is given.
		handler = handler.WithAttrs(append([]slog.Attr(nil), attrs...))
	}
	return &callLog{ctx: ctx, logger: slog.New(handler), phaseStart: time.Now()}
}

func (l *callLog) enabled(level slog.Level) bool { return l.logger.Enabled(l.ctx, level) }

func (l *callLog) write(level slog.Level, event, message string, attrs ...slog.Attr) {
	if l.enabled(level) {
		l.logger.LogAttrs(l.ctx, level, message, append([]slog.Attr{slog.String("event", event)}, attrs...)...)
	}
}

func (l *callLog) PhaseFinished(name string) {
	l.write(slog.LevelDebug, "phaseFinished", "Finished phase", slog.String("phase", name), slog.Duration("duration", time.Since(l.phaseStart)))
	l.phaseStart = time.Now()
}

func (l *callLog) Compiled(compiled *compile.Compiled) {
	l.write(slog.LevelInfo, "podsFound", "Found "+strconv.Itoa(compiled.Pending)+" provisionable pods", slog.Int("pods", compiled.Pending))
	if !l.enabled(slog.LevelDebug) {
		return
	}
	for name, reason := range compiled.RuledOut() {
		l.write(slog.LevelDebug, "instanceTypeRuledOut", "Ruled out instance type", slog.String("instanceType", name), slog.String("reason", reason))
	}
}

func (l *callLog) plan(plan *Plan) {
	for i := 0; i < len(plan.Packings) && l.enabled(slog.LevelInfo); i++ {
		p := &plan.Packings[i]
		options := p.optionNames()
		l.write(slog.LevelInfo, "packingComputed",
			fmt.Sprintf("Computed packing of %d nodes for %d pod(s) with instance type option(s) [%s]", p.NodeCount(), p.PodCount(), strings.Join(options, " ")),
			slog.Int("nodes", p.NodeCount()), slog.Int("pods", p.PodCount()), slog.String("pool", p.Pool), slog.Any("instanceTypeOptions", options),
			slog.String("zone", p.Zone), slog.String("capacityType", p.CapacityType), slog.Float64("cost", units.Tidy(p.Price*float64(p.NodeCount()))))
	}
	for i := 0; i < len(plan.Relaxed) && l.enabled(slog.LevelDebug); i++ {
		l.write(slog.LevelDebug, "ruleRelaxed", "Relaxed rule", slog.String("pod", plan.Relaxed[i].Pod), slog.String("reason", plan.Relaxed[i].Rule))
	}
	if l.enabled(slog.LevelWarn) {
		l.unschedulable(plan.Unschedulable)
	}
}

// examplesShown is the most pods, and the most reasons, that one record spells out.
const examplesShown = 3

// unschedulable writes one record for each cause.
func (l *callLog) unschedulable(left []Unschedulable) {
	byCause := lo.GroupBy(left, func(u Unschedulable) Cause { return u.Cause })
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		pods := byCause[cause]
		examples := each(lo.Slice(pods, 0, examplesShown), func(u Unschedulable) string { return u.Pod })
		l.write(slog.LevelWarn, "podsUnschedulable", fmt.Sprintf("Could not place %d pod(s)", len(pods)), slog.Int("pods", len(pods)),
			slog.String("cause", string(cause)), slog.String("reason", sumUpReasons(pods)), slog.Any("examples", examples))
	}
}

// sumUpReasons returns the pods' one reason or, as each may hold figures of its own, the commonest with their counts.
func sumUpReasons(pods []Unschedulable) string {
	counts := lo.CountValuesBy(pods, func(u Unschedulable) string { return u.Reason })
	if len(counts) == 1 {
		return pods[0].Reason
	}
	reasons := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], strings.Compare(a, b)) })
	var parts []string
	rest := len(pods)
	for _, reason := range reasons[:min(examplesShown, len(reasons))] {
		parts, rest = append(parts, fmt.Sprintf("for %d, %s", counts[reason], reason)), rest-counts[reason]
	}
	if rest > 0 {
		parts = append(parts, fmt.Sprintf("for %d, other reasons of this kind", rest))
	}
	return strings.Join(parts, "; ")
}

func (l *callLog) finished(plan *Plan, err error, start time.Time) {
	if plan == nil {
		plan = &Plan{}
	}
	attrs := []slog.Attr{
		slog.Int("nodes", plan.NodeCount()), slog.Int("pods", plan.PodCount()), slog.Int("podsOnExistingNodes", len(plan.Order)-plan.PodCount()),
		slog.Int("unschedulable", len(plan.Unschedulable)), slog.Int("relaxed", len(plan.Relaxed)),
		slog.Float64("cost", plan.Cost), slog.Float64("lowerBound", plan.LowerBound), slog.Float64("gap", math.Round(plan.Gap()*1e6)/1e6),
		slog.Bool("interrupted", plan.Interrupted), slog.Duration("duration", time.Since(start)),
	}
	if err != nil {
		attrs = append(attrs, slog.String("error", err.Error()))
	}
	l.write(slog.LevelInfo, "packingFinished", "Finished packing", attrs...)
}
