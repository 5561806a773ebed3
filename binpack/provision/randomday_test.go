package provision_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/verify"
)

var (
	dayCount = flag.Int("days", 2, "how many random days to play")
	firstDay = flag.Uint64("first-day", 1, "the seed of the first random day")
)

// A random day is stormy, and then calm for long enough to recover.
const stormLength, calmLength = 2 * time.Hour, 3 * time.Hour

// TestRandomDays plays workloads that grow and shrink, on a cloud and a cluster that fail in every way the loop knows of.
// The simulator itself checks each binding and each eviction, and that no node is terminated under its pods.
func TestRandomDays(t *testing.T) {
	for seed := *firstDay; seed < *firstDay+uint64(*dayCount); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := newRandomDay(seed).play(t)
			w.assertAtRest()
			w.assertNoSilence()
		})
	}
}

func TestASeedGivesOneDay(t *testing.T) {
	first, second := newRandomDay(*firstDay).play(t), newRandomDay(*firstDay).play(t)
	assert.Equal(t, first.calls, second.calls)
	assert.Equal(t, first.launches, second.launches)
}

// A randomDay is a day, and how the loop is run in it.
type randomDay struct {
	simulate.Day
	seed uint64
	// maxCPU is the limit, and maxLeaving the pool's budget of nodes.
	maxCPU, maxLeaving int
	removeFirst        bool
	restarts           []simulate.Seconds
}

func newRandomDay(seed uint64) *randomDay {
	dice := rand.New(rand.NewPCG(seed, 0))
	d := &randomDay{seed: seed, maxCPU: 48 + 16*dice.IntN(6), maxLeaving: 1 + dice.IntN(3), removeFirst: seed%4 == 3}
	d.Boot, d.BootSpread, d.CacheLag = 20, 100, 0.4*simulate.Seconds(dice.IntN(3))
	for i, traits := range [][]trait{{spreadOverZones}, {spreadOverZones}, {onePerNode}, {doNotDisrupt}, nil, {asStatefulSet}} {
		if maxUnavailable := dice.IntN(3); maxUnavailable > 0 {
			traits = append(traits, withBudget(maxUnavailable))
		}
		d.Workloads = append(d.Workloads, newWorkload(fmt.Sprint("app", i), fmt.Sprint(500*(1+dice.IntN(5)), "m"), traits...))
	}

	calm := seconds(stormLength)
	replicas := map[string]int{}
	d.Events = []simulate.Event{{Trouble: randomTrouble(dice)}}
	for at := simulate.Seconds(0); at < calm; at += simulate.Seconds(90 * dice.ExpFloat64()) {
		event := simulate.Event{At: at}
		switch roll := dice.IntN(40); {
		case roll < 18:
			event.Workload, event.Replicas = d.Workloads[dice.IntN(len(d.Workloads))].Name, new(dice.IntN(9))
			replicas[event.Workload] = *event.Replicas
		case roll < 20:
			event.Workload, event.Roll = d.Workloads[dice.IntN(len(d.Workloads))].Name, true
		case roll < 28:
			kinds := []simulate.FailureKind{simulate.FailureSilent, simulate.FailureLost, simulate.FailureNotice, simulate.FailureUnhealthy}
			event.Failure = &simulate.Failure{Kind: kinds[dice.IntN(len(kinds))]}
		case roll < 29:
			event.Drift = true
		case roll < 33:
			event.Shortage = &simulate.Shortage{
				Family: []string{"", "small", "large"}[dice.IntN(3)], Zone: []string{"a", "b"}[dice.IntN(2)],
				CapacityType: instancetype.OnDemand, Until: at + seconds(8*time.Minute),
			}
		case roll < 37:
			event.Trouble = randomTrouble(dice)
		default:
			d.restarts = append(d.restarts, at)
			continue
		}
		d.Events = append(d.Events, event)
	}
	lostAt := seconds(time.Duration(15+dice.IntN(70)) * time.Minute)
	d.Events = append(d.Events, simulate.Event{At: lostAt, Failure: &simulate.Failure{
		Kind: []simulate.FailureKind{simulate.FailureLost, simulate.FailureSilent}[dice.IntN(2)],
		Zone: []string{"a", "b"}[dice.IntN(2)], Until: lostAt + seconds(30*time.Minute),
	}})
	slices.SortStableFunc(d.Events, func(a, b simulate.Event) int { return cmp.Compare(a.At, b.At) })
	// What is left must fit under the limit however badly it is packed.
	for _, workload := range d.Workloads {
		d.Events = append(d.Events, simulate.Event{At: calm, Workload: workload.Name, Replicas: new(min(replicas[workload.Name], 2))})
	}
	return d
}

func randomTrouble(dice *rand.Rand) *simulate.Trouble {
	return &simulate.Trouble{
		Delay: []simulate.Seconds{0, 1, 2, 20}[dice.IntN(4)], Errors: []float64{0.02, 0.02, 0.2}[dice.IntN(3)], Duds: 0.07, Until: seconds(stormLength),
	}
}

// play runs the storm, and returns the world at its end.
func (d *randomDay) play(t *testing.T) *world {
	w := newWorld(t, func(w *world) {
		w.config.Day, w.config.Seed, w.config.Boot = d.Day, d.seed, nil
		w.mode = lo.Ternary(d.seed%2 == 1, simulate.Steered, simulate.Unsteered)
	})
	began := w.Now()
	pool := constraints.Pool{Name: "default"}
	pool.Disruption.Budgets = []constraints.NodeBudget{{Nodes: fmt.Sprint(d.maxLeaving)}}
	limit := constraints.Limit{Name: "quota", Resources: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(fmt.Sprint(d.maxCPU))}}
	options := []binpack.Option{binpack.WithPools(pool), binpack.WithLimits(limit), binpack.WithEffort(binpack.EffortFast)}
	w.packWith(options...)
	w.configure(func(loop *provision.Loop) { loop.RemoveFirst, loop.OnStep = d.removeFirst, d.stepChecker(w, options) })
	w.afterCall = func() {
		cpus := lo.SumBy(w.bill(), func(name string) int { return map[string]int{"small": 4, "large": 16}[name] })
		assert.LessOrEqual(t, cpus, d.maxCPU, "the limit is broken at %s", w.Now().Format(time.TimeOnly))
	}
	// A shortage gives a packing all of its nodes or none, so some launches are also cut short.
	dice := rand.New(rand.NewPCG(d.seed, 5))
	w.onLaunch = func(_ int, packing binpack.Packing) (int, error) {
		if w.Now().Sub(began) < stormLength && dice.IntN(14) == 0 {
			return dice.IntN(len(packing.Nodes)), provision.ErrNoCapacity
		}
		return len(packing.Nodes), nil
	}

	for _, end := range append(d.restarts, seconds(stormLength)) {
		w.start()
		w.pass(began.Add(end.Duration()).Sub(w.Now()))
	}
	return w
}

// stepChecker holds a new loop's steps to the rules for moving pods.
// Those that nothing forces must also keep to the pool's budget, and each of their waves to the pods' budgets.
func (d *randomDay) stepChecker(w *world, options []binpack.Option) func(context.Context, provision.StepReport) {
	// A step is reported once its nodes are launched, which may be some looks after it was planned.
	type sight struct {
		state   binpack.Request
		budgets []*policyv1.PodDisruptionBudget
	}
	var latest binpack.Request
	var planned []sight
	w.onState = func(state *binpack.Request) { latest = *state }
	byNode, leaving := map[string]int{}, sets.New[string]()
	w.log.onRecord = func(r record) {
		switch r.attrs["event"].String() {
		case "removing", "replacing", "parting":
			planned, byNode[""] = append(planned, sight{latest, w.budgets}), len(planned)
		case "nodeLeaving":
			byNode[r.attrs["node"].String()] = len(planned) - 1
		}
	}
	return func(_ context.Context, report provision.StepReport) {
		step := report.Step
		if report.Ended {
			leaving.Delete(step.Remove...)
			return
		}
		then := planned[byNode[lo.FirstOrEmpty(step.Remove)]]
		seen, budgets := then.state, then.budgets
		if step.Reason != provision.StepDeadline && !d.removeFirst {
			assertHarmless(w, seen, budgets, step, options)
		}
		if step.Reason == binpack.StepMustGo || step.Reason == provision.StepDeadline {
			return
		}
		leaving = leaving.Insert(step.Remove...).Intersection(sets.New(cluster.Names(w.Snapshot().Nodes)...))
		assert.LessOrEqual(w.t, len(leaving), d.maxLeaving, "the pool's budget is broken at %s", w.Now().Format(time.TimeOnly))
		// A pod that is not ready draws on no budget, and the loop knows only what State has shown.
		pods := lo.KeyBy(seen.Pods, func(pod *corev1.Pod) string { return cluster.Key(pod) })
		for _, workload := range d.Workloads {
			// A StatefulSet scales in slowly, and meanwhile its budget lets the pods that are left over go as well.
			allowed := lo.FromPtr(workload.MaxUnavailable).IntVal
			for _, budget := range budgets {
				if workload.StatefulSet && budget.Name == workload.Name {
					allowed = max(allowed, budget.Status.DisruptionsAllowed)
				}
			}
			down := map[int]int{}
			for _, move := range step.Moves {
				if pod := pods[move.Pod]; workload.MaxUnavailable != nil && pod != nil && pod.Labels["app"] == workload.Name && cluster.PodReady(pod) {
					down[move.Wave]++
					assert.LessOrEqual(w.t, down[move.Wave], int(allowed), "wave %d breaks the budget of %s", move.Wave, workload.Name)
				}
			}
		}
	}
}

// assertHarmless leaves out faults of placement, since the loop plans with pods and nodes that State does not show yet.
func assertHarmless(w *world, seen binpack.Request, budgets []*policyv1.PodDisruptionBudget, step binpack.Step, options []binpack.Option) {
	rules := binpack.Disruption{Budgets: budgets}
	if err := binpack.VerifySteps(w.config.Catalog, seen, rules, []binpack.Step{step}, options...); err != nil {
		assert.NotRegexp(w.t, string(verify.RuleDowntime+":|"+verify.RuleLoss+":"), err.Error(), "%s step at %s", step.Reason, w.Now().Format(time.TimeOnly))
	}
}

// assertAtRest checks that the calm is enough to recover from the storm.
func (w *world) assertAtRest() {
	w.pass(calmLength)
	assert.Empty(w.t, w.pending())
	rules, err := w.Disruption(w.t.Context())
	require.NoError(w.t, err)
	assert.Empty(w.t, rules.MustGo)
	state := w.Snapshot()
	for _, instance := range state.Launching {
		isUsed := slices.ContainsFunc(state.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == instance.Name })
		if assert.True(w.t, isUsed, "%s has leaked", instance.Name) {
			assert.NotContains(w.t, w.node(instance.Name).Spec.Taints, hold, instance.Name)
		}
	}
	calls := len(w.calls)
	w.pass(30 * time.Minute)
	assert.Empty(w.t, w.calls[calls:], "the loop has not come to rest")
	w.assertQuiet()
}
