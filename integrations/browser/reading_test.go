package browser_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/report"
)

func TestGPUsHaveFiguresAndBars(t *testing.T) {
	const gpu corev1.ResourceName = "nvidia.com/gpu"
	b := newBuilder()
	b.launch("m.large", "zone-a", 2, 8, b.deploy("shop", "web", 1, 1000, 1024))
	trainers := b.deploy("ml", "train", 3, 1000, 1024)
	b.Request.Pods[1].Spec.Containers[0].Resources.Requests[gpu] = resource.MustParse("2") // the replicas share it
	b.launch("p.8xlarge", "zone-a", 32, 256, trainers)
	sizes := b.Plan.Packings[1].Resources
	sizes.Capacity[gpu], sizes.Allocatable[gpu], sizes.Pods[gpu] = resource.MustParse("8"), resource.MustParse("8"), resource.MustParse("6")

	p := open(t, b.Report, 1360, 900)
	assert.NotContains(t, p.text("#detail"), "gpu")
	p.do(chromedp.Click(chromedp.CSS("#node-1")))
	assert.Contains(t, p.text("#detail"), "6 of 8 nvidia.com/gpu")
	assert.Contains(t, p.text(".head"), "nvidia.com/gpu")
	for _, bar := range []string{"#detail .gauge:nth-of-type(3) .track", "#node-1 > :nth-child(4) .track"} {
		assert.InDelta(t, 0.75, each[float64](p, bar+" .run", width)[0]/each[float64](p, bar, width)[0], 0.01, bar)
	}
	assert.Len(t, each[bool](p, "#node-0 .track", "true"), 2, "a node without GPUs has no bar for them")
}

func TestAPodsFullNameLeadsToItsNode(t *testing.T) {
	b := newBuilder()
	web := b.deploy("shop", "web", 13, 100, 100)
	b.launch("m.large", "zone-a", 2, 8, web[10:12], append(b.deploy("shop", "old-web", 2, 100, 100), web[0]), append(web[12:], web[1]), web[2:10])
	p := open(t, b.Report, 1360, 900)
	for _, query := range []string{"shop/web-1", "web-1"} {
		p.press("/" + query + kb.Enter)
		assert.Equal(t, "m.large, node 1.3", p.text("#detail h2"), query)
		assert.Equal(t, "shop/web-1", p.text("#detail mark"), query)
	}
}

func TestTheBoxShowsWhatFilters(t *testing.T) {
	p := open(t, shop(), 1360, 900)
	state := func() []string {
		return []string{eval[string](p, "document.querySelector('#search').value"), p.text("#status")}
	}
	p.press("/zone-b")
	p.do(chromedp.Click(chromedp.CSS(`#workloads [title="shop/web"]`)))
	assert.Equal(t, []string{"Deployment shop/web", "12 pods on 4 of 4 nodes"}, state())
	p.do(chromedp.Click(chromedp.CSS(`#namespaces [title="data"]`)))
	assert.Equal(t, []string{"data/", "1 pod on 1 of 4 nodes"}, state())
	p.press(kb.Escape)
	assert.Equal(t, []string{"zone-b", "2 pods on 1 of 4 nodes"}, state())
}

func TestSharesAreTheTables(t *testing.T) {
	b := newBuilder()
	var pods []string
	for i := range 22 { // each has 4.545%
		pods = append(pods, b.deploy("shop", fmt.Sprint("app", i), 1, 100, 100)...)
	}
	b.launch("m.large", "zone-a", 4, 8, pods)
	var table strings.Builder
	require.NoError(t, b.WriteTable(&table))
	shares := each[[2]string](open(t, b.Report, 1360, 900), "#workloads .share", "[e.title, e.lastChild.innerText]")
	require.Len(t, shares, 22)

	sum := 0.0
	for i, share := range shares {
		month, percent, _ := strings.Cut(share[1], "\n")
		figure, err := strconv.ParseFloat(strings.TrimSuffix(percent, "%"), 64)
		require.NoError(t, err)
		if sum += figure; i < 15 {
			assert.Regexp(t, share[0]+` +1 +`+regexp.QuoteMeta(percent)+` +\S+ +`+regexp.QuoteMeta(month)+"\n", table.String())
		}
	}
	assert.InDelta(t, 100, sum, 1e-9)
}

func TestOnAPhone(t *testing.T) {
	b := newBuilder()
	var nodes [][]string
	for _, pod := range b.deploy("shop", "web", 400, 1000, 1024) {
		nodes = append(nodes, []string{pod})
	}
	b.launch("u.metal", "zone-a", 900, 4096, nodes...)
	p := open(t, b.Report, 360, 640)
	assert.Equal(t, "13,140,000.00", p.text(".figure"))
	assert.NotContains(t, each[bool](p, ".figure", "e.clientHeight < 40 && e.scrollWidth <= e.clientWidth"), false, "each figure is whole on one line")
	assert.LessOrEqual(t, eval[int](p, "document.documentElement.scrollWidth"), 360)

	const inView = "(({top, bottom}) => top >= 0 && bottom <= innerHeight)(e.getBoundingClientRect())"
	p.do(chromedp.Click(chromedp.CSS("#node-1")))
	assert.Equal(t, []bool{true, true}, each[bool](p, "#node-1, #detail h2", inView))
	eval[int](p, "(scrollTo(0, 0), 0)")
	p.press("/web-399" + kb.Enter)
	assert.Equal(t, []bool{true, true}, each[bool](p, "[aria-selected=true], #detail h2", inView))
}

func TestEveryNameCanBeRead(t *testing.T) {
	long := strings.Repeat("verylongname", 5)
	b := newBuilder()
	b.launch(long, "zone-a", 2, 8, b.deploy(long, long, 1, 100, 100))
	b.Plan.Packings[0].DaemonSets = []string{"system/logs", "system/" + long}
	p := open(t, b.Report, 1360, 900)
	for _, place := range []string{"#workloads", "#detail"} {
		assert.Contains(t, p.text(place), long+"/"+long)
	}
	assert.Empty(t, eval[[]string](p, `[...document.querySelectorAll("#shares *, #detail *")]
		.filter(e => e.clientWidth > 0 && e.scrollWidth > e.clientWidth).map(e => e.innerText)`), "nothing is cut off")
	assert.Equal(t, []string{"system/logs", "system/" + long}, each[string](p, ".residents li", "e.innerText"))

	p = open(t, shop(), 1360, 900)
	p.do(chromedp.Click(chromedp.CSS("#node-3")))
	assert.Contains(t, p.text("#detail"), "1 running pod\nshop/running-0")
}

func TestNotPlacedUnitsAndCurrency(t *testing.T) {
	r := shop()
	r.Currency = "EUR"
	p := open(t, r, 1360, 900)
	assert.Equal(t, "not placed", strings.TrimSpace(p.text(`#workloads [title="data/train"] .number`)))
	for _, want := range []string{"1 cpu, 1Gi memory", "0.5 cpu, 8Gi memory", "4.6 of 7.9 cpu", "12.5Gi of 31.5Gi memory", "0.4000 EUR an hour"} {
		assert.Contains(t, p.text("#detail"), want)
	}
	for _, place := range []string{".tiles", "#shares h2", "#packings thead", "footer"} {
		assert.Contains(t, p.text(place), "EUR", place)
	}
}

func TestNoKeyWaitsForASearchOfALargePlan(t *testing.T) {
	p := open(t, large(), 1360, 900)
	assert.Equal(t, "150000 pods on 5000 nodes", eval[string](p, `{
		const box = document.querySelector("#search");
		for (const key of "app2999-4") {
			box.value += key;
			box.dispatchEvent(new Event("input"));
		}
		return document.querySelector("#status").textContent;
	}`), "nothing was searched between the keys")
	p.await(`document.querySelector("#status").textContent === "11 pods on 11 of 5000 nodes"`)
	p.press("/app7-12" + kb.Enter)
	assert.Equal(t, "1 pod on 1 of 5000 nodes", p.text("#status"), "Enter does not wait")
}

func TestDoubtsAndOccasionalPodsStandBesideTheCost(t *testing.T) {
	b := newBuilder()
	b.launch("m.large", "zone-a", 2, 8, b.deploy("shop", "web", 1, 1000, 1024))
	b.Steady = new(*b.Plan)
	b.launch("m.2xlarge", "zone-a", 8, 32, b.deploy("shop", "migrate", 1, 7000, 1024))
	b.Occasional = map[string]string{"shop/migrate-0": "hook"}
	b.Unread = []report.Unread{{Kind: "Farm", Objects: 2}}
	b.Warnings = []report.Warning{{Event: "unknownKind", Count: 1, Message: "Passed over Farm"}}
	b.Today = &report.Today{Cost: 2, Nodes: 1}
	p := open(t, b.Report, 1360, 900)
	assert.Contains(t, p.text(".tiles"), "73.00")
	assert.Contains(t, p.text(".tiles"), "Peak, per hour\n0.5000")
	assert.Contains(t, p.text(`#workloads [title="shop/migrate"]`), "hook, 1 pod\noccasional")
	assert.NotContains(t, p.text("#packings"), "month")
	assert.Contains(t, p.text("main > :first-child"), "lacks 2 objects that may make pods (2 Farm)")
	assert.Contains(t, p.text("main"), "Passed over Farm")
}

func TestRisksAndSpareNodes(t *testing.T) {
	b := newBuilder()
	b.launch("m.large", "zone-a", 2, 8, b.deploy("shop", "web", 2, 100, 100), nil)
	b.Risk = &binpack.Risk{
		Replicated: 1, Exposed: []binpack.Exposure{{Namespace: "shop", Name: "<i>web", Pods: 2, Node: "node 1.1", Remedy: binpack.Guarantee{Kind: binpack.GuaranteeSpreadReplicas, Domain: binpack.DomainNode}}},
		Zone: binpack.Share{Name: "zone-a", Fraction: 1, Remedy: binpack.Guarantee{Kind: binpack.GuaranteeSurvive, Domain: binpack.DomainZone}},
	}
	p := open(t, b.Report, 1360, 900)
	p.do(chromedp.Click(chromedp.CSS("#risks summary")))
	for _, want := range []string{"all pods of 1 of 1 replicated workload. Remedy: --spread-replicas node", "shop/<i>web", "100.0% of the CPUs (zone-a)"} {
		assert.Contains(t, p.text("#risks"), want)
	}
	assert.Len(t, each[bool](p, "#rows .row", "true"), 2, "a node that only keeps room is drawn too")
}
