package workloads

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodepack/nodepack/benchmarks/internal/synth"
	"github.com/nodepack/nodepack/binpack/simulate"
)

// NewDay returns a day for [simulate.New], on twelve families of the built-in catalog. The size in its name is
// about the mean number of services' pods over 24 hours, and the kinds are:
//
//	web     services of which half follow the sun, with rollouts, budgets and spread rules
//	builds  jobs of minutes that must not be disturbed, in bursts; here the size counts the jobs in 24 hours
//	mixed   such services, and five such jobs for each of their pods
//	tail    web, with half of the pods in services of 1 to 3 replicas and no budget; a new image outdates every node once
//	spot    those services with spot allowed; each family runs short in each zone about once in 24 hours, and once a whole zone does
//
// The report covers the given length, from ten minutes to a week, with the busiest hour in its middle. So a short day is a busy one.
// Before that, the cluster settles for a quarter as long, and two hours at most.
func NewDay(name string, length time.Duration, seed uint64) (simulate.Config, error) {
	kind, size, err := lookUp(dayKinds, name)
	if err != nil {
		return simulate.Config{}, err
	}
	if length < 10*time.Minute || length > 7*24*time.Hour {
		return simulate.Config{}, fmt.Errorf("a day of %v is not from ten minutes to a week long", length)
	}
	settling := min(length/4, 2*time.Hour)
	s := &script{Generator: synth.New(seed), catalog: dayCatalog(), Day: simulate.Day{
		From: simulate.Seconds(settling.Seconds()), Until: simulate.Seconds((settling + length).Seconds()),
		Requirements: synth.Pool("default").Requirements, DaemonSets: synth.DaemonSets(),
	}}
	kind(s, size)
	slices.SortStableFunc(s.Events, func(a, b simulate.Event) int { return cmp.Compare(a.At, b.At) })
	return simulate.Config{Catalog: s.catalog, Day: s.Day, Seed: seed}, nil
}

var dayKinds = map[string]func(s *script, size int){
	"web":    (*script).addWeb,
	"builds": (*script).addBuilds,
	"mixed": func(s *script, pods int) {
		s.addWeb(pods)
		s.addBuilds(5 * pods)
	},
	"tail": func(s *script, pods int) {
		s.addLongTail(pods)
		s.Events = append(s.Events, simulate.Event{At: s.someTime(), Drift: true})
	},
	"spot": func(s *script, pods int) {
		s.addLongTail(pods)
		s.addSpot()
	},
}
