package report

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	_ "embed" // the page's parts
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strconv"
	"strings"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
)

// A tile is one figure at the top of the page.
type tile struct {
	Label, Value, Detail string
	Alarm                bool
}

// WriteHTML writes the report as one self-contained page.
func (r *Report) WriteHTML(w io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{"safe": Safe}).Parse(pageHTML)
	if err != nil {
		return err
	}
	l := newLedger(r)
	f := r.file(l)
	// A browser takes the digest after it has turned CRLF, which a checkout on Windows may have, into LF.
	script := strings.ReplaceAll(pageJS, "\r\n", "\n")
	digest := sha256.Sum256([]byte(script))
	out := bufio.NewWriter(w)
	err = page.Execute(out, struct {
		Title, Prices, Policy string
		Tiles                 []tile
		Notes                 []string
		Style                 template.CSS
		Script                template.JS
		Data                  *pageData
	}{
		Title:  f.placement(),
		Prices: f.Prices,
		Policy: "default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'",
		Tiles:  f.tiles(),
		Notes:  f.pageNotes(),
		Style:  template.CSS(pageCSS),
		Script: template.JS(script),
		Data:   newPageData(r, f, l),
	})
	return cmp.Or(err, out.Flush())
}

func (f *File) tiles() []tile {
	gap := tile{Label: "Gap", Value: f.gap(), Detail: "no valid plan costs under " + f.bound() + " an hour"}
	if f.provenCheapest() {
		gap.Value, gap.Detail = "0%", "no valid plan is cheaper"
	} else if f.LowerBound <= 0 {
		gap.Value, gap.Detail = "unknown", f.gapSentence()
	}
	tiles := []tile{
		{Label: "Cost per month", Value: perMonth(f.Cost), Detail: perHour(f.Cost) + " an hour"},
		gap,
		{Label: "New nodes", Value: strconv.Itoa(f.NodeCount()), Detail: "in " + count(len(f.Packings), "packing")},
		{Label: "Pending pods", Value: strconv.Itoa(f.pendingPods()), Detail: f.requested()},
	}
	if f.Today != nil {
		tiles = append(tiles, tile{Label: "Today, per month", Value: perMonth(f.Today.Cost), Detail: "saving: " + f.saving()})
	}
	if n := len(f.Unschedulable); n > 0 {
		tiles = append(tiles, tile{Label: "Not placed", Value: strconv.Itoa(n), Detail: "of " + count(f.pendingPods(), "pod"), Alarm: true})
	}
	return tiles
}

func (f *File) pageNotes() []string {
	var notes []string
	if f.Interrupted {
		notes = append(notes, interruptedNote)
	}
	if f.Today != nil && len(f.Today.Unpriced) > 0 {
		notes = append(notes, fmt.Sprintf("The catalog has no price for %s of today: %s.", count(len(f.Today.Unpriced), "node"), strings.Join(f.Today.Unpriced, ", ")))
	}
	return notes
}
