package benchmarks

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/benchmarks/internal/synth"
	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
)

const (
	smallRequests = 1000
	smallPods     = 8
)

// A smallCase is a request of a few pods, and the cost of its cheapest plan.
type smallCase struct {
	catalog *instancetype.Catalog
	request binpack.Request
	optimum float64
}

// A smallPod is all that exhaustive search has to know of a pod.
type smallPod struct {
	synth.App
	arch  string
	alone bool
}

func smallCases() []smallCase {
	types := wideCatalog().InstanceTypes
	var cases []smallCase
	for seed := uint64(0); len(cases) < smallRequests; seed++ {
		g := synth.New(seed)
		c := smallCase{catalog: &instancetype.Catalog{}}
		for _, i := range g.Perm(len(types))[:2+g.IntN(60)] {
			c.catalog.InstanceTypes = append(c.catalog.InstanceTypes, types[i])
		}
		daemon := synth.App{MilliCPU: g.Int64N(300), MemoryMi: g.Int64N(500)}
		c.request.DaemonSets = []*appsv1.DaemonSet{synth.DaemonSet("agent", daemon.MilliCPU, daemon.MemoryMi)}

		var pods []smallPod
		for total := 1 + g.IntN(smallPods); len(pods) < total; {
			p := smallPod{arch: synth.Pick(g, "", "", "", "amd64", "arm64"), alone: g.IntN(5) == 0}
			p.App = synth.Pick(g, g.Service, g.Job, g.Tuned)()
			p.Replicas = min(1+g.IntN(3), total-len(pods))
			if p.arch != "" {
				p.Rules = append(p.Rules, synth.Select(corev1.LabelArchStable, p.arch))
			}
			if p.alone {
				p.Rules = append(p.Rules, synth.OnePerNode)
			}
			pods = append(pods, slices.Repeat([]smallPod{p}, p.Replicas)...)
			c.request.Pods = append(c.request.Pods, g.Pods(p.App)...)
		}
		if c.optimum = exhaustive(c.catalog, daemon, pods); !math.IsInf(c.optimum, 1) {
			cases = append(cases, c)
		}
	}
	return cases
}

// exhaustive returns the cost of the cheapest way to split pods into nodes, or +Inf if there is none.
func exhaustive(catalog *instancetype.Catalog, daemon synth.App, pods []smallPod) float64 {
	type room struct {
		milliCPU, memory, slots int64
		arch                    string
		price                   float64
	}
	var rooms []room
	for _, t := range catalog.InstanceTypes {
		rooms = append(rooms, room{
			t.Capacity.Cpu().MilliValue() - t.Overhead.Cpu().MilliValue() - daemon.MilliCPU,
			t.Capacity.Memory().Value() - t.Overhead.Memory().Value() - daemon.MemoryMi<<20,
			t.Capacity.Pods().Value() - 1, t.Labels[corev1.LabelArchStable], t.Offerings[0].Price, // all zones have one price
		})
	}
	holds := func(r room, set int) bool {
		for i, p := range pods {
			if set>>i&1 == 0 {
				continue
			}
			r.milliCPU, r.memory, r.slots = r.milliCPU-p.MilliCPU, r.memory-p.MemoryMi<<20, r.slots-1
			if p.arch != "" && p.arch != r.arch {
				return false
			}
			for j := range i {
				if p.alone && set>>j&1 == 1 && pods[j].Name == p.Name {
					return false
				}
			}
		}
		return r.milliCPU >= 0 && r.memory >= 0 && r.slots >= 0
	}

	best := make([]float64, 1<<len(pods))
	for set := 1; set < len(best); set++ {
		best[set] = math.Inf(1)
		for _, r := range rooms {
			if r.price < best[set] && holds(r, set) {
				best[set] = r.price
			}
		}
		for part := (set - 1) & set; part > 0; part = (part - 1) & set {
			best[set] = min(best[set], best[part]+best[set^part])
		}
	}
	return best[len(best)-1]
}

// missed returns the cases whose cost is not the optimum, and those whose bound is above it.
func missed(tb testing.TB, cases []smallCase) (cost, bound []string) {
	const tolerance = 1e-6
	for i, c := range cases {
		packer, err := binpack.New(c.catalog)
		require.NoError(tb, err)
		plan := placeAll(tb, packer, c.request)
		if math.Abs(plan.Cost-c.optimum) > tolerance {
			cost = append(cost, fmt.Sprintf("case %d: cost %v, optimum %v", i, plan.Cost, c.optimum))
		}
		if plan.LowerBound > c.optimum+tolerance {
			bound = append(bound, fmt.Sprintf("case %d: bound %v, optimum %v", i, plan.LowerBound, c.optimum))
		}
	}
	return cost, bound
}

func TestSmallInputsAreSolvedExactly(t *testing.T) {
	cost, bound := missed(t, smallCases())
	assert.Empty(t, cost)
	assert.Empty(t, bound)
}

func BenchmarkSmallInputs(b *testing.B) {
	cases := smallCases()
	var cost, bound []string
	for b.Loop() {
		cost, bound = missed(b, cases)
	}
	b.ReportMetric(100-100*float64(len(cost))/smallRequests, "optimal-%")
	b.ReportMetric(100*float64(len(bound))/smallRequests, "bound-too-high-%")
}
