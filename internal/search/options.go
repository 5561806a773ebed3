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
func (o *outcome) narrow(packing *model.Packing) {
	chosen, narrowed := o.template("", packing.Spec, packing.InstanceType), *packing
	narrowed.Options = lo.Filter(packing.Options, func(option model.Option, _ int) bool {
		return o.canStandIn(o.template("", packing.Spec, option.InstanceType), chosen)
	})
	if o.engine.NeedsSpareRoom(o.snapshot) && o.engine.Catalog.IsBroadEnough(&narrowed) {
		*packing = narrowed
	}
}

// canStandIn reports whether an option has the chosen node's CPUs, at least its room, and all its labels that anything reads.
func (o *outcome) canStandIn(option, chosen *corev1.Node) bool {
	for name, quantity := range chosen.Status.Allocatable {
		if quantity.Cmp(option.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	attachLimits := o.engine.Catalog.Member(chosen).Type.VolumeLimits
	for driver, limit := range o.engine.Catalog.Member(option).Type.VolumeLimits {
		if own, limited := attachLimits[driver]; !limited || limit < own {
			return false
		}
	}
	return milliCPU(option) == milliCPU(chosen) &&
		!slices.ContainsFunc(o.labelsRead, func(key string) bool { return labelOf(option, key) != labelOf(chosen, key) })
}

// hasOptionInAnotherDomain reports whether a placed pod's spread would see a spare node otherwise if it took one of its options.
// Only those that minValues keeps can differ so.
func (o *outcome) hasOptionInAnotherDomain(s spareNode) bool {
	chosen := o.template("", s.Spec, s.InstanceType)
	return lo.SomeBy(s.Options, func(option model.Option) bool {
		other := o.template("", s.Spec, option.InstanceType)
		return !o.canStandIn(other, chosen) && lo.SomeBy(o.placed, func(pod *corev1.Pod) bool {
			return lo.SomeBy(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
				return c.WhenUnsatisfiable == corev1.DoNotSchedule && labelOf(other, c.TopologyKey) != labelOf(chosen, c.TopologyKey)
			})
		})
	})
}

// isReserved reports whether only so many such nodes can be had in the spec's zone and capacity type.
func (o *outcome) isReserved(node *corev1.Node, spec model.Spec) bool {
	return slices.ContainsFunc(o.engine.Catalog.Member(node).Type.Offerings, func(offering instancetype.Offering) bool {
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
