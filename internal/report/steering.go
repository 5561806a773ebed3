package report

import "fmt"

// Steering says whether a plan's cost holds only if pods are bound as planned, and what it costs if they are not.
type Steering struct {
	// Unsteered is set for a plan that was made for kube-scheduler to fill.
	Unsteered bool `json:"unsteered,omitempty"`
	// UnsteeredCost is the hourly cost of such a plan for the same pods, beside one that is not. It is nil if it was not computed.
	UnsteeredCost *float64 `json:"unsteeredCost,omitempty"`
}

// mayNeedSteering is false for a plan that buys nothing, which costs the same either way.
func (f *File) mayNeedSteering() bool { return !f.Unsteered && len(f.Packings) > 0 }

// costWithoutSteering falls back on the plan's own cost.
func (f *File) costWithoutSteering() float64 {
	if f.UnsteeredCost == nil {
		return f.Cost
	}
	return *f.UnsteeredCost
}

func (f *File) unsteeredCostsMore() bool { return cents(f.costWithoutSteering()) > cents(f.Cost) }

func (f *File) stranding() string {
	if f.Stranded == 0 {
		return ""
	}
	return "kube-scheduler is likely to leave " + percent(f.Stranded, 1) + " of these pods pending: limits forbid more nodes, or more would not help."
}

// steeringSentence is for a plan that may need steering.
func (f *File) steeringSentence() string {
	const needed = "this cost needs pods bound as planned; "
	switch {
	case f.UnsteeredCost == nil:
		return needed + "--unsteered plans for kube-scheduler"
	case !f.unsteeredCostsMore():
		return "a plan for kube-scheduler (--unsteered) costs no more"
	case f.billed().Cost != f.Cost:
		return needed + fmt.Sprintf("--unsteered, the peak is %s an hour", perHour(*f.UnsteeredCost))
	default:
		return needed + fmt.Sprintf("--unsteered, it is %s an hour, %s a month", perHour(*f.UnsteeredCost), perMonth(*f.UnsteeredCost))
	}
}

func (f *File) steeringTile() tile {
	t := tile{Label: "Unsteered, per month", Value: "unknown", Detail: "the plan's cost needs pods bound as planned"}
	if f.UnsteeredCost == nil {
		return t
	}
	t.Value, t.Unit = perMonth(*f.UnsteeredCost), f.Currency
	if f.billed().Cost != f.Cost {
		t.Label, t.Value = "Unsteered peak, per hour", perHour(*f.UnsteeredCost)
	}
	if !f.unsteeredCostsMore() {
		t.Detail = "a plan for kube-scheduler costs no more"
	}
	return t
}
