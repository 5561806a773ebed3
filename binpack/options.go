package binpack

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
	"github.com/nodepack/nodepack/internal/search"
)

// An Objective is what to minimise once pods, weights and preferences are served.
type Objective string

const (
	// ObjectiveCost is the default: the lowest price, then the fewest nodes.
	ObjectiveCost Objective = "cost"
	// ObjectiveNodes is the fewest nodes, then the lowest price.
	ObjectiveNodes Objective = "nodes"
)

// An Effort is how much work goes into the search. It is counted in steps, so the plan
// does not depend on the machine. More effort never gives a worse plan.
type Effort string

const (
	// EffortFast returns the first good plan.
	EffortFast Effort = "fast"
	// EffortDefault suits an autoscaler's loop.
	EffortDefault Effort = "default"
	// EffortThorough suits a person who can wait ten seconds.
	EffortThorough Effort = "thorough"
)

// Preferences is the policy for pods' soft rules.
type Preferences string

const (
	// PreferencesBalanced is the default. It is [PreferencesStrict] except for soft spread and anti-affinity over hostnames:
	// there it is enough that no node holds more than a third, rounded up, of the pods that the rule selects.
	PreferencesBalanced Preferences = "balanced"
	// PreferencesStrict keeps each preference unless a pod would stay pending.
	PreferencesStrict Preferences = "strict"
	// PreferencesIgnore keeps none.
	PreferencesIgnore Preferences = "ignore"
)

const defaultMaxOptions = 20

// An Option configures a [Packer].
type Option func(*config)

type config struct {
	poolsAreDefault        bool
	pools                  []constraints.Pool
	limits                 []constraints.Limit
	handler                slog.Handler
	objective              Objective
	effort                 Effort
	preferences            Preferences
	minOptions, maxOptions int
	unsteered              bool
	guarantees             guarantees
	deviceMatcher          DeviceMatcher
}

// WithPools adds pools. Without any, the catalog's default pools serve,
// and without those there is one, "default", that allows the whole catalog.
func WithPools(pools ...constraints.Pool) Option {
	return func(c *config) { c.pools = append(c.pools, pools...) }
}

// WithLimits adds limits that reach across pools.
func WithLimits(limits ...constraints.Limit) Option {
	return func(c *config) { c.limits = append(c.limits, limits...) }
}

// WithLogHandler sends records to handler. Without it the Packer is silent.
func WithLogHandler(handler slog.Handler) Option {
	return func(c *config) { c.handler = handler }
}

// WithObjective sets what to minimise.
func WithObjective(objective Objective) Option {
	return func(c *config) { c.objective = objective }
}

// WithEffort sets how hard to search.
func WithEffort(effort Effort) Option {
	return func(c *config) { c.effort = effort }
}

// WithPreferences sets the policy for soft rules.
func WithPreferences(policy Preferences) Option {
	return func(c *config) { c.preferences = policy }
}

// WithMinOptions makes each packing list at least n instance types, which leaves a spot launch room to manoeuvre.
// Nodes are kept small enough for that, and a pod that fewer types can hold is left out.
func WithMinOptions(n int) Option {
	return func(c *config) { c.minOptions = n }
}

// WithMaxOptions cuts each packing's options to n, 20 by default.
// The list is longer only where [WithMinOptions] or a pool's minValues needs it.
func WithMaxOptions(n int) Option {
	return func(c *config) { c.maxOptions = n }
}

// WithUnsteered makes plans that kube-scheduler's default profile can fill by itself, for callers who launch the nodes
// and do not bind the pods. The packer forecasts the scheduler's choices for several orders of arrival, and buys
// larger or more nodes only if too many pods would stay pending. Consolidation then proposes only what the scheduler can follow.
//
// Such a plan is as valid and repeatable as any, and its lower bound is the same, so the gap shows the price of not steering.
// It is a forecast and no promise, and takes several times as long as a tight plan. The room it adds is the cheapest, whatever the objective.
func WithUnsteered() Option {
	return func(c *config) { c.unsteered = true }
}

var efforts = map[Effort]solver.Effort{EffortFast: solver.Fast, EffortDefault: solver.Default, EffortThorough: solver.Thorough}

var defaults = config{objective: ObjectiveCost, effort: EffortDefault, preferences: PreferencesBalanced, maxOptions: defaultMaxOptions}

// with returns a copy that has the options too.
func (c config) with(catalog *instancetype.Catalog, options []Option) (config, error) {
	c.pools, c.limits, c.guarantees.shares = slices.Clip(c.pools), slices.Clip(c.limits), slices.Clip(c.guarantees.shares)
	if c.poolsAreDefault {
		c.pools = nil
	}
	for _, option := range options {
		option(&c)
	}
	if c.poolsAreDefault = len(c.pools) == 0; c.poolsAreDefault && catalog != nil {
		c.pools = catalog.Pools()
	}
	if c.handler == nil {
		c.handler = slog.DiscardHandler
	}
	_, knownEffort := efforts[c.effort]
	switch {
	case c.objective != ObjectiveCost && c.objective != ObjectiveNodes:
		return c, fmt.Errorf("objective: %q is neither cost nor nodes", c.objective)
	case !knownEffort:
		return c, fmt.Errorf("effort: %q is none of fast, default and thorough", c.effort)
	case c.preferences != PreferencesBalanced && c.preferences != PreferencesStrict && c.preferences != PreferencesIgnore:
		return c, fmt.Errorf("preferences: %q is none of balanced, strict and ignore", c.preferences)
	case c.minOptions < 0:
		return c, fmt.Errorf("min options: %d is negative", c.minOptions)
	case c.maxOptions < 1:
		return c, fmt.Errorf("max options: %d is below 1", c.maxOptions)
	}
	return c, c.guarantees.validate()
}

func (c config) engineFor(catalog *compile.Catalog) search.Engine {
	e := search.Engine{Catalog: catalog, Effort: efforts[c.effort], Unsteered: c.unsteered, Settings: compile.Settings{
		KeepPreferences: c.preferences != PreferencesIgnore,
		Balanced:        c.preferences == PreferencesBalanced,
		FewestNodes:     c.objective == ObjectiveNodes,
		MaxOptions:      max(c.maxOptions, c.minOptions),
		DeviceMatcher:   c.deviceMatcher,
	}}
	c.guarantees.applyTo(&e)
	return e
}
