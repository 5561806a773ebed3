package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func runCatalog(t *testing.T, stdin string, args ...string) (status int, stdout, stderr string) {
	var out, errOut strings.Builder
	status = run(t.Context(), append([]string{"catalog"}, args...), strings.NewReader(stdin), &out, &errOut)
	return status, out.String(), errOut.String()
}

func TestCatalogImportAdjustList(t *testing.T) {
	sizes := filepath.Join(t.TempDir(), "sizes.csv")
	require.NoError(t, os.WriteFile(sizes, []byte("name,cpu,memory,gpu\nsmall,2,8,\ngpu,16,64,2\nunpriced,4,16,\n"), 0o600))

	status, catalog, warnings := runCatalog(t, "name,price,spot\nsmall,0.1,0.03\ngpu,2,", "import", sizes, "-f", "-", "--cloud", "gcp", "--zones", "a,b")
	require.Equal(t, exitOK, status, warnings)
	assert.Equal(t, "warning: left out, as they have no price: unpriced\n"+
		"warning: their GPU's model is not known; add a column cloud.google.com/gke-accelerator: gpu\n", warnings)

	status, catalog, warnings = runCatalog(t, catalog, "adjust", "--catalog", "-", "-l", "karpenter.sh/capacity-type=on-demand", "--factor", "0.8", "--per-node", "0.01")
	require.Equal(t, exitOK, status, warnings)

	_, table, _ := runCatalog(t, catalog, "list", "--catalog", "-", "--sort", "price")
	assert.Equal(t, `NAME   ARCH   CPU  MEMORY  FOR PODS        PODS  DEVICES           ZONES  ON-DEMAND  SPOT
small  amd64  2    8Gi     1.93, 5.9Gi     110   -                 2      0.09       0.03
gpu    amd64  16   64Gi    15.89, 57.27Gi  110   2 nvidia.com/gpu  2      1.61       -

Hourly, from imported prices (gcp), adjusted
`, table)
}

func TestCatalogListFilters(t *testing.T) {
	for want, args := range map[string][]string{
		"m6g.large m6i.large":      {"m6[gi].large"},
		"m6i.large t3.nano":        {"t3.nano", "m6i.large", "--sort", "name"},
		"m6g.large":                {"m6?.large", "-l", "kubernetes.io/arch=arm64"},
		"m6i.24xlarge":             {"m6i.*", "--min-cpu", "96", "--max-price", "5"},
		"p5.48xlarge r7a.48xlarge": {"r7a.*large", "p5.*", "--min-memory-gib", "1500"},
	} {
		status, table, stderr := runCatalog(t, "", append([]string{"list"}, args...)...)
		require.Equal(t, exitOK, status, stderr)
		rows, _, _ := strings.Cut(table, "\n\n")
		var names []string
		for _, row := range strings.Split(rows, "\n")[1:] {
			names = append(names, strings.Fields(row)[0])
		}
		assert.Equal(t, want, strings.Join(names, " "))
	}
}

func TestCatalogKeepsNamesAsText(t *testing.T) {
	_, catalog, warnings := runCatalog(t, "name,cpu,memory,price\na\x1b[2Jb,2,8,1", "import", "-")
	_, table, _ := runCatalog(t, catalog, "list", "--catalog", "-")
	for _, text := range []string{warnings, table} {
		assert.Contains(t, text, `a\x1b[2Jb`)
	}
	assert.NotContains(t, catalog+warnings+table, "\x1b")
}

func TestCatalogFailures(t *testing.T) {
	for _, tc := range []struct {
		args, want string
		status     int
	}{
		{"lsit", "unknown command", exitBadUsage},
		{"import", "name at least one file", exitBadUsage},
		{"import - --cloud ibm", "must be one of aws, gcp, azure", exitBadUsage},
		{"import - --max-pods -1", "take a number from 1", exitBadUsage},
		{"import absent.csv", "absent.csv", exitBadInput},
		{"import -", "standard input: is empty", exitBadInput},
		{"list -l a=(", "--selector", exitBadUsage},
		{"list m5[", "syntax error in pattern", exitBadUsage},
		{"list catalog.json", "named with --catalog", exitBadInput},
		{"list --catalog -", "standard input: catalog: is empty", exitBadInput},
		{"adjust", "factor per-node", exitBadUsage},
		{"adjust --factor NaN", "--factor takes a number", exitBadUsage},
		{"adjust --factor 0.5 -l arch=arm64", "no offering matches", exitBadInput},
		{"adjust --per-node -1", "is not between 0 and", exitBadInput},
	} {
		status, stdout, stderr := runCatalog(t, "", strings.Fields(tc.args)...)
		assert.Equal(t, tc.status, status, tc.args)
		assert.Contains(t, stderr, tc.want, tc.args)
		assert.Empty(t, stdout, tc.args)
	}
}
