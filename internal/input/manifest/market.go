package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/nodeclass"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// This file notices a catalog that is not of the market that the cluster buys in.

// A market is where and how a catalog's offerings are sold.
type market struct {
	// regions is by zone. An offering outside any zone stands under its region's name.
	regions map[string]string
	// labelled is set if every offering has the region's label.
	labelled      bool
	capacityTypes sets.Set[string]
}

func marketOf(catalog *instancetype.Catalog) market {
	m := market{regions: map[string]string{}, labelled: true, capacityTypes: sets.New[string]()}
	for i := range catalog.InstanceTypes {
		t := &catalog.InstanceTypes[i]
		for _, o := range t.Offerings {
			region := cmp.Or(o.Labels[corev1.LabelTopologyRegion], t.Labels[corev1.LabelTopologyRegion])
			m.labelled = m.labelled && region != ""
			if place := cmp.Or(o.Zone, region); m.regions[place] == "" {
				m.regions[place] = cmp.Or(region, nodelabel.RegionOf(o.Zone))
			}
			m.capacityTypes.Insert(o.CapacityType)
		}
	}
	return m
}

// regionOf returns the region that a label's value points to, or "".
func (m market) regionOf(key, value string) string {
	switch nodelabel.Original(key) {
	case corev1.LabelTopologyRegion:
		return value
	case corev1.LabelTopologyZone:
		if region, offered := m.regions[value]; offered {
			return region
		}
		return nodelabel.RegionOf(value)
	default:
		return ""
	}
}

// keepToRegion lets no node be launched outside the region that the cluster runs in.
func (r *reader) keepToRegion(c *Cluster, m market) {
	running := sets.New[string]()
	for _, node := range c.Nodes {
		zone := nodelabel.Zone(node.Labels)
		region := cmp.Or(node.Labels[corev1.LabelTopologyRegion], node.Labels[corev1.LabelFailureDomainBetaRegion])
		running.Insert(cmp.Or(m.regions[zone], region, nodelabel.RegionOf(zone)))
	}
	wanted := running.Delete("")
	if len(wanted) == 0 {
		wanted = r.regionsAskedFor(c, m)
	}
	offered, zones := sets.New[string](), []string(nil)
	for zone, region := range m.regions {
		if offered.Insert(region); wanted.Has(region) {
			zones = append(zones, zone)
		}
	}
	if len(wanted) == 0 || len(offered) == 0 || offered.Has("") || wanted.IsSuperset(offered) {
		return
	}
	within := nodeclass.In(corev1.LabelTopologyRegion, sets.List(wanted)...)
	if len(zones) == 0 {
		r.warnings.add(warnOtherRegion, fmt.Sprintf("the input is in %s and the prices are for %s. "+
			"Import that region's with nodepack catalog import, and pass them with --catalog",
			strings.Join(sets.List(wanted), " and "), strings.Join(sets.List(offered), " and ")))
	} else if !m.labelled {
		within = nodeclass.In(corev1.LabelTopologyZone, slices.Sorted(slices.Values(zones))...)
	}
	// From scratch nothing joins the cluster, so another region's prices still give an estimate.
	if len(running) == 0 || len(zones) == 0 && r.FromScratch {
		return
	}
	for i := range c.Pools {
		c.Pools[i].Requirements = append([]constraints.Requirement{within}, c.Pools[i].Requirements...)
	}
}

// regionsAskedFor returns those that pools, pods and volumes name.
func (r *reader) regionsAskedFor(c *Cluster, m market) sets.Set[string] {
	type label struct{ key, value string }
	asked := sets.New[label]()
	add := func(key string, operator corev1.NodeSelectorOperator, values ...string) {
		for _, value := range values {
			if operator == corev1.NodeSelectorOpIn {
				asked.Insert(label{key, value})
			}
		}
	}
	addTerms := func(terms []corev1.NodeSelectorTerm) {
		for _, term := range terms {
			for _, e := range term.MatchExpressions {
				add(e.Key, e.Operator, e.Values...)
			}
		}
	}
	for _, pool := range c.Pools {
		for _, requirement := range pool.Requirements {
			add(requirement.Key, requirement.Operator, requirement.Values...)
		}
	}
	for _, pod := range c.Request.Pods {
		for _, key := range []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion} {
			if value := pod.Spec.NodeSelector[key]; value != "" {
				add(key, corev1.NodeSelectorOpIn, value)
			}
		}
		addTerms(cluster.NodeTerms(&pod.Spec))
	}
	for _, volume := range c.Request.Volumes {
		addTerms(lo.FromPtr(lo.FromPtr(volume.Spec.NodeAffinity).Required).NodeSelectorTerms)
	}
	regions := sets.New[string]()
	for l := range asked {
		regions.Insert(m.regionOf(l.key, l.value))
	}
	return regions.Delete("")
}

// warnOfSpot is for pools from the input. One that does not name a capacity type allows spot.
func (r *reader) warnOfSpot(pools []constraints.Pool, m market) {
	if m.capacityTypes.Has(instancetype.Spot) {
		return
	}
	for _, pool := range pools {
		named, allowed := false, cmp.Or(pool.Labels[constraints.LabelCapacityType], instancetype.Spot) == instancetype.Spot
		for _, requirement := range pool.Requirements {
			if requirement.Key == constraints.LabelCapacityType {
				named, allowed = true, allowed && requirement.Matches(instancetype.Spot, true)
			}
		}
		// A catalog without capacity types is of a cloud that has none.
		if allowed && (named || m.capacityTypes.Has(instancetype.OnDemand)) {
			r.warnings.add(warnNoSpotPrices, pool.Name)
		}
	}
}
