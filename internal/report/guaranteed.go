package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/binpack"
)

// Guaranteed says what a result promises, and what it would cost if it did not.
type Guaranteed struct {
	// Guarantees are written as the command's flags.
	Guarantees []string `json:"guarantees,omitempty"`
	// PlainCost is hourly, and without hooks and CronJobs. It is nil if it was not found in time.
	PlainCost *float64 `json:"plainCost,omitempty"`
}

func (g Guaranteed) flags() string { return strings.Join(g.Guarantees, " ") }

// price says what the guarantees add to the plain cost to make this one.
func (g Guaranteed) price(cost float64) string {
	switch added := cents(cost) - cents(*g.PlainCost); {
	case added <= 0:
		return "adds nothing"
	case *g.PlainCost == 0:
		return fmt.Sprintf("adds %s a month", money(added, monthDecimals))
	default:
		return fmt.Sprintf("adds %s a month (%s)", money(added, monthDecimals), percent(cost / *g.PlainCost - 1, 1))
	}
}

func (g Guaranteed) writePrice(t *text, cost float64) {
	switch {
	case len(g.Guarantees) == 0:
	case g.PlainCost == nil:
		t.fact(yellow, "Plain", "the cost without %s was not found in time", g.flags())
	default:
		t.fact(plain, "Plain", "%s an hour, %s a month: %s %s", perHour(*g.PlainCost), perMonth(*g.PlainCost), g.flags(), g.price(cost))
	}
}

// failures has a sentence for each guarantee that does not hold.
func (f *File) failures() []string {
	return lo.Map(f.Unmet(), func(r binpack.Relaxation, _ int) string {
		return fmt.Sprintf("The guarantee %s does not hold: %s.", r.Guarantee, strings.TrimPrefix(r.Rule, r.Guarantee.String()+": "))
	})
}

// price gives none for guarantees that do not all hold.
func (f *File) price(cost float64) string {
	if len(f.Unmet()) > 0 {
		return "does not hold"
	}
	return f.Guaranteed.price(cost)
}

// writePrice writes the price of the guarantees, or else those that do not hold.
func (f *File) writePrice(t *text, cost float64) {
	if len(f.Unmet()) == 0 {
		f.Guaranteed.writePrice(t, cost)
	}
	for _, failure := range f.failures() {
		t.fact(red, "Failed", "%s", failure)
	}
}

// WriteVerdict writes that the plan passed its check, which took in the given guarantees.
func (f *File) WriteVerdict(w io.Writer, checked []string) error {
	t := newText(w)
	t.line(plain, "The plan is valid: %d pod(s) placed, %d new node(s), %d pod(s) left out", len(f.Order), f.NodeCount(), len(f.Unschedulable))
	if len(checked) > 0 && len(f.Unmet()) == 0 {
		exempt := lo.CountBy(f.Relaxed, func(r binpack.Relaxation) bool { return r.Kind == binpack.RelaxedGuarantee })
		t.line(plain, "It keeps %s, with %s", strings.Join(checked, " "), count(exempt, "exemption"))
	}
	if len(checked)+len(f.Unmet()) > 0 {
		f.writePrice(t, f.billed().Cost)
	}
	if unchecked := lo.Without(f.Guarantees, checked...); len(unchecked) > 0 {
		t.line(yellow, "It was made with %s, which was not checked", strings.Join(unchecked, " "))
	}
	return t.flush(w)
}
