package report

import (
	"fmt"
	"html/template"
	"io"
	"strings"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/binpack/simulate"
)

// A chart draws a few figures over a day. Its coordinates run from 0 to 1000 each way.
type chart struct {
	Title, Top string
	Lines      []chartLine
}

type chartLine struct{ Name, Path string }

// A series is one figure of each interval.
type series struct {
	name  string
	value func(simulate.Interval) float64
}

// WriteHTML writes the figures, and each of them over time, as one self-contained page.
func (r Replay) WriteHTML(w io.Writer) error {
	page, err := parsePage("replay.html")
	if err != nil {
		return err
	}
	hours := func(i simulate.Interval) float64 { return (i.Until - i.From).Duration().Hours() }
	from, until := r.Intervals[0].From, r.Intervals[len(r.Intervals)-1].Until
	costs := []series{
		{"bill", func(i simulate.Interval) float64 { return i.Bill / hours(i) }},
		{"floor", func(i simulate.Interval) float64 { return i.Floor / hours(i) }},
	}
	if r.hasRealCost() {
		costs = append(costs, series{"real cost", func(i simulate.Interval) float64 { return r.realCost(i) / hours(i) }})
	}
	return page.Execute(w, struct {
		Title, Prices, Clock, LeftOut string
		Tiles                         []tile
		Faults, Notes, Times          []string
		Charts                        []chart
		Style                         template.CSS
	}{
		Title: r.title(), Prices: r.Prices, Tiles: r.tiles(), Faults: r.FirstFaults,
		Notes: r.notes(), LeftOut: leftOut, Clock: lo.Ternary(r.History == nil, "hours and minutes from the start of the day", "in UTC"), Style: template.CSS(pageCSS),
		Times: lo.Times(5, func(i int) string { return r.timeOf(from + (until-from)*simulate.Seconds(i)/4) }),
		Charts: []chart{
			r.chart("Cost per hour", costs...),
			r.chart("Pods", series{"", func(i simulate.Interval) float64 { return i.Pods }}),
			r.chart("Evictions in five minutes", series{"", func(i simulate.Interval) float64 { return float64(i.Evictions) }}),
			r.chart("Minutes that pods waited, in five minutes", series{"", func(i simulate.Interval) float64 { return i.PendingPodMinutes }}),
			r.chart("Minutes that services were down, in five minutes", series{"", func(i simulate.Interval) float64 { return i.DownMinutes }}),
		},
	})
}

func (r Replay) chart(title string, all ...series) chart {
	const size = 1000
	top := 0.0
	for _, s := range all {
		top = max(top, lo.Max(lo.Map(r.Intervals, func(i simulate.Interval, _ int) float64 { return s.value(i) })))
	}
	if top == 0 {
		top = 1
	}
	c := chart{Title: title, Top: money(top, lo.Ternary(top < 100, 2, 0))}
	from, until := r.Intervals[0].From, r.Intervals[len(r.Intervals)-1].Until
	for _, s := range all {
		var path strings.Builder
		for n, i := range r.Intervals {
			fmt.Fprintf(&path, "%s%.0fH%.1f", lo.Ternary(n == 0, "M0,", "V"), size*(1-s.value(i)/top), size*(i.Until-from)/(until-from))
		}
		c.Lines = append(c.Lines, chartLine{s.name, path.String()})
	}
	return c
}
