package verify

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
)

// checkOptionList judges a packing's options as a list, and returns the specs of the further ones that can be launched.
func (c *Cluster) checkOptionList(packing model.Packing, report reporter) []model.Spec {
	if len(packing.Options) == 0 || packing.Options[0].InstanceType != packing.InstanceType {
		report(RuleOptions, "its options do not start with its instance type")
	}
	var further []model.Spec
	listed, floor := map[string]bool{}, 0.0
	for i, option := range packing.Options {
		spec := packing.Spec
		spec.InstanceType = option.InstanceType
		if listed[option.InstanceType] {
			report(RuleOptions, "option %q is listed twice", option.InstanceType)
			continue
		}
		listed[option.InstanceType] = true
		if err := c.allowed(spec); err != nil {
			report(RuleOptions, "option %q cannot be launched: %v", option.InstanceType, err)
			continue
		}
		price := c.offering(spec.Offering).Price
		if option.Price != 0 && !samePrice(option.Price, price) {
			report(RuleCost, "option %q is said to cost %g, and costs %g", option.InstanceType, option.Price, price)
		}
		if i == 0 {
			continue
		}
		if price < floor && !samePrice(price, floor) {
			report(RuleOptions, "option %q follows a dearer one", option.InstanceType)
		}
		further, floor = append(further, spec), price
	}
	c.checkBreadth(append([]model.Spec{packing.Spec}, further...), report)
	return further
}

func (c *Cluster) checkBreadth(options []model.Spec, report reporter) {
	if len(options) < c.in.MinOptions {
		report(RuleMinValues, "it has %d options, and %d are asked for", len(options), c.in.MinOptions)
	}
	pool := c.pools[options[0].Pool]
	for _, r := range pool.Requirements {
		if r.MinValues == 0 {
			continue
		}
		values, spanning := map[string]bool{}, options
		if key := stableKey(r.Key); key == corev1.LabelTopologyZone || key == constraints.LabelCapacityType {
			spanning = c.marketsOf(options[0])
		}
		for _, spec := range spanning {
			if value, ok := c.template(unnamed, spec).Labels[stableKey(r.Key)]; ok {
				values[value] = true
			}
		}
		if len(values) < r.MinValues {
			report(RuleMinValues, "its options span %d values of %q, and pool %q asks for %d", len(values), r.Key, pool.Name, r.MinValues)
		}
	}
}

// marketsOf returns one spec for each zone and capacity type that the spec's pool could launch in.
func (c *Cluster) marketsOf(spec model.Spec) (specs []model.Spec) {
	found := map[[2]string]bool{}
	for _, t := range c.in.Catalog.InstanceTypes {
		for _, o := range t.Offerings {
			spec.Offering = model.Offering{InstanceType: t.Name, Zone: o.Zone, CapacityType: o.CapacityType}
			labels := c.fixedLabels(c.pools[spec.Pool], spec.Offering)
			known := lo.Filter(c.pools[spec.Pool].Requirements, func(r constraints.Requirement, _ int) bool { return lo.HasKey(labels, stableKey(r.Key)) })
			if market := [2]string{o.Zone, o.CapacityType}; !found[market] && firstUnmet(known, labels) == nil {
				found[market], specs = true, append(specs, spec)
			}
		}
	}
	return specs
}

// checkOptions judges the plan again for each further option, with all nodes of packing i taking it.
func (c *Cluster) checkOptions(l *layout, i int, further []model.Spec, report reporter) {
	if len(l.packings[i]) == 0 {
		return
	}
	// The replay is the costly part, and would find the same again for nodes that look alike to it.
	// The nodes of a packing differ in name only.
	sound := map[string]bool{c.topologyView(l.packings[i][0]): true}
	for _, spec := range further {
		failed := false
		reportOnce := func(_ Rule, format string, args ...any) {
			if !failed {
				report(RuleOptions, "with option %q, %s", spec.InstanceType, fmt.Sprintf(format, args...))
			}
			failed = true
		}
		var nodes []*node
		for _, chosen := range l.packings[i] {
			n := c.newNode(chosen.Name, spec)
			n.placed = chosen.placed
			checkNode(n, reportOnce)
			nodes = append(nodes, n)
		}
		c.checkExchange(l.charged, l.packings[i], nodes, reportOnce)
		if view := c.topologyView(nodes[0]); !failed && !sound[view] {
			launched := slices.Concat(slices.Concat(l.packings[:i]...), nodes, slices.Concat(l.packings[i+1:]...))
			c.checkTopology(slices.Concat(l.existing, launched), l.order, l.relaxed, reportOnce)
			sound[view] = !failed
		}
	}
}
