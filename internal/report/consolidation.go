package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodepack/nodepack/binpack"
)

// movesShown is how many moves of one step the table lists. The file has all.
const movesShown = 10

// A Consolidation presents the steps that shrink a cluster.
type Consolidation struct {
	*binpack.Consolidation
	// Currency is the catalog's, if it names one.
	Currency string `json:"currency,omitempty"`
	Doubts
	Guaranteed
	NodeGroups NodeGroups `json:"nodeGroups,omitempty"`
	// LacksSpareRoom is set if there is no step, and the cluster as it stands does not give the guarantees.
	LacksSpareRoom bool `json:"lacksSpareRoom,omitempty"`
}

type consolidationFile struct {
	Version int `json:"version"`
	Consolidation
	Steps []fileStep `json:"steps"`
}

// WriteJSON writes the steps as JSON.
func (c Consolidation) WriteJSON(w io.Writer) error {
	return WriteJSON(w, consolidationFile{fileVersion, c, fileSteps(c.Steps)})
}

// WriteYAML writes the same as YAML.
func (c Consolidation) WriteYAML(w io.Writer) error {
	return writeYAML(w, consolidationFile{fileVersion, c, fileSteps(c.Steps)})
}

// WriteTable writes the steps for a terminal. The summary comes last, where it does not scroll away.
func (c Consolidation) WriteTable(w io.Writer) error {
	t := newText(w)
	c.writeHarms(t)
	for i := range c.Steps {
		writeStep(t, i+1, &c.Steps[i])
	}
	c.NodeGroups.write(t)
	if len(c.Kept) > 0 {
		g := newGrid("lll", "STAYS", "CAUSE", "REASON")
		for _, kept := range groupPods(c.Kept, func(k binpack.KeptNode) (cause, reason, node string) { return string(k.Cause), k.Reason, k.Node }) {
			g.add(some(kept.Pods), kept.Cause, kept.Reason)
		}
		t.table(g)
	}
	t.paragraph()
	if c.Interrupted {
		t.line(yellow, "The search was interrupted: these steps are valid, but a full run may find more.")
	}
	if c.LacksSpareRoom {
		t.line(yellow, "This cluster lacks spare room for the guarantees. 'nodepack pack' with the same flags says what to buy, or why not.")
	}
	t.fact(plain, "Before", "%s an hour, %s a month", perHour(c.CostBefore), perMonth(c.CostBefore))
	if len(c.Steps) == 0 {
		t.line(bold, "Nothing to change")
	} else {
		effect := lo.Ternary(c.CostAfter < c.CostBefore, "to save "+percent(1-c.CostAfter/c.CostBefore, 1), "with no saving")
		t.fact(bold, "After", "%s an hour, %s a month: %s %s", perHour(c.CostAfter), perMonth(c.CostAfter), count(len(c.Steps), "step"), effect)
	}
	c.writePrice(t, c.CostAfter)
	c.writeFacts(t)
	if prices := pricesPhrase(c.Prices, c.Currency); prices != "" {
		t.fact(faint, "Prices", "%s", prices)
	}
	t.fact(faint, "", leftOut)
	return t.flush(w)
}

// writeHarms comes first and is never cut short: it is the last chance to save what is lost.
func (c Consolidation) writeHarms(t *text) {
	for i := range c.Steps {
		for _, loss := range c.Steps[i].Harms {
			t.line(red, "Loss in step %d: pod %s %s", i+1, loss.Pod, loss.Reason)
		}
	}
}

// shellWord quotes a name that Kubernetes would have refused, so that the line is safe to paste.
func shellWord(name string) string {
	if len(validation.IsDNS1123Subdomain(name)) == 0 {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}

func writeStep(t *text, number int, step *binpack.Step) {
	t.paragraph()
	effect := "saves " + perHour(step.Saving)
	if step.Saving < 0 {
		effect = "adds " + perHour(-step.Saving)
	}
	t.line(bold, "Step %d (%s) %s an hour", number, step.Reason, effect)
	names := step.NewNodes
	for _, p := range step.Launch {
		where := strings.Join(lo.Compact([]string{"pool " + p.Pool, p.Zone, p.CapacityType}), ", ")
		t.line(plain, "  launch  %d x %s (%s) as %s", p.NodeCount(), p.InstanceType, where, some(names[:p.NodeCount()]))
		names = names[p.NodeCount():]
	}
	restarts, evictions := lo.FilterReject(step.Moves, func(m binpack.Move, _ int) bool { return m.Restart })
	slices.SortStableFunc(evictions, func(a, b binpack.Move) int { return a.Wave - b.Wave })
	inWaves := slices.ContainsFunc(step.Moves, func(m binpack.Move) bool { return m.Wave > 0 })
	route := func(move binpack.Move) string {
		return fmt.Sprintf("%s from %s to %s%s", move.Pod, move.From, move.To, lo.Ternary(inWaves, " in wave "+strconv.Itoa(move.Wave), ""))
	}
	// Each restart has its line, since a drain would evict any that was left out.
	for _, move := range restarts {
		namespace, _, _ := strings.Cut(move.Pod, "/")
		t.line(plain, "  restart %s: kubectl rollout restart -n %s deployment/%s", route(move), shellWord(namespace), shellWord(move.Deployment))
	}
	for _, move := range lo.Slice(evictions, 0, movesShown) {
		t.line(plain, "  move    %s", route(move))
	}
	if more := len(evictions) - movesShown; more > 0 {
		t.line(faint, "          and %s%s", count(more, "more pod"), lo.Ternary(inWaves, ", whose waves -o json lists", ""))
	}
	for _, g := range groupPods(step.Relaxed, relaxationFields) {
		t.line(yellow, "  relax   %s for %s", g.Reason, some(g.Pods))
	}
	for _, e := range lo.Slice(step.Gathers, 0, movesShown) {
		t.line(yellow, "  risk    leaves all %d pods of %s %s%s", e.Pods, exposedWorkload(e), place(e), lo.Ternary(e.Remedy.Kind == "", "", "; see "+flagFor(e.Remedy)))
	}
	if more := len(step.Gathers) - movesShown; more > 0 {
		t.line(yellow, "          and gathers %s", count(more, "more workload"))
	}
	if len(step.Remove) > 0 {
		t.line(plain, "  remove  %s", strings.Join(step.Remove, ", "))
	}
}
