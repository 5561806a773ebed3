package binpack_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

func packScenario(t *testing.T, s *scenario.Scenario) *binpack.Plan {
	t.Helper()
	plan, err := fastPacker(t, s.Catalog, s.Options()...).Pack(t.Context(), s.Request)
	require.NoError(t, err)
	return plan
}

func TestInputsAreNeverChanged(t *testing.T) {
	for seed := range uint64(60) {
		s := scenario.Generate(seed, 20)
		plan := packScenario(t, s)
		for _, left := range plan.Unschedulable[:min(1, len(plan.Unschedulable))] {
			_, err := fastPacker(t, s.Catalog, s.Options()...).Explain(t.Context(), s.Request, plan, left.Pod)
			require.NoError(t, err)
		}
		require.Equal(t, scenario.Generate(seed, 20), s, "seed %d", seed)
	}
}

func TestChangingAPlanDoesNotChangeThePacker(t *testing.T) {
	packer := fastPacker(t, threeSizes(), binpack.WithPools(constraints.Pool{Name: "racks", Requirements: oneOf("rack", "r1")}))
	req := binpack.Request{Pods: podsOf("web", 3, "1")}
	first, err := packer.Pack(t.Context(), req)
	require.NoError(t, err)
	want := jsonOf(t, first)

	first.Packings[0].Labels["rack"] = "changed"
	clear(first.Packings[0].Options)
	clear(first.Packings[0].Resources.Capacity)
	second, err := packer.Pack(t.Context(), req)
	require.NoError(t, err)
	assert.Equal(t, want, jsonOf(t, second))
}

func shuffle[T any](random *rand.Rand, list []T) {
	random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
}

func TestShuffledInputGivesTheSameBytes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(100) {
		s, random := scenario.Generate(seed, 20), rand.New(rand.NewPCG(seed, 0))
		want := jsonOf(t, packScenario(t, s))
		shuffle(random, s.Pods)
		shuffle(random, s.Nodes)
		shuffle(random, s.Launching)
		shuffle(random, s.DaemonSets)
		shuffle(random, s.Unavailable)
		shuffle(random, s.Namespaces)
		shuffle(random, s.Claims)
		shuffle(random, s.Volumes)
		shuffle(random, s.StorageClasses)
		shuffle(random, s.CSINodes)
		shuffle(random, s.Pools)
		shuffle(random, s.Limits)
		shuffle(random, s.Catalog.InstanceTypes)
		for _, machine := range s.Catalog.InstanceTypes {
			shuffle(random, machine.Offerings)
		}
		assert.Equal(t, want, jsonOf(t, packScenario(t, s)), "seed %d", seed)
	}
}

func TestConcurrentCallsShareOnePacker(t *testing.T) {
	for seed := range uint64(10) {
		s := scenario.Generate(seed, 20)
		requests, want := []binpack.Request{s.Request, s.Request}, []string{}
		requests[1].Unavailable = []binpack.OfferingKey{{InstanceType: s.Catalog.InstanceTypes[0].Name}}
		for _, req := range requests {
			plan, err := fastPacker(t, s.Catalog, s.Options()...).Pack(t.Context(), req)
			require.NoError(t, err)
			want = append(want, jsonOf(t, plan))
		}

		// This Packer is unused so far, so whatever it works out lazily is worked out in the race.
		shared := fastPacker(t, s.Catalog, s.Options(binpack.WithLogHandler(newRecorder(slog.LevelDebug)))...)
		plans, errs := make([]*binpack.Plan, 8), make([]error, 8)
		var calls sync.WaitGroup
		for i := range plans {
			calls.Go(func() { plans[i], errs[i] = shared.Pack(t.Context(), requests[i%2]) })
		}
		calls.Wait()
		require.NoError(t, errors.Join(errs...))
		for i, plan := range plans {
			require.Equal(t, want[i%2], jsonOf(t, plan), "seed %d", seed)
		}
	}
}

func TestSamePlanOnAnyNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	packer := fastPacker(t, threeSizes(), binpack.WithEffort(binpack.EffortDefault))
	req := binpack.Request{Pods: slices.Concat(unevenPods(60, 15), podsOf("web", 30, "700m", spreadOver(corev1.LabelTopologyZone, corev1.DoNotSchedule)))}
	fast := validPlan(t, threeSizes(), req)
	var plans []string
	for _, cores := range []int{1, 2, 8} {
		runtime.GOMAXPROCS(cores)
		plan, err := packer.Pack(t.Context(), req)
		require.NoError(t, err)
		require.Greater(t, plan.NodeCount(), 200)
		require.Less(t, plan.Cost, fast.Cost, "the parallel search should have had a part in this plan")
		plans = append(plans, jsonOf(t, plan))
	}
	assert.Len(t, slices.Compact(plans), 1)
}

func TestMoreEffortIsNeverWorse(t *testing.T) {
	t.Parallel()
	improved := false
	for _, pods := range [][]*corev1.Pod{
		unevenPods(12, 3),
		unevenPods(25, 8),
		slices.Concat(unevenPods(10, 4), podsOf("web", 6, "700m", apartBy(corev1.LabelHostname))),
	} {
		var last *binpack.Plan
		for _, effort := range []binpack.Effort{binpack.EffortFast, binpack.EffortDefault, binpack.EffortThorough} {
			plan := validPlan(t, threeSizes(), binpack.Request{Pods: pods}, binpack.WithEffort(effort))
			require.Empty(t, plan.Unschedulable)
			if last != nil {
				assert.LessOrEqual(t, plan.Cost, last.Cost, "%d pods at %s", len(pods), effort)
				assert.LessOrEqual(t, last.LowerBound, plan.Cost)
				improved = improved || plan.Cost < last.Cost
			}
			last = plan
		}
	}
	assert.True(t, improved, "these requests should be hard enough for effort to matter")
}

func TestCancelDuringTheSearchGivesTheBestPlanSoFar(t *testing.T) {
	packer, req := fastPacker(t, threeSizes(), binpack.WithEffort(binpack.EffortThorough)), binpack.Request{Pods: unevenPods(400, 1)}
	// The first plan takes a tiny share of the whole search, so one of these delays falls between the two.
	for delay := time.Millisecond; ; delay *= 2 {
		ctx, cancel := context.WithCancel(t.Context())
		timer := time.AfterFunc(delay, cancel)
		plan, err := packer.Pack(ctx, req)
		timer.Stop()
		cancel()
		if errors.Is(err, context.Canceled) {
			continue
		}
		require.NoError(t, err)
		assert.True(t, plan.Interrupted)
		assert.Equal(t, 400, plan.PodCount())
		assert.NoError(t, binpack.Verify(threeSizes(), req, plan))
		return
	}
}

func TestContextThatEndsBeforeAnyPlanGivesItsError(t *testing.T) {
	req := binpack.Request{Pods: podsOf("web", 3, "1")}
	t.Run("before the call", func(t *testing.T) {
		ctx, cancel := context.WithDeadline(t.Context(), time.Unix(0, 0))
		defer cancel()
		plan, err := fastPacker(t, threeSizes()).Pack(ctx, req)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Nil(t, plan)
	})
	t.Run("once the pods are read", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		log := newRecorder(slog.LevelInfo)
		packer := fastPacker(t, threeSizes(), binpack.WithLogHandler(log))
		log.onRecord = cancel
		plan, err := packer.Pack(ctx, req)
		assert.ErrorIs(t, err, context.Canceled)
		assert.Nil(t, plan)
	})
}
