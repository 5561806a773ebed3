package browser_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/report"
)

// inView reports whether all of an element is in the window.
func (p *tab) inView(selector string) bool {
	p.t.Helper()
	return each[bool](p, selector, "e.getBoundingClientRect().top >= -1 && e.getBoundingClientRect().bottom <= innerHeight + 1")[0]
}

func (p *tab) choose(workload string) {
	p.t.Helper()
	p.do(chromedp.Click(chromedp.CSS(`#workloads [title="` + workload + `"]`)))
}

// wide has 40 nodes of one pod each.
func wide() builder {
	b := newBuilder()
	b.launch("m7i-flex.12xlarge", "ap-southeast-2a", 48, 192, lo.Chunk(b.deploy("shop", "web", 30, 1000, 1024), 1)...)
	b.launch("c.xlarge", "zone-b", 4, 8, lo.Chunk(b.deploy("data", "db", 10, 1000, 1024), 1)...)
	return b
}

func TestSpareNodesAreMarkedAndExemptPodsComeFirst(t *testing.T) {
	b := newBuilder()
	b.launch("m.2xlarge", "zone-a", 8, 32, b.deploy("data", "db", 2, 1000, 1024), nil, nil)
	b.Guarantees = []string{"--survive zone"}
	b.Plan.Relaxed = []binpack.Relaxation{{Pod: "data/db-0", Kind: binpack.RelaxedGuarantee, Rule: "its disk is in one zone"}}
	p := open(t, b.Report, 1360, 900)
	assert.Contains(t, p.text(".tiles"), "2 of them spare")
	assert.Equal(t, []bool{false, true, true}, each[bool](p, "#rows .row", "e.querySelector('.spare') !== null"))
	assert.NotContains(t, p.text("#drawing"), "Waste")
	assert.Contains(t, p.text("#exempt"), "data/db-0: its disk is in one zone")
	assert.Less(t, each[float64](p, "#exempt", "e.offsetTop")[0], each[float64](p, "#drawing", "e.offsetTop")[0])
}

func TestASearchFindsRunningPodsDaemonSetsAndNumbers(t *testing.T) {
	b := builder{shop(), map[string][2]int64{}}
	b.Plan.Packings[1].DaemonSets = []string{"kube-system/agent"}
	b.Request.Nodes = append(b.Request.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker-2"}})
	b.deploy("shop", "elsewhere", 1, 100, 100)
	b.Request.Pods[len(b.Request.Pods)-1].Spec.NodeName = "worker-2"
	p := open(t, b.Report, 1360, 900)
	assert.Equal(t, []string{"1.1", "1.2", "2.1", ""}, each[string](p, "#rows .index", "e.innerText"))
	p.press("/")
	for query, node := range map[string]string{
		"shop/running-0": "worker-1", "elsewhere": "worker-2", "kube-system/agent": "c.xlarge, node 2.1", "node 1.2": "m.2xlarge, node 1.2",
	} {
		p.press(kb.Escape + query)
		assert.Equal(t, node, p.text("#detail h2"), query)
		assert.Len(t, each[bool](p, "#rows .row", "true"), 1, query)
	}
}

func TestAChosenRowStaysInViewInANarrowWindow(t *testing.T) {
	p := open(t, wide().Report, 1024, 700)
	p.do(chromedp.Click(chromedp.CSS("#node-0")))
	assert.True(t, p.inView("#node-0"))
	assert.True(t, p.inView("#detail h2"))
}

func TestASavingIsAHeadlineThatAddsUp(t *testing.T) {
	for name, cronJob := range map[string]bool{"steady": false, "with a CronJob": true} {
		t.Run(name, func(t *testing.T) {
			b := wide()
			b.Today, b.UnsteeredCost = &report.Today{Cost: 100, Nodes: 50}, new(80.0)
			if cronJob {
				b.Steady, b.Occasional = wide().Plan, map[string]string{"data/db-0": "CronJob"}
				b.Steady.Cost -= 0.2
			}
			p := open(t, b.Report, 1360, 900)
			assert.Equal(t, []string{"14,600.00", "73,000.00", "58,400.00"}, each[string](p, ".figure", "e.innerText")[:3])
			assert.Equal(t, "Saving per month", p.text(".tiles dt"))
			assert.NotContains(t, strings.ToLower(p.text("body")), "pending")
		})
	}
}

func TestAWorkloadThatIsNotPlacedGivesItsReason(t *testing.T) {
	p := open(t, shop(), 1360, 900)
	p.choose("data/train")
	assert.Contains(t, p.text("#detail"), "asks for 64 cpu")
}

func TestATapOnAPhoneShowsTheNarrowedListInWholeWords(t *testing.T) {
	p := open(t, wide().Report, 390, 750)
	p.choose("shop/web")
	assert.True(t, p.inView("#status"))
	assert.True(t, p.inView("#node-0"))
	assert.NotContains(t, each[bool](p, "#rows .clip", "e.scrollWidth <= e.clientWidth"), false)
}
