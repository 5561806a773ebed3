package sizing

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/input/manifest"
	"github.com/nodepack/nodepack/internal/report"
)

const deployment = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %s}
spec: {replicas: %d, template: {spec: {containers: [{name: app, resources: {requests: {cpu: %d}}}]}}}
`

const oneType = `{"instanceTypes": [{"name": "eight", "capacity": {"cpu": "8", "memory": "32Gi"}, "offerings": [{"price": 1}]}]}`

// packed returns the report for some small pods, and two that each need most of a node.
func packed(t *testing.T, smallPods int, fromScratch bool, s Settings) *report.Report {
	write := func(name, content string) string {
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	apps := write("apps.yaml", fmt.Sprintf(deployment+deployment, "small", smallPods, 1, "large", 2, 6))
	in, err := Load([]string{apps}, write("catalog.json", oneType), manifest.Options{FromScratch: fromScratch})
	require.NoError(t, err)
	packer, err := binpack.New(in.Catalog, s.All()...)
	require.NoError(t, err)
	r, err := in.Pack(t.Context(), packer, s)
	require.NoError(t, err)
	return r
}

func TestTheUnsteeredCostIsThatOfAnUnsteeredPlan(t *testing.T) {
	tight := packed(t, 12, false, Settings{})
	loose := packed(t, 12, false, Settings{Plain: []binpack.Option{binpack.WithUnsteered()}, Unsteered: true})
	assert.Greater(t, loose.Plan.Cost, tight.Plan.Cost)
	assert.Equal(t, report.Steering{UnsteeredCost: &loose.Plan.Cost}, tight.Steering)
	assert.Equal(t, report.Steering{Unsteered: true}, loose.Steering)
}

func TestManyPodsGetAnUnsteeredCostOnlyForASaving(t *testing.T) {
	assert.Nil(t, packed(t, mostPodsToCompare, false, Settings{StatesSaving: true}).UnsteeredCost)
	assert.Nil(t, packed(t, mostPodsToCompare, true, Settings{}).UnsteeredCost)
	assert.NotNil(t, packed(t, mostPodsToCompare, true, Settings{StatesSaving: true}).UnsteeredCost)
}
