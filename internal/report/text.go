package report

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
)

// A tone is the parameter of a terminal's colour sequence.
type tone string

const (
	plain  tone = ""
	bold   tone = "1"
	faint  tone = "2"
	red    tone = "1;31"
	yellow tone = "33"
)

// A text collects output. Every line passes through [Safe], so no caller can forget it.
type text struct {
	buffer bytes.Buffer
	colour bool
}

func newText(w io.Writer) *text {
	file, isFile := w.(*os.File)
	return &text{colour: isFile && term.IsTerminal(int(file.Fd())) && colourWanted()}
}

func colourWanted() bool { return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" }

func (t *text) line(tone tone, format string, args ...any) {
	line := Safe(strings.TrimRight(fmt.Sprintf(format, args...), " "))
	if t.colour && tone != plain {
		line = "\x1b[" + string(tone) + "m" + line + "\x1b[0m"
	}
	t.buffer.WriteString(line + "\n")
}

// fact is a line of a summary.
func (t *text) fact(tone tone, label, format string, args ...any) {
	t.line(tone, "%-9s %s", label, fmt.Sprintf(format, args...))
}

// paragraph parts what follows from what came before.
func (t *text) paragraph() {
	if t.buffer.Len() > 0 {
		t.buffer.WriteByte('\n')
	}
}

func (t *text) flush(w io.Writer) error {
	_, err := t.buffer.WriteTo(w)
	return err
}

// A grid is a table. Its first row is the header.
type grid struct {
	// align has an 'l' or an 'r' for each column.
	align string
	rows  [][]string
}

func newGrid(align string, header ...string) *grid {
	return &grid{align: align, rows: [][]string{header}}
}

func (g *grid) add(cells ...string) {
	for i := range cells {
		cells[i] = Safe(cells[i]) // before the widths are taken
	}
	g.rows = append(g.rows, cells)
}

// padded returns the rows with cells of equal width, and without the columns that only have a header.
func (g *grid) padded() (rows [][]string, align string) {
	rows = make([][]string, len(g.rows))
	for column, side := range g.align {
		width := 0
		for _, row := range g.rows[1:] {
			width = max(width, utf8.RuneCountInString(row[column]))
		}
		if width == 0 {
			continue
		}
		width = max(width, utf8.RuneCountInString(g.rows[0][column]))
		if side == 'l' {
			width = -width
		}
		for i, row := range g.rows {
			rows[i] = append(rows[i], fmt.Sprintf("%*s", width, row[column]))
		}
		align += string(side)
	}
	return rows, align
}

func (t *text) table(g *grid) {
	t.paragraph()
	rows, _ := g.padded()
	t.line(faint, "%s", strings.Join(rows[0], "  "))
	for _, row := range rows[1:] {
		t.line(plain, "%s", strings.Join(row, "  "))
	}
}

func (t *text) markdownTable(g *grid) {
	t.paragraph()
	rows, align := g.padded()
	rule := make([]string, len(align))
	for i, side := range align {
		rule[i] = strings.Repeat("-", max(2, utf8.RuneCountInString(rows[0][i])))
		if side == 'r' {
			rule[i] = rule[i][1:] + ":"
		}
	}
	for _, row := range append([][]string{rows[0], rule}, rows[1:]...) {
		t.line(plain, "| %s |", strings.Join(row, " | "))
	}
}
