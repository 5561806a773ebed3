package workloads

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/benchmarks/internal/synth"
	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// A Batch is pending pods, and what may be launched for them.
type Batch struct {
	Catalog *instancetype.Catalog
	Pools   []constraints.Pool
	// Request has the DaemonSets, and the pods as an informer hands them over.
	Request binpack.Request
}

// NewBatch returns a batch on the whole built-in catalog. The size in its name counts the pods, and the kinds are:
//
//	web          services of round sizes, a few of them large, with spread rules and anti-affinity
//	small-nodes  the same pods, on nodes of up to 32 cores
//	spot         the same again, with spot allowed
//	pools        services on amd64 and arm64, and tainted pools for databases and for GPUs
//	batch        jobs of 1 to 16 cores
//	gpu          jobs of which most need 1 to 8 GPUs
//	diverse      the five kinds of pod of Karpenter's own scheduling benchmark
//	distinct     pods that each have their own size, on nodes of up to 32 cores
//	inflate      equal pods of one core
func NewBatch(name string, seed uint64) (*Batch, error) {
	kind, pods, err := lookUp(batchKinds, name)
	if err != nil {
		return nil, err
	}
	return kind(synth.New(seed), pods), nil
}

var batchKinds = map[string]func(g *synth.Generator, pods int) *Batch{
	"web":         func(g *synth.Generator, pods int) *Batch { return inOnePool(g, g.Web(pods)) },
	"small-nodes": func(g *synth.Generator, pods int) *Batch { return inOnePool(g, g.Web(pods), smallNodes()) },
	"spot":        spotBatch,
	"pools":       poolsBatch,
	"batch":       func(g *synth.Generator, pods int) *Batch { return inOnePool(g, g.Jobs(pods)) },
	"gpu":         gpuBatch,
	"diverse":     func(g *synth.Generator, pods int) *Batch { return inOnePool(g, g.Diverse(pods)) },
	"distinct":    func(g *synth.Generator, pods int) *Batch { return inOnePool(g, g.Distinct(pods), smallNodes()) },
	"inflate":     func(g *synth.Generator, pods int) *Batch { return inOnePool(g, g.Inflate(pods)) },
}

func smallNodes() constraints.Requirement {
	return constraints.Requirement{Key: synth.LabelCPU, Operator: corev1.NodeSelectorOpLt, Values: []string{"33"}}
}

func inOnePool(g *synth.Generator, apps []synth.App, changes ...constraints.Requirement) *Batch {
	return &Batch{Catalog: instancetype.Builtin(), Pools: []constraints.Pool{synth.Pool("default", changes...)}, Request: g.Request(apps)}
}

func spotBatch(g *synth.Generator, pods int) *Batch {
	batch := inOnePool(g, g.Web(pods), smallNodes(), spotAllowed())
	offerSpot(g, batch.Catalog)
	return batch
}

func gpuBatch(g *synth.Generator, pods int) *Batch {
	return inOnePool(g, g.GPUJobs(pods), synth.In(synth.LabelCategory, "c", "m", "r", "g", "p"))
}

func poolsBatch(g *synth.Generator, pods int) *Batch {
	const tier, data = "tier", "data"
	dataPods, gpuPods := pods/40, pods/40

	services := g.Web(pods - dataPods - gpuPods)
	for i := range services {
		if g.Chance(0.5) { // its image is for one architecture
			services[i].Rules = append(services[i].Rules, synth.Select(corev1.LabelArchStable, "amd64"))
		}
	}
	databases := g.Deal(dataPods, dataPods/6, func() synth.App {
		cores := synth.Pick[int64](g, 2, 3, 4, 6)
		a := g.Sized(cores*1000, cores*1024*synth.Pick[int64](g, 4, 6, 8))
		a.Stateful = true
		a.Rules = []synth.Rule{synth.OverZones, synth.OnePerNode, synth.Select(tier, data), synth.Tolerate(data)}
		return a
	})
	models := g.Deal(gpuPods, gpuPods/10, func() synth.App {
		a := g.GPUJob()
		a.Rules = []synth.Rule{synth.Tolerate(synth.GPU)}
		return a
	})

	general := synth.Pool("general", synth.In(corev1.LabelArchStable, "amd64", "arm64"), smallNodes())
	storage := synth.Pool(data, synth.In(synth.LabelCategory, "r", "i"))
	storage.Labels = map[string]string{tier: data}
	storage.Taints = []corev1.Taint{{Key: data, Effect: corev1.TaintEffectNoSchedule}}
	gpu := synth.Pool("gpu", synth.In(synth.LabelCategory, "g"), synth.In(synth.LabelGPUMaker, "nvidia"))
	gpu.Taints = []corev1.Taint{{Key: synth.GPU, Effect: corev1.TaintEffectNoSchedule}}

	plugin := synth.DaemonSet("gpu-plugin", 100, 128)
	plugin.Spec.Template.Spec.NodeSelector = map[string]string{synth.LabelGPUMaker: "nvidia"}
	req := g.Request(slices.Concat(services, databases, models))
	req.DaemonSets = append(req.DaemonSets, plugin)
	return &Batch{Catalog: instancetype.Builtin(), Pools: []constraints.Pool{general, storage, gpu}, Request: req}
}
