package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/nodepack/nodepack/binpack"
)

func diff(t testing.TB, before, after *File) string {
	t.Helper()
	return written(t, func(w io.Writer) error { return Compare(before, after).WriteMarkdown(w) })
}

// grownShop is shop with more and larger web pods, a new rule, a new workload, a new DaemonSet and one workload less.
func grownShop() *Report {
	r := emptyReport()
	web := r.deploy("shop", "web", 9, "cpu", "1100m", "memory", "1Gi")
	cache := r.deploy("shop", "cache", 2, "cpu", "500m", "memory", "7Gi")
	db := r.deploy("data", "db", 1, "cpu", "1", "memory", "4Gi")
	r.Request.Pods[11].Spec.NodeSelector = map[string]string{"disk": "ssd"}
	search := r.deploy("shop", "search", 1, "cpu", "1", "memory", "2Gi")
	r.addDaemonSet("logs", "cpu", "100m", "memory", "1Gi")
	r.addDaemonSet("security", "cpu", "10m")
	r.launch("m.xlarge", 0.192, web[:3], web[3:6], web[6:], slices.Concat(cache[:1], db), slices.Concat(cache[1:], search))
	r.Plan.Prices = shop().Plan.Prices
	return r
}

func TestDiff(t *testing.T) {
	golden(t, "diff.md", diff(t, read(t, written(t, shop().WriteYAML)), read(t, written(t, grownShop().WriteJSON))))
}

func TestDiffOfEqualPlans(t *testing.T) {
	assert.Equal(t, "**No change:** 3 new nodes at 353.32 a month.\n", diff(t, fileOf(shop()), fileOf(shop())))
}

func TestDiffBlamesNoWorkloadForAPrice(t *testing.T) {
	cheaper := shop()
	cheaper.Plan.Packings[1].Price -= 0.05
	cheaper.Plan.Cost -= 0.05
	cheaper.Plan.Prices, cheaper.Plan.Interrupted = "", true
	got := diff(t, fileOf(shop()), fileOf(cheaper))
	assert.Contains(t, got, "Cost falls by 36.50 a month (-10.3%)")
	assert.Contains(t, got, "No workload changed")
	assert.Contains(t, got, "a catalog with no source after")
	assert.Contains(t, got, "new plan was interrupted")
	assert.NotContains(t, got, "Deployment")
}

func TestDiffSaysWhenAChangeIsWithinTheGaps(t *testing.T) {
	plan := func(cost, bound float64) *File { return &File{Plan: binpack.Plan{Cost: cost, LowerBound: bound}} }
	assert.Contains(t, diff(t, plan(100, 98), plan(101, 99.99)), "within the plans' gaps (2.00% and 1.00%)")
	assert.Contains(t, diff(t, plan(100, 98), plan(98.5, 98.5)), "within the plans' gaps")
	assert.NotContains(t, diff(t, plan(100, 98), plan(101, 100.5)), "gaps")
	assert.NotContains(t, diff(t, plan(100, 98), plan(97, 90)), "gaps")
}

func TestDiffFindsNoSavingInSettingCronJobsApart(t *testing.T) {
	apart := fileOf(shop())
	apart.Steady, apart.Workloads[0].Occasional = &Steady{Cost: 0.1}, "CronJob"
	got := diff(t, fileOf(shop()), apart)
	assert.Contains(t, got, "No change")
	assert.Contains(t, got, "Only one plan sets hooks and CronJobs apart")
}

func TestDiffOfPlansWithoutShares(t *testing.T) {
	got := diff(t, &File{Plan: *shop().Plan}, fileOf(grownShop()))
	assert.Regexp(t, "`shop/web` +\\| pods 7 → 9 ", got)
	assert.Contains(t, got, "The old plan lists no workloads")
}

func TestDiffStaysShort(t *testing.T) {
	r := emptyReport()
	for i := range 200 {
		r.launch(fmt.Sprint("type", i), 1, r.deploy("shop", fmt.Sprint("app", i), 1, "cpu", "1"))
	}
	got := diff(t, fileOf(emptyReport()), fileOf(r))
	assert.Less(t, strings.Count(got, "\n"), 60)
	rest := lo.Filter(strings.Split(got, "\n"), func(line string, _ int) bool { return strings.Contains(line, "180 others") })
	assert.Len(t, rest, 2)
	for _, line := range rest {
		assert.Contains(t, line, "+131,400.00")
	}
}

func TestCodeSpansCannotBeLeft(t *testing.T) {
	assert.Equal(t, "`a\\x60 \\x7c @team <b>`", code("a` | @team <b>"))
}
