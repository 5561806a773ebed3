package report

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/binpack"
)

var (
	//go:embed *.html
	pages embed.FS
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
)

// A tile is one figure at the top of the page.
type tile struct {
	Label, Value, Unit, Detail string
	Alarm                      bool
}

func parsePage(name string) (*template.Template, error) {
	return template.New(name).Funcs(template.FuncMap{"safe": Safe}).ParseFS(pages, name, "tiles.html")
}

// WriteHTML writes the report as one self-contained page.
func (r *Report) WriteHTML(w io.Writer) error {
	page, err := parsePage("page.html")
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
		Title, Prices, Currency, Caveat, Policy, LeftOut string
		Tables                                           [][][]string
		HasGuarantees                                    bool
		Tiles                                            []tile
		Notes                                            []string
		Risks                                            []finding
		Style                                            template.CSS
		Script                                           template.JS
		Data                                             *pageData
	}{
		Title:    f.placement(),
		Prices:   f.Prices,
		Currency: f.Currency,
		Caveat:   f.caveat(),
		Policy:   "default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'",
		Tables:   lo.Map(f.recommendationGrids(), func(g *grid, _ int) [][]string { return g.rows }),
		LeftOut:  leftOut, HasGuarantees: len(f.Guarantees) > 0,
		Tiles:  f.tiles(),
		Notes:  f.pageNotes(),
		Risks:  findings(f.Risk),
		Style:  template.CSS(pageCSS),
		Script: template.JS(script),
		Data:   newPageData(r, f, l),
	})
	return cmp.Or(err, out.Flush())
}

func (f *File) tiles() []tile {
	billed := f.billed()
	gap := tile{Label: "Gap", Value: billed.gap(), Detail: "no valid plan costs under " + billed.bound() + " an hour"}
	if billed.provenCheapest() {
		gap.Value, gap.Detail = "0%", "no valid plan is cheaper"
	} else if billed.LowerBound <= 0 {
		gap.Value, gap.Detail = "unknown", billed.gapSentence()
	}
	nodes := "in " + count(len(f.Packings), "packing")
	if spare := f.spareNodes(); spare > 0 {
		nodes += fmt.Sprintf(", and %d of them spare", spare)
	}
	tiles := append(f.savingTiles(),
		tile{Label: "Cost per month", Value: perMonth(billed.Cost), Unit: f.Currency, Detail: perHour(billed.Cost) + " an hour"},
		gap,
		tile{Label: "New nodes", Value: strconv.Itoa(f.NodeCount()), Detail: nodes},
		tile{Label: lo.Ternary(f.Today == nil, "Pending pods", "Pods"), Value: strconv.Itoa(f.pendingPods()), Detail: f.requested().inFixedUnits()})
	if f.mayNeedSteering() && (f.Today == nil || !f.unsteeredCostsMore()) {
		tiles = append(tiles, f.steeringTile())
	}
	if f.PlainCost != nil {
		detail := f.flags() + " " + f.price(billed.Cost)
		tiles = append(tiles, tile{Label: "Plain plan, per month", Value: perMonth(*f.PlainCost), Unit: f.Currency, Detail: detail})
	}
	if f.Steady != nil {
		detail := "with hooks and CronJobs, which the monthly cost leaves out"
		tiles = append(tiles, tile{Label: "Peak, per hour", Value: perHour(f.Cost), Unit: f.Currency, Detail: detail})
	}
	if n := f.unreadObjects(); n > 0 {
		tiles = append(tiles, tile{Label: "Not read", Value: strconv.Itoa(n), Detail: f.unreadPhrase(asIs), Alarm: true})
	}
	if n := len(f.Unschedulable); n > 0 {
		tiles = append(tiles, tile{Label: "Not placed", Value: strconv.Itoa(n), Detail: "of " + count(f.pendingPods(), "pod"), Alarm: true})
	}
	return tiles
}

// savingTiles are a sum that the reader can check: the saving, today's cost, and the cost that it is held against.
func (f *File) savingTiles() []tile {
	if f.Today == nil {
		return nil
	}
	saving := tile{Label: "Saving per month", Value: "unknown", Detail: f.saving()}
	if !strings.HasPrefix(saving.Detail, "unknown") {
		saving.Value, saving.Unit = money(cents(f.Today.Cost)-cents(f.costWithoutSteering()), monthDecimals), f.Currency
	}
	tiles := []tile{saving, {Label: "Today, per month", Value: perMonth(f.Today.Cost), Unit: f.Currency, Detail: "for " + count(f.Today.Nodes-len(f.Today.Unpriced), "node")}}
	against := lo.Compact([]string{
		lo.Ternary(f.unsteeredCostsMore(), "with kube-scheduler placing the pods", ""),
		lo.Ternary(f.billed().Cost != f.Cost, "with room for hooks and CronJobs all month", ""),
	})
	if len(against) > 0 {
		tiles = append(tiles, tile{Label: "Instead, per month", Value: perMonth(f.costWithoutSteering()), Unit: f.Currency, Detail: strings.Join(against, ", and ")})
	}
	return tiles
}

// spareNodes counts the new ones that get no pod.
func (f *File) spareNodes() int {
	return lo.SumBy(f.Packings, func(p binpack.Packing) int {
		return lo.CountBy(p.Nodes, func(node binpack.Node) bool { return len(node.Pods) == 0 })
	})
}

func (f *File) pageNotes() []string {
	var notes []string
	if f.Interrupted {
		notes = append(notes, interruptedNote)
	}
	if peak := f.peakSentence(); peak != "" && f.Steady == nil {
		notes = append(notes, "Here "+peak+".")
	}
	if f.Today != nil && len(f.Today.Staying) > 0 {
		staying := lo.Map(f.Today.Staying, func(s Stay, _ int) string { return s.Node })
		notes = append(notes, fmt.Sprintf("Neither sum has the %s that cannot be replaced: %s.", count(len(staying), "node"), some(staying)))
	}
	if f.Today != nil && len(f.Today.Unpriced) > 0 {
		unpriced := f.Today.Unpriced
		notes = append(notes, fmt.Sprintf("The catalog has no price for %s of today: %s.", count(len(unpriced), "node"), strings.Join(unpriced, ", ")))
	}
	for _, w := range f.Warnings {
		notes = append(notes, "This could change the figures. "+w.Message+".")
	}
	return notes
}
