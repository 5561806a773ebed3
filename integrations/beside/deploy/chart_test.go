package deploy_test

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "write the manifests from the chart")

func helm(t *testing.T, args ...string) string {
	t.Helper()
	program, err := exec.LookPath("helm")
	if err != nil {
		t.Skip(err)
	}
	var complaints strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stderr = &complaints
	out, err := command.Output()
	require.NoError(t, err, "%s%s", out, &complaints)
	return string(out)
}

func render(t *testing.T, namespace, values string, args ...string) string {
	t.Helper()
	return helm(t, append([]string{"template", "nodepack", "chart", "--kube-version", "1.34.0", "--namespace", namespace, "--set", values}, args...)...)
}

// The tests on a control plane apply the manifests, and so test the chart.
func TestTheManifestsAreTheCharts(t *testing.T) {
	for file, values := range map[string]string{"shadow.yaml": "createNamespace=true", "active.yaml": "active=true", "steer.yaml": "steer=true"} {
		rendered := render(t, "nodepack", "image=nodepack-controller,"+values, "--show-only", "templates/"+file)
		rendered = regexp.MustCompile(`(?m)^# Source: .*\n|^\n`).ReplaceAllString(strings.TrimPrefix(rendered, "---\n"), "")
		rendered = "# Rendered from the chart: go test ./beside/deploy -update\n" + rendered
		if *update {
			require.NoError(t, os.WriteFile(file, []byte(rendered), 0o644))
		}
		assert.Equal(t, string(lo.Must(os.ReadFile(file))), rendered, file)
	}
}

func TestTheChartTakesItsValues(t *testing.T) {
	values := "image=example.invalid/c:1,active=true,steer=true,args={--survive=zone},runOnPools={base},monitoring.enabled=true"
	helm(t, "lint", "--strict", "chart", "--kube-version", "1.34.0", "--set", values)
	rendered := render(t, "tools", values)
	for _, want := range []string{
		`--active, --steer, "--survive=zone"]`, "system:serviceaccount:tools:nodepack", `values: ["base"]`, "alert: NodepackHasNoLeader", "args: [--hand-back]",
	} {
		assert.Contains(t, rendered, want)
	}
	assert.NotRegexp(t, `namespace: "?nodepack`, rendered)
	assert.NotContains(t, render(t, "tools", "image=c"), "nodepack-active", "by default it may only read")
}
