package workloads

import (
	"math"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodepack/nodepack/benchmarks/internal/synth"
	"github.com/nodepack/nodepack/binpack/simulate"
)

func (s *script) addWeb(pods int) {
	for _, a := range s.Web(pods) {
		const rolloutsPerDay, fewest = 0.9, 2
		budget := synth.Pick(s.Generator, nil, new(intstr.FromInt32(1)), new(intstr.FromString("25%")))
		s.addService(a, budget, rolloutsPerDay)
		if s.Chance(0.5) {
			s.followTheSun(a, fewest)
		} else {
			s.scale(a, 0, max(a.Replicas, fewest))
		}
	}
}

// addLongTail adds what a cluster of many teams has: small services that nobody looks after, and starts of any length.
func (s *script) addLongTail(pods int) {
	s.addWeb(pods / 2)
	for left := pods - pods/2; left > 0; {
		const rolloutsPerDay = 0.3
		a, replicas := s.Service(), min(left, synth.Pick(s.Generator, 1, 1, 1, 2, 2, 3))
		s.addService(a, nil, rolloutsPerDay)
		s.scale(a, 0, replicas)
		left -= replicas
	}
	s.BootSpread = 45
	for i := range s.Workloads {
		s.Workloads[i].Start = synth.Pick[simulate.Seconds](s.Generator, 5, 10, 20, 45, 90)
	}
}

func (s *script) addService(a synth.App, maxUnavailable *intstr.IntOrString, rolloutsPerDay float64) {
	s.Workloads = append(s.Workloads, simulate.Workload{Name: a.Name, Template: a.Template(), MaxUnavailable: maxUnavailable})
	for _, at := range s.arrivals(rolloutsPerDay, s.office) {
		s.Events = append(s.Events, simulate.Event{At: at, Workload: a.Name, Roll: true})
	}
}

func (s *script) scale(a synth.App, at simulate.Seconds, replicas int) {
	s.Events = append(s.Events, simulate.Event{At: at, Workload: a.Name, Replicas: &replicas})
}

// followTheSun scales the app as a HorizontalPodAutoscaler would, under a noisy load whose peak is two to six times its trough.
func (s *script) followTheSun(a synth.App, fewest int) {
	const noise, tolerance = 0.06, 0.1
	swing, lag := s.Between(0.33, 0.7), simulate.Seconds(s.Between(-2, 2))*hour
	replicas := 0
	for t := simulate.Seconds(0); t < s.Until; t += 4*minute + whole(s.Between(0, 120)) {
		load := s.Around(float64(a.Replicas)*(1+swing*s.sun(t-lag)), noise)
		wanted := max(int(math.Round(load)), fewest)
		if wanted != replicas && math.Abs(load-float64(replicas)) > tolerance*float64(replicas) {
			replicas = wanted
			s.scale(a, t, replicas)
		}
	}
}
