package main

import (
	"fmt"
	"io"
	"math"
	"strings"
	"time"
)

func writeHead(w io.Writer, titles ...string) {
	fmt.Fprintln(w)
	writeRow(w, titles...)
	fmt.Fprintln(w, "|"+strings.Repeat("---|", len(titles)))
}

func writeRow(w io.Writer, cells ...string) { fmt.Fprintln(w, "|", strings.Join(cells, " | "), "|") }

// writeNotes lists what went wrong under a table, or says that nothing did.
func writeNotes(w io.Writer, caption string, notes []string, allWell string) {
	if len(notes) == 0 {
		fmt.Fprintf(w, "\n%s %s\n", caption, allWell)
		return
	}
	fmt.Fprintf(w, "\n%s\n\n- %s\n", caption, strings.Join(notes, "\n- "))
}

// figure has four significant digits, and no exponent.
func figure(x float64) string {
	if x == 0 {
		return "0"
	}
	decimals := 3 - int(math.Floor(math.Log10(x)))
	return fmt.Sprintf("%.*f", max(decimals, 0), x)
}

// change gives a ratio as a percentage more or less. A ratio to nothing has none.
func change(ratio float64) string {
	if math.IsNaN(ratio) || math.IsInf(ratio, 0) {
		return ""
	}
	return fmt.Sprintf("%+.1f%%", 100*(ratio-1))
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.0f", 1000*d.Seconds()) }

func times(ratio float64) string { return fmt.Sprintf("%.1f", ratio) }
