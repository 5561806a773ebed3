package policy

import (
	"time"
)

// DefaultEvictionCost returns what sparing a pod an eviction is worth, unless the caller says.
func DefaultEvictionCost(corePrice float64) float64 {
	return evictionCoreHours * corePrice
}

// DefaultWaitCost returns what sparing a pod a minute without a node is worth, unless the caller says.
func DefaultWaitCost(corePrice float64) float64 {
	return waitCoreHours * corePrice
}

// Churn returns the share of its price that a new node for this pod is likely to waste.
// A pod stays about as long again as it has run, so a node bought for a young one seldom lasts.
func Churn(load Load, age time.Duration) float64 {
	const hours = float64(settledAge / time.Hour)
	youth := (hours/min(max(age.Hours(), 1), hours) - 1) / (hours - 1)
	return mostChurn * youth * min(1, load.Size()/largePod)
}

// A Step is one of consolidation, in figures.
type Step struct {
	// Removed and Added are the nodes' hourly prices.
	Removed, Added float64
	// Moves counts the pods that move, and Churn sums theirs.
	Moves int
	Churn float64
	// Stranded is the share of the pods that the scheduler is likely to leave pending.
	Stranded float64
}

// An Objective is what consolidation maximises.
type Objective struct {
	// EvictionCost is the price of one move.
	EvictionCost float64
	// AtRest is set until a first step is taken. That one must gain even if prices have just drifted in its favour,
	// so what a finished search left alone cannot start the next.
	AtRest bool
}

// Gain returns a step's hourly saving, less its disruption cost.
func (o Objective) Gain(s Step) float64 {
	s.Added += float64(s.Stranded * strandedPrice * s.Removed)
	if o.AtRest {
		s.Removed, s.Added = s.Removed/(1+priceDrift), s.Added/(1-priceDrift)
	}
	moves := float64(s.Moves) + float64(s.Stranded*strandedMoves*float64(s.Moves))
	return s.Removed - float64(s.Added*(1+overlap+s.Churn/float64(max(s.Moves, 1)))) - float64(o.EvictionCost/Horizon.Hours()*moves)
}
