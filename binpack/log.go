package binpack

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodepack/nodepack/internal/compile"
)

// A callLog writes the records of one call.
type callLog struct {
	ctx    context.Context
	logger *slog.Logger
}

func (p *Packer) newLog(ctx context.Context, attrs []slog.Attr) *callLog {
	handler := p.handler
	if len(attrs) > 0 {
		// A handler owns the slice that it is given.
		handler = handler.WithAttrs(append([]slog.Attr(nil), attrs...))
	}
	return &callLog{ctx: ctx, logger: slog.New(handler)}
}

func (l *callLog) enabled(level slog.Level) bool { return l.logger.Enabled(l.ctx, level) }

func (l *callLog) write(level slog.Level, event, message string, attrs ...slog.Attr) {
	if l.enabled(level) {
		l.logger.LogAttrs(l.ctx, level, message, append([]slog.Attr{slog.String("event", event)}, attrs...)...)
	}
}

// phases returns a function that records the end of each phase.
func (l *callLog) phases() func(name string) {
	start := time.Now()
	return func(name string) {
		l.write(slog.LevelDebug, "phaseFinished", "Finished phase", slog.String("phase", name), slog.Duration("duration", time.Since(start)))
		start = time.Now()
	}
}

func (l *callLog) found(pods int) {
	l.write(slog.LevelInfo, "podsFound", "Found "+strconv.Itoa(pods)+" provisionable pods", slog.Int("pods", pods))
}

func (l *callLog) ruledOut(compiled *compile.Compiled) {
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
			slog.String("zone", p.Zone), slog.String("capacityType", p.CapacityType), slog.Float64("cost", tidy(p.Price*float64(p.NodeCount()))))
	}
	for i := 0; i < len(plan.Relaxed) && l.enabled(slog.LevelDebug); i++ {
		l.write(slog.LevelDebug, "ruleRelaxed", "Relaxed rule", slog.String("pod", plan.Relaxed[i].Pod), slog.String("reason", plan.Relaxed[i].Rule))
	}
	if l.enabled(slog.LevelWarn) {
		l.unschedulable(plan.Unschedulable)
	}
}

// unschedulable writes one record for each cause. Reasons hold a pod's own figures, so there may be as many as pods.
func (l *callLog) unschedulable(left []Unschedulable) {
	const shown = 3
	var causes []Cause
	pods, reasons := map[Cause][]string{}, map[Cause][]string{}
	for _, u := range left {
		if pods[u.Cause] == nil {
			causes = append(causes, u.Cause)
		}
		pods[u.Cause] = append(pods[u.Cause], u.Pod)
		if known := reasons[u.Cause]; len(known) <= shown && !slices.Contains(known, u.Reason) {
			reasons[u.Cause] = append(known, u.Reason)
		}
	}
	for _, cause := range causes {
		names := pods[cause]
		attrs := []slog.Attr{slog.Int("pods", len(names)), slog.String("cause", string(cause)),
			slog.String("reason", reasons[cause][0]), slog.Any("examples", names[:min(shown, len(names))])}
		if others := reasons[cause][1:]; len(others) > 0 {
			attrs = append(attrs, slog.Any("otherReasons", others))
		}
		l.write(slog.LevelWarn, "podsUnschedulable", fmt.Sprintf("Could not place %d pod(s)", len(names)), attrs...)
	}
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
