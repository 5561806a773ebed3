package binpack

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
)

// nodeNamesShown is how many node names a record lists.
const nodeNamesShown = 5

func (l *callLog) consolidation(c *Consolidation, err error, start time.Time) {
	var attrs []slog.Attr
	if err != nil {
		attrs = append(attrs, slog.String("error", err.Error()))
	} else {
		l.steps(c.Steps)
		l.kept(c.Kept)
		attrs = append(attrs, slog.Int("steps", len(c.Steps)), slog.Float64("costBefore", c.CostBefore),
			slog.Float64("costAfter", c.CostAfter), slog.Bool("interrupted", c.Interrupted))
	}
	l.write(slog.LevelInfo, "consolidationFinished", "Finished consolidating", append(attrs, slog.Duration("duration", time.Since(start)))...)
}

func (l *callLog) steps(steps []Step) {
	for i := range steps {
		step := &steps[i]
		l.write(slog.LevelInfo, "stepComputed",
			fmt.Sprintf("Computed step that launches %d node(s), moves %d pod(s) and removes %d node(s)", len(step.NewNodes), len(step.Moves), len(step.Remove)),
			slog.Int("step", i+1), slog.String("reason", string(step.Reason)), slog.Float64("saving", step.Saving),
			slog.Int("nodes", len(step.NewNodes)), slog.Int("pods", len(step.Moves)), slog.Int("removedNodes", len(step.Remove)),
			slog.Any("nodeNames", step.Remove[:min(len(step.Remove), nodeNamesShown)]))
		if len(step.Harms) > 0 {
			first := step.Harms[0]
			l.write(slog.LevelWarn, "stepHarms", fmt.Sprintf("The step cannot avoid %d loss(es)", len(step.Harms)),
				slog.Int("step", i+1), slog.Int("pods", len(step.Harms)), slog.String("reason", "pod "+first.Pod+" "+first.Reason))
		}
	}
}

// kept writes one record for each cause, with the first node's reason.
func (l *callLog) kept(kept []KeptNode) {
	byCause := lo.GroupBy(kept, func(k KeptNode) KeptCause { return k.Cause })
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		nodes := byCause[cause]
		names := each(lo.Slice(nodes, 0, nodeNamesShown), func(k KeptNode) string { return k.Node })
		l.write(slog.LevelInfo, "nodesKept", fmt.Sprintf("Keeping %d node(s)", len(nodes)), slog.Int("nodes", len(nodes)),
			slog.String("cause", string(cause)), slog.String("reason", nodes[0].Reason), slog.Any("nodeNames", names))
	}
}
