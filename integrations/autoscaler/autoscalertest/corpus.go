package autoscalertest

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/manifest"
)

// A Case is a workload of the corpus.
type Case struct {
	Catalog *instancetype.Catalog
	Pools   []constraints.Pool
	// Request has the Deployments' pods, and the DaemonSets.
	Request     binpack.Request
	Deployments []*appsv1.Deployment
	// KarpenterCost is the hourly price of Karpenter's plan.
	KarpenterCost float64
}

// LoadCase reads a case from the folder that NODEPACK_CORPUS names, and skips the test without it.
func LoadCase(t *testing.T, name string) Case {
	t.Helper()
	corpus := os.Getenv("NODEPACK_CORPUS")
	if corpus == "" {
		t.Skip("NODEPACK_CORPUS does not name the folder of cases and catalogs")
	}
	read := func(folder, file string) []byte {
		data, err := os.ReadFile(filepath.Join(corpus, folder, file))
		require.NoError(t, err)
		return data
	}

	var targets map[string]struct {
		Catalog   string
		Karpenter struct{ Cost float64 }
	}
	require.NoError(t, json.Unmarshal(read("cases", "targets.json"), &targets))
	require.Contains(t, targets, name)
	catalog, err := instancetype.Read(bytes.NewReader(read("catalogs", targets[name].Catalog)))
	require.NoError(t, err)
	data := read("cases", name+".json")
	cluster, err := manifest.Read([]string{"-"}, manifest.Options{Stdin: bytes.NewReader(data)})
	require.NoError(t, err)
	found := Case{Catalog: catalog, Pools: cluster.Pools, Request: cluster.Request, KarpenterCost: targets[name].Karpenter.Cost}

	var list metav1.List
	require.NoError(t, json.Unmarshal(data, &list))
	for _, item := range list.Items {
		var kind metav1.TypeMeta
		require.NoError(t, json.Unmarshal(item.Raw, &kind))
		if kind.Kind == "Deployment" {
			deployment := &appsv1.Deployment{}
			require.NoError(t, json.Unmarshal(item.Raw, deployment))
			found.Deployments = append(found.Deployments, deployment)
		}
	}
	return found
}

// StartCase starts a cluster for a case, with all its pods pending.
func StartCase(t *testing.T, c Case, options ...binpack.Option) *Cluster {
	t.Helper()
	cluster := Start(t, c.Catalog, append([]binpack.Option{binpack.WithPools(c.Pools...)}, options...)...)
	cluster.Create(c.Deployments, c.Request.DaemonSets)
	return cluster
}

// Fill launches a plan's nodes, makes the case's workloads once all are ready, and waits until the scheduler has bound what it can.
func (c *Cluster) Fill(workload Case, plan *binpack.Plan) {
	c.t.Helper()
	c.Create(nil, workload.Request.DaemonSets)
	for _, packing := range plan.Packings {
		_, err := c.Cloud.Launch(c.t.Context(), packing, nil)
		require.NoError(c.t, err)
	}
	c.Await("the nodes to be ready", func() bool {
		nodes := c.Nodes()
		return len(nodes) == plan.NodeCount() && !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return len(node.Spec.Taints) > 0 })
	})
	c.AssertRulesHold() // which waits for the DaemonSets' pods
	c.Create(workload.Deployments, nil)
	c.AwaitStill(12 * time.Second) // the scheduler's longest backoff is 10
}
