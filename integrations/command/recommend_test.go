package command_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/karpenter/pkg/apis"
	"sigs.k8s.io/yaml"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/integrations/autoscaler/autoscalertest"
	"github.com/nodepack/nodepack/integrations/controlplane"
)

var measure = flag.Bool("measure", false, "also run the tests whose outcome has an element of chance")

const choosyPods = `
{apiVersion: v1, kind: Pod, metadata: {name: train}, spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: bank}, spec: {containers: [{name: main}], nodeSelector: {team: bank}, tolerations: [{key: team, value: bank}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: legacy}, spec: {containers: [{name: main}], nodeSelector: {kubernetes.io/os: windows}}}
`

func TestKarpentersCRDTakesTheRecommendedPools(t *testing.T) {
	plane := controlplane.ForTest(t, controlplane.Options{})
	_, err := envtest.InstallCRDs(plane.Config, envtest.CRDInstallOptions{CRDs: apis.CRDs})
	require.NoError(t, err)
	cluster, err := client.New(plane.Config, client.Options{})
	require.NoError(t, err)
	written := nodepack(t, "recommend", "-f", "../../examples/shop", "-f", save(t, []byte("---"+choosyPods)), "-o", "nodepool")
	documents := bytes.Split(written, []byte("---\n"))[1:]
	require.Len(t, documents, 4)
	for _, document := range documents {
		var pool unstructured.Unstructured
		require.NoError(t, yaml.Unmarshal(document, &pool))
		assert.NoError(t, cluster.Create(t.Context(), &pool, client.FieldValidation("Strict")), string(document))
	}
}

func TestTheSchedulerFillsTheRecommendedGroups(t *testing.T) {
	if !*measure {
		t.Skip("its outcome has an element of chance; pass -measure")
	}
	workload, path := autoscalertest.LoadCase(t, "web-300"), filepath.Join(os.Getenv("NODEPACK_CORPUS"), "cases", "web-300.json")
	var plan binpack.Plan
	require.NoError(t, json.Unmarshal(nodepack(t, "recommend", "-f", path, "--catalog", saveCatalog(t, workload.Catalog), "-o", "json"), &plan))
	c := autoscalertest.Start(t, workload.Catalog, binpack.WithPools(workload.Pools...))
	c.Fill(workload, &plan)
	t.Logf("%d of %d pods are pending", len(c.Pending()), len(c.Pods()))
	assert.Len(t, c.Pods(), len(workload.Request.Pods))
	assert.LessOrEqual(t, len(c.Pending()), len(workload.Request.Pods)/100)
}
