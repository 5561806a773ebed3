package prices

import (
	"maps"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/instancetype"
)

// slots returns the offerings that a type would have if each had a price.
func (j *join) slots(name string, quotes quotes) (slots []instancetype.Offering, offered bool) {
	if nodes := j.nodes[name]; nodes != nil && j.sizes[name] == nil {
		slots = lo.Filter(nodes.Offerings, func(o instancetype.Offering, _ int) bool { return j.wanted(o.Zone) })
		return slots, len(slots) > 0
	}
	capacityTypes := lo.Uniq(lo.MapToSlice(quotes, func(key quoteKey, _ price) string { return key.capacityType }))
	slices.Sort(capacityTypes)
	if s := j.sizes[name]; s != nil && s.noSpot {
		capacityTypes = lo.Without(capacityTypes, instancetype.Spot)
	}
	zones := j.zones(name, quotes)
	for _, zone := range zones {
		for _, capacityType := range capacityTypes {
			o := instancetype.Offering{Zone: zone, CapacityType: capacityType, Labels: maps.Clone(j.capacityTypeLabels[capacityType])}
			// Azure's disk driver gives a node outside any zone the empty value.
			if zone != "" && j.provider != "" || j.provider == Azure {
				o.Labels = lo.Assign(o.Labels, map[string]string{j.diskZoneKey: zone})
			}
			j.addNodesLabels(&o, name)
			if zone == "" && (j.provider == AWS || j.provider == GCP) {
				j.notes.add("no file gives their zones, so pods that need one cannot use them; see --zones", name)
			}
			slots = append(slots, o)
		}
	}
	return slots, len(zones) > 0
}

// addNodesLabels gives an offering what running nodes tell of it: the zone's labels from any node in that zone,
// and all from a node of the same type that was bought the same way.
func (j *join) addNodesLabels(o *instancetype.Offering, name string) {
	if labels := j.zoneLabels[o.Zone]; len(labels) > 0 {
		o.Labels = lo.Assign(labels, o.Labels)
	}
	for _, running := range lo.FromPtr(j.nodes[name]).Offerings {
		if running.Zone == o.Zone && running.CapacityType == o.CapacityType {
			o.Labels = lo.Assign(o.Labels, running.Labels)
		}
	}
}

// zones returns where a type is on offer: none if nowhere, or "" if it is on offer and its zones are not known.
func (j *join) zones(name string, quotes quotes) []string {
	var zones []string
	if j.sizes[name] != nil && len(j.regions) > 0 {
		for at := range j.places[name] {
			if at.region == j.region {
				zones = append(zones, at.zone)
			}
		}
		// Where Azure lists no zone for a type, it has none.
		if len(zones) == 0 || j.provider == Azure || slices.Max(zones) != "" {
			return j.sortedWanted(zones, j.provider != Azure)
		}
	}
	general := len(quotes) == 0
	for key := range quotes {
		zones = append(zones, key.zone)
		general = general || key.zone == ""
	}
	if general {
		zones = append(append(zones, ""), j.options.Zones...)
	}
	return j.sortedWanted(zones, len(zones) > 0 && slices.Max(zones) != "")
}

func (j *join) sortedWanted(zones []string, namedOnly bool) []string {
	slices.Sort(zones)
	return slices.DeleteFunc(slices.Compact(zones), func(zone string) bool { return !j.wanted(zone) || namedOnly && zone == "" })
}

func (j *join) wanted(zone string) bool {
	return len(j.options.Zones) == 0 || slices.Contains(j.options.Zones, zone)
}
