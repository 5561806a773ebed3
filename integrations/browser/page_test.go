package browser_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/report"
)

const width = "e.getBoundingClientRect().width"

func TestFigures(t *testing.T) {
	r := shop()
	r.Plan.Interrupted, r.UnsteeredCost = true, new(1.2)
	r.Today = &report.Today{Cost: 2, Nodes: 5, Unpriced: []string{"metal-1"}}
	p := open(t, r, 1360, 1300)
	assert.Equal(t, []string{"unknown", "1,460.00", "876.00", "730.00", "1.00%", "3", "75", "60"}, each[string](p, ".figure", "e.innerText"))
	assert.Contains(t, p.text("#unplaced"), "data/train-0 and 59 more: asks for 64 cpu")
	for _, want := range []string{"interrupted", "metal-1", "list prices of a test", "disk In [ssd]", "spare.metal"} {
		assert.Contains(t, p.text("body"), want)
	}
	assert.Equal(t, "15 pods on 4 nodes", p.text("#status"))
	assert.Len(t, each[string](p, "#packings tbody tr", "e.innerText"), 2)
}

func TestDrawnToScale(t *testing.T) {
	p := open(t, shop(), 1360, 900)
	tracks := each[float64](p, "#rows .track", width)
	cpu, memory := tracks[0], tracks[1]
	assert.Greater(t, cpu, 150.0)
	assert.InDeltaSlice(t, []float64{cpu, memory, cpu, memory, cpu / 2, memory / 4, cpu / 2, memory / 2}, tracks, 0.5)
	assert.InDeltaSlice(t, []float64{cpu * 4 / 8, cpu * 0.5 / 8, memory * 4 / 32, memory * 8 / 32}, each[float64](p, "#node-0 .run", width), 0.5)
	assert.InDeltaSlice(t, []float64{cpu * 2 / 8, memory * 4 / 32}, each[float64](p, "#node-3 .taken", width), 0.5, "the pod that runs on worker-1")

	colours := map[string]string{}
	for _, run := range each[[2]string](p, ".run", "[e.title.split(':')[0], getComputedStyle(e).backgroundColor]") {
		colours[run[1]] = run[0]
	}
	for _, share := range each[[2]string](p, "#workloads i", "[e.parentNode.title, getComputedStyle(e).backgroundColor]")[:3] {
		assert.Equal(t, share[0], colours[share[1]], "a workload has the colour of its swatch")
	}
	assert.Len(t, colours, 3)

	p.do(chromedp.Click(chromedp.CSS("#scale")))
	assert.InDeltaSlice(t, slices.Repeat([]float64{cpu}, 8), each[float64](p, "#rows .track", width), 0.5)
}

func TestSearch(t *testing.T) {
	p := open(t, shop(), 1360, 900)
	p.press("/")
	for _, c := range []struct{ query, status string }{
		{"CACHE", "2 pods on 2 of 4 nodes"},
		{"zone-b", "2 pods on 1 of 4 nodes"},
		{"m.2x", "12 pods on 2 of 4 nodes"},
		{"worker", "1 pod on 1 of 4 nodes"},
		{".*(", "0 pods on 0 of 4 nodes"},
		{"train-59", "0 pods on 0 of 4 nodes"},
	} {
		p.press(kb.Escape + c.query)
		assert.Equal(t, c.status, p.text("#status"), c.query)
	}
	assert.Contains(t, p.text("#unplaced"), "data/train-59: asks")

	p.press(kb.Escape + "shop/web-5")
	assert.Equal(t, []string{"shop/web-5"}, each[string](p, "#detail mark", "e.innerText"))
	assert.Len(t, each[bool](p, "#rows .run:not(.dim)", "true"), 2, "the pod is lit in the CPU and the memory bar")
}

func TestKeyboard(t *testing.T) {
	p := open(t, shop(), 1360, 900)
	focused := func() string { return eval[string](p, "document.activeElement.id || document.activeElement.innerText") }
	tabTo := func(prefix string) {
		for tabs := 0; !strings.HasPrefix(focused(), prefix); tabs++ {
			require.Less(t, tabs, 100, "Tab never reaches %q", prefix)
			p.press(kb.Tab)
		}
	}

	p.press("/" + kb.Enter)
	require.Equal(t, "nodes", focused())
	for _, step := range [][2]string{
		{kb.ArrowDown, "m.2xlarge, node 1.2"}, {kb.End, "worker-1"}, {kb.ArrowDown, "worker-1"},
		{kb.ArrowUp, "c.xlarge, node 2.1"}, {kb.Home, "m.2xlarge, node 1.1"},
	} {
		p.press(step[0])
		assert.Equal(t, step[1], p.text("#detail h2"))
	}
	p.press(kb.Tab + kb.Enter)
	assert.Contains(t, p.text("#detail"), "shop/web-3")

	p.press("/")
	tabTo("Resources")
	p.press(kb.Enter)
	tabTo("Show more (10 left)")
	p.press(kb.Enter)
	assert.Equal(t, "data/train-50", focused())

	tabTo("shop/cache")
	p.press(kb.Enter)
	assert.Equal(t, "2 pods on 2 of 4 nodes", p.text("#status"))
	p.press(kb.Escape)
	assert.Equal(t, "15 pods on 4 nodes", p.text("#status"))
	assert.Contains(t, focused(), "shop/cache", "clearing keeps the focus")
}

func TestNamesStayText(t *testing.T) {
	const hostile = `</script><script>alert(1)</script><img src=x onerror="alert(2)"><!--'`
	b := newBuilder()
	pods := b.deploy(hostile, hostile+"\x1b[2J", 2, 100, 100)
	b.launch(hostile, hostile, 2, 4, pods[:1])
	b.Plan.Unschedulable = []binpack.Unschedulable{{Pod: pods[1], Cause: hostile, Reason: hostile}}
	b.Plan.Prices, b.Today = hostile, &report.Today{Nodes: 1, Unpriced: []string{hostile}}
	p := open(t, b.Report, 1360, 900)
	p.press("/<img")
	for _, place := range []string{"#rows", "#detail", "#workloads", "#namespaces", "#unplaced", "#packings", ".note:not(.alarm)", "footer"} {
		assert.Contains(t, p.text(place), hostile, place)
	}
	assert.Contains(t, p.text("#detail mark"), `\x1b[2J`)
	assert.Equal(t, []string{"SCRIPT", "SCRIPT"}, each[string](p, "script, img", "e.tagName"))
}

func TestEmptyPlan(t *testing.T) {
	p := open(t, newBuilder().Report, 1360, 700)
	p.press("/" + kb.Enter + kb.End)
	assert.Equal(t, "No pod was placed.", p.text("#detail"))
}

func TestNarrowAndDark(t *testing.T) {
	p := open(t, shop(), 390, 1500)
	dark := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}}}
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, dark)
	require.NoError(t, err)
	assert.LessOrEqual(t, eval[int](p, "document.documentElement.scrollWidth"), 390)
	assert.Equal(t, "rgb(17, 20, 26)", eval[string](p, "getComputedStyle(document.body).backgroundColor"))
	assert.Len(t, each[bool](p, "#rows .row", "true"), 4)
}

// The page is quick because it draws only what is in view, so that is what is asserted. Times are logged.
func TestLargePlan(t *testing.T) {
	p := open(t, large(), 1360, 900)
	t.Logf("loaded in %.0f ms", eval[float64](p, "performance.getEntriesByType('navigation')[0].domComplete"))
	staysSmall := func() { assert.Less(t, eval[int](p, "document.querySelectorAll('*').length"), 4000) }

	assert.Equal(t, "150000 pods on 5000 nodes", p.text("#status"))
	staysSmall()
	p.press("/" + kb.Enter + kb.End)
	assert.Equal(t, "m.8xlarge, node 1.5000", p.text("#detail h2"))
	staysSmall()
	eval[int](p, "document.querySelector('#nodes').scrollTop = 42 * 2500")
	assert.Len(t, each[bool](p, "#node-2505", "true"), 1, "scrolling draws the rows that come into view")

	p.press("/app2999-49" + kb.Enter)
	assert.Equal(t, "1 pod on 1 of 5000 nodes", p.text("#status"))
	for _, query := range []string{"a", "app12", "nothing", "team-1"} {
		t.Logf("searched for %q in %.0f ms", query, eval[float64](p, `{
			const box = document.querySelector("#search"), start = performance.now();
			box.value = "`+query+`";
			box.dispatchEvent(new Event("input"));
			box.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
			return performance.now() - start;
		}`))
		staysSmall()
	}
}
