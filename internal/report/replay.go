package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/internal/input/history"
)

// A Replay presents a day that was played in the simulator.
type Replay struct {
	Steered bool   `json:"steered"`
	Seed    uint64 `json:"seed"`
	// Prices and Currency are the catalog's.
	Prices   string `json:"prices,omitempty"`
	Currency string `json:"currency,omitempty"`
	*simulate.Report
	// History is set if the day was made of one.
	History     *history.Facts `json:"history,omitempty"`
	Commitments []Commitment   `json:"commitments,omitempty"`
}

// WriteJSON writes the figures for a program.
func (r Replay) WriteJSON(w io.Writer) error {
	return WriteJSON(w, struct {
		Version int `json:"version"`
		Replay
	}{fileVersion, r})
}

const intervalsPerHour = 12

// mostRows is how many parts the table cuts a day into, at most.
const mostRows = 24

// WriteTable writes the figures for a terminal.
func (r Replay) WriteTable(w io.Writer) error {
	t := newText(w)
	g := newGrid("rrrrrrrrr", "FROM", "PODS", "NODES", "REAL COST", "BILL", "FLOOR", "EVICTIONS", "MINUTES WAITED", "MINUTES DOWN")
	hours := max(1, (len(r.Intervals)+mostRows*intervalsPerHour-1)/(mostRows*intervalsPerHour))
	for _, parts := range lo.Chunk(r.Intervals, lo.Ternary(len(r.Intervals) > mostRows, hours*intervalsPerHour, 1)) {
		sum := func(figure func(simulate.Interval) float64) float64 { return lo.SumBy(parts, figure) }
		length := sum(func(i simulate.Interval) float64 { return float64(i.Until - i.From) })
		g.add(r.timeOf(parts[0].From),
			money(sum(func(i simulate.Interval) float64 { return i.Pods * float64(i.Until-i.From) })/length, 0),
			money(sum(func(i simulate.Interval) float64 { return i.Nodes * float64(i.Until-i.From) })/length, 1),
			lo.Ternary(r.hasRealCost(), money(sum(r.realCost), 2), ""),
			money(sum(func(i simulate.Interval) float64 { return i.Bill }), 2),
			money(sum(func(i simulate.Interval) float64 { return i.Floor }), 2),
			money(sum(func(i simulate.Interval) float64 { return float64(i.Evictions) }), 0),
			money(sum(func(i simulate.Interval) float64 { return i.PendingPodMinutes }), 1),
			money(sum(func(i simulate.Interval) float64 { return i.DownMinutes }), 1))
	}
	t.table(g)
	t.paragraph()
	t.fact(plain, "Played", "%s", r.title())
	for _, tile := range r.tiles() {
		t.fact(lo.Ternary(tile.Alarm, red, plain), tile.Label, "%s %s", strings.TrimSpace(tile.Value+" "+tile.Unit), tile.Detail)
	}
	for _, note := range r.notes() {
		t.fact(yellow, "", "%s", note)
	}
	for _, fault := range r.FirstFaults {
		t.fact(red, "", "%s", fault)
	}
	if r.Prices != "" {
		t.fact(faint, "Prices", "%s", r.Prices)
	}
	t.fact(faint, "", leftOut)
	return t.flush(w)
}

func (r Replay) title() string {
	length := r.Intervals[len(r.Intervals)-1].Until - r.Intervals[0].From
	return fmt.Sprintf("%s hours in a simulated cluster, %s, with seed %d",
		trimmed(length.Duration().Hours(), 2), lo.Ternary(r.Steered, "steered", "unsteered"), r.Seed)
}

func (r Replay) tiles() []tile {
	seconds := func(s simulate.Seconds) time.Duration { return s.Duration() }
	tiles := []tile{
		{Label: "Bill", Value: money(r.Bill, 2), Unit: r.Currency,
			Detail: fmt.Sprintf("for %s nodes and %s pods on average", trimmed(r.Nodes, 1), trimmed(r.Pods, 0))},
		{Label: "Floor", Value: money(r.Floor, 2), Unit: r.Currency, Detail: "if all pods were always packed afresh"},
		{Label: "Evicted", Value: money(float64(r.Evictions), 0), Unit: "pods", Detail: fmt.Sprintf("by the autoscaler, and %d lost with their node", r.Killed)},
		{Label: "Waiting", Value: money(r.PendingPodMinutes, 1), Unit: "minutes", Detail: fmt.Sprintf("of pods with no node, and %s for one at most", seconds(r.LongestWait))},
		{Label: "Down", Value: money(r.DownMinutes, 1), Unit: "minutes", Detail: "of services with no ready pod"},
	}
	if r.hasRealCost() {
		paid := *r.History.Cost
		change := lo.Ternary(r.Bill <= paid, percent(1-r.Bill/paid, 1)+" less", percent(r.Bill/paid-1, 1)+" more")
		tiles = slices.Insert(tiles, 0, tile{Label: "Real cost", Value: money(paid, 2), Unit: r.Currency, Detail: "of the nodes that ran; nodepack's bill is " + change})
	}
	for _, c := range r.Commitments {
		tiles = append(tiles, c.tile(r.Currency))
	}
	if r.Faults > 0 {
		tiles = append(tiles, tile{Label: "Faults", Value: money(float64(r.Faults), 0), Detail: "that could change these figures", Alarm: true})
	}
	return tiles
}

func (r Replay) hasRealCost() bool { return r.History != nil && r.History.Cost != nil }

func (r Replay) realCost(i simulate.Interval) float64 {
	return lo.NthOrEmpty(lo.FromPtr(r.History).Spend, int((i.From-r.Intervals[0].From).Duration()/(time.Hour/intervalsPerHour))).Cost
}

// notes say how far a history can be trusted.
func (r Replay) notes() []string {
	h := r.History
	if h == nil {
		return nil
	}
	samples := fmt.Sprintf("The bill is a simulation, from samples %s apart", h.Step.Duration())
	if h.Gaps > 0 {
		samples += fmt.Sprintf(". For %s there were none, and nothing is taken to change then", h.Gaps.Duration())
	}
	understood := "It is not known how much of the load was understood"
	if h.Understood != nil {
		understood = percent(math.Floor(*h.Understood*100)/100, 0) + " of the CPU that pods requested was understood"
	}
	return append([]string{samples, understood}, h.Warnings...)
}

// timeOf writes a time of the day as hours and minutes, or for a history as a date.
func (r Replay) timeOf(s simulate.Seconds) string {
	if r.History != nil {
		return r.History.From.Add((s - r.Intervals[0].From).Duration()).Format("Jan 2 15:04")
	}
	minutes := int(s.Duration().Minutes())
	return fmt.Sprintf("%d:%02d", minutes/60, minutes%60)
}
