package binpack_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/testing/scenario"
	"github.com/nodepack/nodepack/internal/verify"
)

var (
	firstSeed     = flag.Uint64("seed", 1, "the first seed of the property tests")
	seedCount     = flag.Int("seeds", 0, "how many seeds each property test tries, instead of its usual number")
	allSeeds      = flag.Bool("all-seeds", false, "try the whole usual number of seeds, and not a quarter")
	shownFailures = flag.Int("show", 2, "how many failing seeds each property test shrinks and prints")
	thoroughFor   = flag.Duration("thorough", 100*time.Millisecond, "when the property tests interrupt a thorough search")
)

// searchSteps bounds one exhaustive search. A seed that needs more is replaced by the next.
const searchSteps = 200_000

func TestPropertyEveryPlanVerifies(t *testing.T) {
	t.Parallel()
	efforts := []binpack.Effort{binpack.EffortFast, binpack.EffortDefault, binpack.EffortThorough}
	policies := []binpack.Preferences{binpack.PreferencesBalanced, binpack.PreferencesStrict, binpack.PreferencesIgnore}
	objectives := []binpack.Objective{binpack.ObjectiveCost, binpack.ObjectiveNodes}
	// Any 18 seeds in a row give every mix.
	check := func(seed uint64, s *scenario.Scenario) error {
		effort, policy, objective := efforts[seed%3], policies[seed/3%3], objectives[seed%2]
		// A thorough search can take ten seconds. One that is cut short must give a valid plan too.
		limit := time.Hour
		if effort == binpack.EffortThorough {
			limit = *thoroughFor
		}
		err := context.DeadlineExceeded
		for ; errors.Is(err, context.DeadlineExceeded); limit *= 4 {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			_, err = packAndVerify(ctx, s, binpack.WithEffort(effort), binpack.WithPreferences(policy), binpack.WithObjective(objective))
			cancel()
		}
		if err != nil {
			return fmt.Errorf("%w\nat effort %s, preferences %s, objective %s", err, effort, policy, objective)
		}
		return nil
	}
	t.Run("small", func(t *testing.T) {
		forSeeds(t, 900, func(seed uint64) *scenario.Scenario { return scenario.Generate(seed, 10) }, check)
	})
	t.Run("large", func(t *testing.T) {
		forSeeds(t, 108, func(seed uint64) *scenario.Scenario { return scenario.Generate(seed, 60) }, check)
	})
}

func TestPropertyNoPlanPlacesMore(t *testing.T) {
	t.Parallel()
	generate := func(seed uint64) *scenario.Scenario { return scenario.Generate(seed, 6, scenario.Breadth) }
	forSeeds(t, 1000, generate, func(_ uint64, s *scenario.Scenario) error {
		_, err := packAndSearch(t.Context(), s)
		return err
	})
}

func TestPropertyCostEqualsExhaustiveSearch(t *testing.T) {
	t.Parallel()
	generate := func(seed uint64) *scenario.Scenario {
		return scenario.Generate(seed, 8, scenario.Breadth, scenario.Weights, scenario.Preferences)
	}
	forSeeds(t, 1000, generate, func(_ uint64, s *scenario.Scenario) error { return checkCheapest(t, s) })
}

func checkCheapest(t *testing.T, s *scenario.Scenario) error {
	packed, err := packAndSearch(t.Context(), s)
	if err != nil || slices.ContainsFunc(packed.plan.Relaxed, func(r model.Relaxation) bool { return r.Spread }) {
		return err
	}
	cheapest, err := packed.vouch(packed.cluster.Cheapest(packed.plan, searchSteps))
	switch {
	case err != nil:
		return err
	case cheapest == nil:
		return fmt.Errorf("the search missed a valid plan:\n%s", sketch(packed.plan))
	case packed.plan.LowerBound > cheapest.Cost+1e-6:
		return packed.beaten("the bound is above the cheapest plan", cheapest)
	case packed.plan.Cost > cheapest.Cost+1e-6:
		return packed.beaten("a cheaper plan exists", cheapest)
	default:
		return nil
	}
}

// errMissed is wrapped where a heuristic has found less than it might, and all is valid. That may happen on one seed in 50.
var errMissed = errors.New("a miss")

// seedsOf returns how many of a property's seeds the flags ask for.
func seedsOf(all int) int {
	return cmp.Or(*seedCount, lo.Ternary(*allSeeds, all, all/8))
}

// forSeeds checks the given number of scenarios, and prints the first that fail at their smallest.
// Two failures are of one kind if their messages agree up to the first colon. The rare seeds are always checked too.
func forSeeds(t *testing.T, count int, generate func(seed uint64) *scenario.Scenario, check func(seed uint64, s *scenario.Scenario) error, rare ...uint64) {
	t.Helper()
	for _, seed := range rare {
		assert.NoError(t, check(seed, generate(seed)), "seed %d", seed)
	}
	count = seedsOf(count)
	guarded := func(seed uint64, s *scenario.Scenario) (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
		}()
		return check(seed, s)
	}
	kind := func(err error) string { return strings.SplitN(err.Error(), ":", 2)[0] }
	var missed []uint64
	failed, undecided, printed := map[string][]uint64{}, 0, 0
	for seed := *firstSeed; seed < *firstSeed+uint64(count+undecided); seed++ {
		err := guarded(seed, generate(seed))
		if errors.Is(err, verify.ErrTooHard) {
			undecided++
			require.LessOrEqual(t, undecided, 1+count/20, "too many seeds are beyond the exhaustive search")
			continue
		}
		if errors.Is(err, errMissed) {
			missed = append(missed, seed)
			t.Logf("seed %d: %.300v", seed, err)
			continue
		}
		if err == nil {
			continue
		}
		failed[kind(err)] = append(failed[kind(err)], seed)
		if printed++; printed <= *shownFailures {
			smallest := generate(seed).Shrink(func(s *scenario.Scenario) bool {
				again := guarded(seed, s)
				return again != nil && kind(again) == kind(err)
			})
			t.Errorf("go test ./binpack -run %s -seed %d -seeds 1\n%s%v", t.Name(), seed, smallest, guarded(seed, smallest))
		}
	}
	for kind, seeds := range failed {
		t.Errorf("%s: %d of %d seeds, such as %v", kind, len(seeds), count, seeds[:min(len(seeds), 20)])
	}
	assert.LessOrEqual(t, len(missed), (count+49)/50, "too many misses, on the seeds %v", missed)
	t.Logf("checked %d seeds with %d misses, and passed over %d that the exhaustive search could not decide", count, len(missed), undecided)
}

func packAndVerify(ctx context.Context, s *scenario.Scenario, options ...binpack.Option) (*binpack.Plan, error) {
	packer, err := binpack.New(s.Catalog, s.Options(options...)...)
	if err != nil {
		return nil, fmt.Errorf("from New: %w", err)
	}
	plan, err := packer.Pack(ctx, s.Request)
	if err != nil {
		return nil, fmt.Errorf("from Pack: %w", err)
	}
	err = binpack.Verify(s.Catalog, s.Request, plan, s.Options()...)
	for _, packing := range plan.Packings {
		if slices.ContainsFunc(packing.Nodes, func(n binpack.Node) bool { return len(n.Pods) == 0 }) {
			err = errors.Join(err, errors.New("a new node has no pod: it would be bought for nothing"))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, sketch(binpack.VerifyPlan(plan)))
	}
	return plan, nil
}

// A searchable is a valid plan with its input, ready for exhaustive search.
type searchable struct {
	cluster *verify.Cluster
	plan    model.Plan
}

// packAndSearch returns a valid plan that no other beats on the pods placed.
func packAndSearch(ctx context.Context, s *scenario.Scenario) (*searchable, error) {
	plan, err := packAndVerify(ctx, s)
	if err != nil {
		return nil, err
	}
	cluster, err := verify.Read(binpack.VerifyInput(s.Catalog, s.Request, s.Options()))
	if err != nil {
		return nil, err
	}
	packed := &searchable{cluster: cluster, plan: binpack.VerifyPlan(plan)}
	better, err := packed.vouch(cluster.PlaceMore(packed.plan, searchSteps))
	if better != nil {
		err = packed.beaten("a plan that places more exists", better)
	}
	return packed, err
}

// vouch passes on a search's result once the verifier has accepted it.
func (s *searchable) vouch(found *model.Plan, err error) (*model.Plan, error) {
	if found == nil {
		return nil, err
	}
	if faults := s.cluster.Check(*found); len(faults) > 0 {
		return nil, fmt.Errorf("the search found a plan that is not valid: %v\n%s", faults, sketch(*found))
	}
	return found, nil
}

func (s *searchable) beaten(how string, by *model.Plan) error {
	for _, packing := range by.Packings {
		for key := range packing.Labels {
			if strings.Contains(key, "beta.") || strings.Contains(key, ".csi.") {
				delete(packing.Labels, key) // the search gives every node all the old names, which would only clutter the message
			}
		}
	}
	return fmt.Errorf("%s:\npacked: %s\nfound: %s", how, sketch(s.plan), sketch(*by))
}

func sketch(plan model.Plan) string {
	var out strings.Builder
	fmt.Fprintf(&out, "cost %.6g, bound %.6g, order %v, relaxed %v", plan.Cost, plan.LowerBound, plan.Order, plan.Relaxed)
	for _, p := range plan.Packings {
		fmt.Fprintf(&out, "\n  new %s %v %v, options %v: %v", p.Pool, p.Offering, p.Labels, p.Options, p.Nodes)
	}
	for _, a := range plan.Existing {
		fmt.Fprintf(&out, "\n  on %s: %v", a.Node, a.Pods)
	}
	for _, u := range plan.Left {
		fmt.Fprintf(&out, "\n  out %s: %s", u.Pod, u.Reason)
	}
	return strings.ReplaceAll(out.String(), "default/", "")
}

// The exhaustive search learns in the verifier's way, so equal costs show that both have learned the same.
func TestPropertyWhatIsLearnedHolds(t *testing.T) {
	t.Parallel()
	generate := func(seed uint64) *scenario.Scenario {
		return withControllers(scenario.Generate(seed, 6, scenario.Breadth, scenario.Weights, scenario.Preferences).WithHabits(seed))
	}
	forSeeds(t, 400, generate, func(seed uint64, s *scenario.Scenario) error {
		err := checkCheapest(t, s)
		if err != nil && len(s.Habits.Preempted) > 0 && strings.HasPrefix(err.Error(), "a cheaper plan exists") {
			return fmt.Errorf("%w: %w", errMissed, err) // a nominated pod is placed first, and the rest around it
		}
		if err != nil || len(s.Nodes) == 0 {
			return err
		}
		options := s.Options(binpack.WithEffort(binpack.EffortFast), eachGuarantee[2+seed%5])
		packer, err := binpack.New(s.Catalog, options...)
		if err != nil {
			return nil //nolint:nilerr // no pool has the label of a share
		}
		plan, err := packer.Pack(t.Context(), s.Request)
		if err != nil {
			return err
		}
		return binpack.Verify(s.Catalog, s.Request, plan, options...)
	})
}
