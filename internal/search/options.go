package search

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// This file keeps the guarantees true whichever of a packing's options is launched.

// narrow keeps only the options that would serve the guarantees as well as the chosen type, unless that leaves too few.
func (c *candidate) narrow(packing *model.Packing) {
	chosen, narrowed := c.template("", packing.Spec, packing.InstanceType), *packing
	narrowed.Options = lo.Filter(packing.Options, func(option model.Option, _ int) bool {
		return c.canStandIn(c.template("", packing.Spec, option.InstanceType), chosen)
	})
	if c.engine.NeedsSpareRoom(c.snapshot) && c.engine.Catalog.IsBroadEnough(&narrowed) {
		*packing = narrowed
	}
}

// canStandIn reports whether an option has the chosen node's CPUs, at least its room, and all its labels that anything reads.
func (c *candidate) canStandIn(option, chosen *corev1.Node) bool {
	for name, quantity := range chosen.Status.Allocatable {
		if quantity.Cmp(option.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	attachLimits := c.engine.Catalog.Member(chosen).Type.VolumeLimits
	for driver, limit := range c.engine.Catalog.Member(option).Type.VolumeLimits {
		if own, limited := attachLimits[driver]; !limited || limit < own {
			return false
		}
	}
	return milliCPU(option) == milliCPU(chosen) &&
		!slices.ContainsFunc(c.labelsRead, func(key string) bool { return labelOf(option, key) != labelOf(chosen, key) })
}

// hasOptionInAnotherDomain reports whether a placed pod's spread would see a spare node otherwise if it took one of its options.
// Only those that minValues keeps can differ so.
func (c *candidate) hasOptionInAnotherDomain(s model.Packing) bool {
	chosen := c.template("", s.Spec, s.InstanceType)
	return lo.SomeBy(s.Options, func(option model.Option) bool {
		other := c.template("", s.Spec, option.InstanceType)
		return !c.canStandIn(other, chosen) && lo.SomeBy(c.placed, func(pod *corev1.Pod) bool {
			return lo.SomeBy(pod.Spec.TopologySpreadConstraints, func(spread corev1.TopologySpreadConstraint) bool {
				return spread.WhenUnsatisfiable == corev1.DoNotSchedule && labelOf(other, spread.TopologyKey) != labelOf(chosen, spread.TopologyKey)
			})
		})
	})
}

// isReserved reports whether only so many such nodes can be had in the spec's zone and capacity type.
func (c *candidate) isReserved(node *corev1.Node, spec model.Spec) bool {
	return slices.ContainsFunc(c.engine.Catalog.Member(node).Type.Offerings, func(offering instancetype.Offering) bool {
		return offering.Count != nil && offering.Zone == spec.Zone && offering.CapacityType == spec.CapacityType
	})
}

func labelsRead(e Engine, snapshot cluster.Snapshot) []string {
	keys := sets.New(e.Catalog.LabelsRead()...)
	read := func(spec *corev1.PodSpec) {
		for key := range spec.NodeSelector {
			keys.Insert(key)
		}
		for i := range spec.TopologySpreadConstraints {
			keys.Insert(spec.TopologySpreadConstraints[i].TopologyKey)
		}
		for _, term := range cluster.NodeTerms(spec) {
			for _, expression := range term.MatchExpressions {
				keys.Insert(expression.Key)
			}
		}
	}
	for _, pod := range slices.Concat(snapshot.Pods, snapshot.Headroom) {
		read(&pod.Spec)
	}
	for _, set := range snapshot.DaemonSets {
		read(&set.Spec.Template.Spec)
	}
	for _, share := range e.Shares {
		keys.Insert(share.Keys...)
	}
	return keys.UnsortedList()
}
