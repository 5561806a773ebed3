package synth

import (
	"math"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
)

// Each method here draws apps that have so many pods in all.

// Deal shares the pods among so many apps, of which a few get most.
func (g *Generator) Deal(pods, apps int, draw func() App) []App {
	return lo.Map(g.split(pods, min(pods, max(apps, 1))), func(replicas, _ int) App {
		a := draw()
		a.Replicas = replicas
		return a
	})
}

// Services have no rules. A larger cluster has both more and larger ones: 8 for 30 pods, and 122 for 3,000.
func (g *Generator) Services(pods int) []App {
	return g.Deal(pods, int(math.Round(math.Pow(float64(pods), 0.6))), g.Service)
}

// Web is services of which nearly half spread over zones, and some of the small ones over nodes.
func (g *Generator) Web(pods int) []App {
	const small = 20
	apps := g.Services(pods)
	for i := range apps {
		a := &apps[i]
		if g.Chance(0.45) {
			a.Rules = append(a.Rules, OverZones)
		}
		switch draw := g.Float64(); {
		case a.Replicas > small:
		case draw < 0.18:
			a.Rules = append(a.Rules, OnePerNode)
		case draw < 0.3:
			a.Rules = append(a.Rules, Spread(corev1.LabelHostname, 2))
		}
	}
	return apps
}

// Jobs have 80 pods each on average, and no rules.
func (g *Generator) Jobs(pods int) []App { return g.Deal(pods, pods/80, g.Job) }

// GPUJobs have 20 pods each on average. One in four needs no GPU.
func (g *Generator) GPUJobs(pods int) []App {
	return g.Deal(pods, pods/20, func() App { return Pick(g, g.GPUJob, g.GPUJob, g.GPUJob, g.Job)() })
}

// Distinct gives every pod its own size.
func (g *Generator) Distinct(pods int) []App { return g.Deal(pods, pods, g.Tuned) }

// Inflate is one app whose pods ask for a core each.
func (g *Generator) Inflate(pods int) []App {
	return g.Deal(pods, 1, func() App { return g.Sized(1000, 0) })
}

// Diverse has the five kinds of pod of Karpenter's own scheduling benchmark, in equal parts: plain, spread over zones,
// spread over nodes, together in a zone, and one to a node. A spread may count a group that its pod is not in.
func (g *Generator) Diverse(pods int) []App {
	group := func() string { return Pick(g, "a", "b", "c", "d", "e", "f", "g") }
	return lo.Times(pods, func(i int) App {
		a := g.Sized(Pick[int64](g, 100, 250, 500, 1000, 1500), Pick[int64](g, 100, 256, 512, 1024, 2048, 4096))
		own := group()
		a.Labels = map[string]string{"group": own}
		switch i % 5 {
		case 1:
			a.Rules = []Rule{Rule(OverZones).Among("group", group())}
		case 2:
			a.Rules = []Rule{Spread(corev1.LabelHostname, 1).Among("group", group())}
		case 3:
			a.Labels, a.Rules = map[string]string{"together": own}, []Rule{Rule(InOneZone).Among("together", own)}
		case 4:
			a.Labels, a.Rules = map[string]string{"apart": "true"}, []Rule{Rule(OnePerNode).Among("apart", "true")}
		}
		return a
	})
}
