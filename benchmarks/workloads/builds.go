package workloads

import (
	"github.com/samber/lo"

	"github.com/nodepack/nodepack/benchmarks/internal/synth"
	"github.com/nodepack/nodepack/binpack/simulate"
)

// addBuilds adds pipelines that each have a size and a usual length. A commit starts several jobs of one at once.
func (s *script) addBuilds(jobsPerDay int) {
	const pipelines = 12
	bursts := []int{1, 1, 2, 4, 4, 8}
	burstsPerDay := float64(jobsPerDay*len(bursts)) / float64(lo.Sum(bursts))
	for range pipelines {
		cores := synth.Pick[int64](s.Generator, 1, 2, 2, 4, 4, 4, 8, 8)
		a := s.Sized(cores*1000, cores*1024*synth.Pick[int64](s.Generator, 1, 2, 4))
		template := a.Template()
		template.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
		s.Workloads = append(s.Workloads, simulate.Workload{Name: a.Name, Job: true, Template: template})

		usual := synth.Pick[simulate.Seconds](s.Generator, 2, 4, 8, 15, 25, 40) * minute
		for _, at := range s.arrivals(burstsPerDay/pipelines, s.office) {
			for range synth.Pick(s.Generator, bursts...) {
				s.Events = append(s.Events, simulate.Event{At: at, Workload: a.Name, Run: whole(s.Around(float64(usual), 0.35))})
			}
		}
	}
}
