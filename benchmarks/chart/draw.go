package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"time"
)

// The layout, in pixels.
const (
	width, top, rowHeight = 920, 72, 26
	costLeft, costWidth   = 170, 240
	timeLeft, timeWidth   = 510, 330

	ours, theirs, rule = "#2158c9", "#b4bac5", "#e4e7ec"
)

type canvas struct{ bytes.Buffer }

func (c *canvas) add(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

func (c *canvas) text(x, y float64, class, text string) {
	c.add(`<text x="%.1f" y="%.1f" class="%s">%s</text>`, x, y+4, class, html.EscapeString(text))
}

func (c *canvas) line(x1, y1, x2, y2 float64, colour string, thickness int) {
	c.add(`<path d="M%.1f %.1fL%.1f %.1f" stroke="%s" stroke-width="%d"/>`, x1, y1, x2, y2, colour, thickness)
}

func (c *canvas) dot(x, y float64, colour string) {
	c.add(`<circle cx="%.1f" cy="%.1f" r="5" fill="%s"/>`, x, y, colour)
}

// draw gives each case a row: cost as bars from zero, and time as two dots on a logarithmic scale.
func draw(results []result, caption string) []byte {
	dearest, low, high := 1.0, math.Inf(1), math.Inf(-1)
	for _, r := range results {
		dearest = max(dearest, r.cost)
		low = min(low, math.Floor(math.Log10(r.seconds)))
		high = max(high, low+1, math.Ceil(math.Log10(r.seconds*r.speed)))
	}
	costX := func(fraction float64) float64 { return costLeft + costWidth*fraction/dearest }
	timeX := func(seconds float64) float64 { return timeLeft + timeWidth*(math.Log10(seconds)-low)/(high-low) }
	bottom := float64(top + rowHeight*len(results))

	var c canvas
	c.add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %.0f" width="%[1]d" role="img">`, width, bottom+56)
	c.add(`<title>Cost and time of nodepack beside Karpenter</title>`)
	c.add(`<style>text{font:13px system-ui,sans-serif;fill:#1a202b}.end{text-anchor:end}.head{font-weight:600}.axis{text-anchor:middle}.axis,.note{font-size:11px;fill:#5a6474}</style>`)
	c.add(`<rect width="100%%" height="100%%" rx="8" fill="#fff"/>`)
	c.dot(costLeft+5, 22, ours)
	c.text(costLeft+16, 22, "", "nodepack")
	c.dot(costLeft+105, 22, theirs)
	c.text(costLeft+116, 22, "", "Karpenter")
	c.text(costLeft, top-18, "head", "Cost, as a share of Karpenter's")
	c.text(timeLeft, top-18, "head", "Time to plan (logarithmic)")
	c.text(width-16, top-18, "head end", "Speed")

	tick := func(x float64, label string) {
		c.line(x, top, x, bottom, rule, 1)
		c.text(x, bottom+12, "axis", label)
	}
	for quarter := range 5 {
		tick(costX(float64(quarter)/4), fmt.Sprint(25*quarter, "%"))
	}
	for power := low; power <= high; power++ {
		label := fmt.Sprintf("%gs", math.Pow(10, power))
		if power < 0 {
			label = time.Duration(math.Round(math.Pow(10, power+9))).String()
		}
		tick(timeX(math.Pow(10, power)), label)
	}
	for i, r := range results {
		y := top + rowHeight*(float64(i)+0.5)
		c.text(costLeft-12, y, "end", r.name)
		c.line(costLeft, y+5, costX(1), y+5, theirs, 6)
		c.line(costLeft, y-3, costX(r.cost), y-3, ours, 10)
		c.text(costLeft+costWidth+62, y, "end", fmt.Sprintf("%+.1f%%", 100*(r.cost-1)))
		c.line(timeX(r.seconds), y, timeX(r.seconds*r.speed), y, rule, 3)
		c.dot(timeX(r.seconds*r.speed), y, theirs)
		c.dot(timeX(r.seconds), y, ours)
		c.text(width-16, y, "end", fmt.Sprintf("%.0f×", r.speed))
	}
	c.text(costLeft, bottom+38, "note", caption)
	c.add(`</svg>`)
	return c.Bytes()
}
