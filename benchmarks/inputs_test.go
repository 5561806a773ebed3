package benchmarks

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/benchmarks/internal/synth"
	"github.com/nodepack/nodepack/benchmarks/workloads"
	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/testing/corpus"
)

// wideCatalog has as many types as a whole AWS region.
func wideCatalog() *instancetype.Catalog { return catalogOf(1345) }

// catalogOf returns so many types, which are the first built-in ones or all of them with variants at other prices.
func catalogOf(types int) *instancetype.Catalog {
	g, catalog := synth.New(1), instancetype.Builtin()
	builtin := len(catalog.InstanceTypes)
	markups := map[string]float64{}
	for i := builtin; i < types; i++ {
		t := catalog.InstanceTypes[i%builtin]
		family, size, _ := strings.Cut(t.Name, ".")
		family += fmt.Sprint("-v", i/builtin)
		if markups[family] == 0 {
			markups[family] = 0.95 + 0.5*g.Float64()
		}
		t.Name, t.Labels, t.Offerings = family+"."+size, maps.Clone(t.Labels), slices.Clone(t.Offerings)
		t.Labels[synth.LabelFamily] = family
		for o := range t.Offerings {
			t.Offerings[o].Price = math.Round(t.Offerings[o].Price*markups[family]*1e4) / 1e4
		}
		catalog.InstanceTypes = append(catalog.InstanceTypes, t)
	}
	catalog.InstanceTypes = catalog.InstanceTypes[:types]
	return catalog
}

func options(effort binpack.Effort) []binpack.Option {
	return []binpack.Option{binpack.WithEffort(effort), binpack.WithPools(synth.Pool("default"))}
}

func newBatch(tb testing.TB, name string) *workloads.Batch {
	batch, err := workloads.NewBatch(name, 1)
	require.NoError(tb, err)
	return batch
}

// corpusBatch reads a case of the corpus, and skips the benchmark if there is none.
func corpusBatch(tb testing.TB, name, catalog string) *workloads.Batch {
	in := corpus.Case(tb, name, catalog)
	return &workloads.Batch{Catalog: in.Catalog, Pools: in.Pools, Request: in.Request}
}

// pack is New plus Pack.
func pack(tb testing.TB, batch *workloads.Batch, options ...binpack.Option) *binpack.Plan {
	packer, err := binpack.New(batch.Catalog, append(options, binpack.WithPools(batch.Pools...))...)
	require.NoError(tb, err)
	return placeAll(tb, packer, batch.Request)
}

// busyCluster returns nodes of 32 cores that each run 30 web pods, and 100 pods that are pending.
func busyCluster(tb testing.TB, packer *binpack.Packer, nodes int) binpack.Request {
	const podsPerNode = 30
	g := synth.New(1)
	req := g.Request(g.Deal(nodes*podsPerNode, nodes, func() synth.App {
		a := g.Service()
		a.MilliCPU, a.MemoryMi = min(a.MilliCPU, 1000), min(a.MemoryMi, 3584) // so that any 30 fit
		return a
	}))
	for i := range nodes {
		offering := binpack.OfferingKey{InstanceType: "m6i.8xlarge", Zone: "us-east-1" + "abc"[i%3:][:1], CapacityType: instancetype.OnDemand}
		node, err := packer.Template(fmt.Sprint("node-", i), binpack.NodeSpec{Pool: "default", OfferingKey: offering})
		require.NoError(tb, err)
		req.Nodes = append(req.Nodes, node)
	}
	for i, pod := range req.Pods {
		pod.Spec.NodeName, pod.Status.Phase = req.Nodes[i%nodes].Name, corev1.PodRunning
		pod.Status.Conditions[0].Status, pod.Status.Conditions[0].Reason = corev1.ConditionTrue, ""
		container := &pod.Spec.Containers[0]
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: container.Name, Image: container.Image, Ready: true, Started: new(true),
			State:     corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: pod.CreationTimestamp}},
			Resources: container.Resources.DeepCopy(), AllocatedResources: container.Resources.Requests.DeepCopy(),
		}}
	}
	req.Pods = append(req.Pods, g.Request(g.Web(100)).Pods...)
	return req
}

// The benchmarks would mean nothing on input that changes between runs, or with plans that are not valid.
func TestBusyClusterIsSeededAndPacksValidly(t *testing.T) {
	catalog := wideCatalog()
	assert.Equal(t, catalog, wideCatalog())
	packer, err := binpack.New(catalog, options(binpack.EffortFast)...)
	require.NoError(t, err)

	req := busyCluster(t, packer, 3)
	assert.Equal(t, req, busyCluster(t, packer, 3))
	assert.NoError(t, binpack.Verify(catalog, req, placeAll(t, packer, req), options(binpack.EffortFast)...))
}
