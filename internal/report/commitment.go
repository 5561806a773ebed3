package report

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/internal/input/history"
)

// A Commitment is a savings plan: a sum that is paid each hour, and buys on-demand nodes at a discount.
type Commitment struct {
	// Of says whose bill it is for: "real" or "simulated".
	Of       string  `json:"of"`
	Discount float64 `json:"discount"`
	Hourly   float64 `json:"hourly"`
	// IsBest is set if the sum is the one that saves most, and not one that was given.
	IsBest bool `json:"isBest"`
	// Used is the share of it that nodes take up. Saving is over the whole time, and negative for a loss.
	Used   float64 `json:"used"`
	Saving float64 `json:"saving"`
}

// Commit works out savings plans for the simulated bill and the real one. With no hourly sum, it finds the best.
func (r *Replay) Commit(discount, hourly float64) {
	lengths := lo.Map(r.Intervals, func(i simulate.Interval, _ int) float64 { return (i.Until - i.From).Duration().Hours() })
	if r.History != nil && len(r.History.Spend) == len(lengths) {
		r.Commitments = append(r.Commitments, commit("real", lo.Map(r.History.Spend, func(s history.Spend, _ int) float64 { return s.OnDemand }), lengths, discount, hourly))
	}
	spend := lo.Map(r.Intervals, func(i simulate.Interval, _ int) float64 { return i.OnDemand })
	r.Commitments = append(r.Commitments, commit("simulated", spend, lengths, discount, hourly))
}

// commit takes what was spent in each five minutes. A plan is settled by the hour, and what an hour leaves unused is lost.
func commit(of string, spend, lengths []float64, discount, hourly float64) Commitment {
	sums := func(parts []float64) []float64 {
		return lo.Map(lo.Chunk(parts, intervalsPerHour), func(hour []float64, _ int) float64 { return lo.Sum(hour) })
	}
	spend, lengths = sums(spend), sums(lengths)
	at := func(hourly float64) Commitment {
		covered, paid := 0.0, hourly*lo.Sum(lengths)
		for i, amount := range spend {
			covered += min(amount, hourly*lengths[i]/(1-discount))
		}
		return Commitment{Of: of, Discount: discount, Hourly: round(hourly, 6), Used: round(covered*(1-discount)/cmp.Or(paid, 1), 6), Saving: round(covered-paid, 6)}
	}
	if hourly > 0 {
		return at(hourly)
	}
	// The saving changes its slope only where the plan just covers some hour.
	best := at(0)
	for i, amount := range spend {
		if next := at(amount / lengths[i] * (1 - discount)); next.Saving > best.Saving {
			best = next
		}
	}
	best.IsBest = true
	return best
}

func (c Commitment) tile(currency string) tile {
	effect := lo.Ternary(c.Saving < 0, "loses", "saves") + " " + money(math.Abs(c.Saving), 2)
	return tile{
		Label: lo.Ternary(c.IsBest, "Commit", "Committed"), Value: perHour(c.Hourly), Unit: strings.TrimSpace(currency + " an hour"), Alarm: c.Saving < 0,
		Detail: fmt.Sprintf("at %s off, %s of the %s bill and is %s used", percent(c.Discount, 0), effect, c.Of, percent(c.Used, 0)),
	}
}
