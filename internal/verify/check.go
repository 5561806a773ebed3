package verify

import (
	"fmt"
	"math"
	"slices"

	"github.com/nodepack/nodepack/internal/model"
)

// A Rule is a kind of fault.
type Rule string

// The rules that a plan can break.
const (
	RuleAccounting   Rule = "accounting"
	RuleOrder        Rule = "order"
	RuleOffering     Rule = "offering"
	RuleUnplaceable  Rule = "unplaceable pod"
	RuleResources    Rule = "resources"
	RuleSelector     Rule = "node selector"
	RuleTaints       Rule = "taints"
	RuleHostPorts    Rule = "host ports"
	RuleVolumes      Rule = "volumes"
	RuleDevices      Rule = "devices"
	RuleSpread       Rule = "spread"
	RuleAffinity     Rule = "pod affinity"
	RuleAntiAffinity Rule = "pod anti-affinity"
	RuleLimits       Rule = "limits"
	RuleOptions      Rule = "options"
	RuleMinValues    Rule = "minValues"
	RuleCost         Rule = "cost"
	RuleDowntime     Rule = "downtime"
	RuleLoss         Rule = "loss"
)

// A Fault is one thing that is wrong with a plan. Users' text in Message is quoted.
type Fault struct { //nolint:errname // It is a finding first.
	Rule    Rule
	Message string
}

func (f Fault) Error() string { return string(f.Rule) + ": " + f.Message }

type reporter func(rule Rule, format string, args ...any)

// A layout is a plan with its names looked up.
type layout struct {
	existing []*node
	// packings holds each packing's nodes, or none if it cannot be launched.
	packings [][]*node
	// charged is what the new nodes take of each quota.
	charged []amounts
	order   []*pod
	relaxed map[*pod]bool
}

// Check returns the plan's faults. Whether the options hold the pods is tried only once all else is sound.
func (c *Cluster) Check(plan model.Plan) []Fault {
	var faults []Fault
	report := func(rule Rule, format string, args ...any) {
		faults = append(faults, Fault{rule, fmt.Sprintf(format, args...)})
	}
	inPacking := func(i int) reporter {
		return func(rule Rule, format string, args ...any) {
			report(rule, "packings[%d] of %q: %s", i, plan.Packings[i].InstanceType, fmt.Sprintf(format, args...))
		}
	}

	further := make([][]model.Spec, len(plan.Packings))
	cost := 0.0
	for i, packing := range plan.Packings {
		if err := c.allowed(packing.Spec); err != nil {
			inPacking(i)(RuleOffering, "%v", err)
			cost += packing.Price * float64(len(packing.Nodes))
			continue
		}
		price := c.offering(packing.Offering).Price
		if !samePrice(packing.Price, price) {
			inPacking(i)(RuleCost, "it is said to cost %g, and costs %g", packing.Price, price)
		}
		cost += price * float64(len(packing.Nodes))
		further[i] = c.checkOptionList(packing, inPacking(i))
	}
	if !samePrice(plan.Cost, cost) {
		report(RuleCost, "the plan is said to cost %g, and its nodes cost %g", plan.Cost, cost)
	}
	if bounded := plan.LowerBound >= 0 && plan.LowerBound <= cost; !bounded && !samePrice(plan.LowerBound, cost) {
		report(RuleCost, "the lower bound of %g is not between 0 and the cost of %g", plan.LowerBound, cost)
	}

	l := c.layOut(plan, report)
	launched := slices.Concat(l.packings...)
	nodes := slices.Concat(l.existing, launched)
	for _, n := range nodes {
		checkNode(n, report)
	}
	c.checkGroups(nodes, report)
	checkSharedClaims(nodes, report)
	checkSharedDevices(nodes, report)
	l.charged = c.checkLimits(launched, report)
	c.checkTopology(nodes, l.order, l.relaxed, report)

	if len(faults) == 0 {
		for i := range plan.Packings {
			c.checkOptions(l, i, further[i], inPacking(i))
		}
	}
	return faults
}

func samePrice(stated, actual float64) bool {
	return math.Abs(stated-actual) <= 1e-6*max(1, math.Abs(actual))
}
