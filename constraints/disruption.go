package constraints

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// PoolDisruption says when a pool's nodes may go. The zero value sets no limit.
type PoolDisruption struct {
	Policy ConsolidationPolicy
	// After is how long a node must have gone without gaining or losing a pod before it goes for a saving.
	After time.Duration
	// Budgets cap the nodes that go at once. Of those that apply, the lowest holds.
	Budgets []NodeBudget
}

// A ConsolidationPolicy says which nodes may go for a saving. The zero value lets any go.
type ConsolidationPolicy string

const (
	// ConsolidateWhenEmpty moves no pod.
	ConsolidateWhenEmpty ConsolidationPolicy = "WhenEmpty"
	// ConsolidateBalanced asks that a step save at least half as large a share of the pool's cost as it moves of its pods.
	ConsolidateBalanced ConsolidationPolicy = "Balanced"
	// ConsolidateNever keeps even empty nodes.
	ConsolidateNever ConsolidationPolicy = "Never"
)

// The reasons of a [NodeBudget].
const (
	ReasonEmpty         = "Empty"
	ReasonUnderutilized = "Underutilized"
	ReasonDrifted       = "Drifted"
)

// A NodeBudget caps how many of a pool's nodes are down at once, those that are draining or not ready included.
type NodeBudget struct {
	// Nodes is a count such as "3", or a share of the pool such as "10%", which is rounded up.
	Nodes string
	// Reasons limits the budget to nodes that go for one of these. Where it is empty, it holds for all.
	Reasons []string
	// Schedule is a cron line, in UTC. If it is set, the budget holds only for Duration from each time that it names.
	Schedule string
	Duration time.Duration
}

// Validate returns an error that names the first field at fault.
func (d PoolDisruption) Validate() error {
	if !slices.Contains([]ConsolidationPolicy{"", ConsolidateWhenEmpty, ConsolidateBalanced, ConsolidateNever}, d.Policy) {
		return fmt.Errorf("policy: %q is none of WhenEmpty, Balanced and Never", d.Policy)
	}
	if d.After < 0 {
		return fmt.Errorf("after: %v is negative", d.After)
	}
	for i, budget := range d.Budgets {
		if _, err := budget.allows("", 0, time.Time{}); err != nil {
			return fmt.Errorf("budgets[%d].%w", i, err)
		}
	}
	return nil
}

// Allows returns how many nodes of a pool of the given size may be down at once for a reason.
// If now is zero, every schedule is taken to hold. A budget that is not valid allows none.
func (d PoolDisruption) Allows(reason string, size int, now time.Time) int {
	allowed := unlimited
	for _, budget := range d.Budgets {
		n, _ := budget.allows(reason, size, now)
		allowed = min(allowed, n)
	}
	return allowed
}

const unlimited = 1 << 30

func (b NodeBudget) allows(reason string, size int, now time.Time) (int, error) {
	digits, isShare := strings.CutSuffix(b.Nodes, "%")
	amount, err := strconv.ParseUint(digits, 10, 30)
	if err != nil || (isShare && amount > 100) {
		return 0, fmt.Errorf("nodes: %q is neither a count nor a percentage", b.Nodes)
	}
	for _, listed := range b.Reasons {
		if listed != ReasonEmpty && listed != ReasonUnderutilized && listed != ReasonDrifted {
			return 0, fmt.Errorf("reasons: %q is none of Empty, Underutilized and Drifted", listed)
		}
	}
	holds, err := b.holdsAt(now)
	switch {
	case err != nil:
		return 0, fmt.Errorf("schedule: %w", err)
	case !holds || (len(b.Reasons) > 0 && !slices.Contains(b.Reasons, reason)):
		return unlimited, nil
	case isShare:
		return (int(amount)*size + 99) / 100, nil
	}
	return int(amount), nil
}

func (b NodeBudget) holdsAt(now time.Time) (bool, error) {
	if b.Schedule == "" && b.Duration == 0 {
		return true, nil
	}
	if b.Schedule == "" || b.Duration <= 0 {
		return false, errors.New("needs a duration above 0, and a duration needs a schedule")
	}
	schedule, err := cron.ParseStandard("TZ=UTC " + b.Schedule)
	if err != nil || now.IsZero() {
		return true, err
	}
	next := schedule.Next(now.Add(-b.Duration)) // zero for a day that never comes
	return !next.IsZero() && !next.After(now), nil
}
