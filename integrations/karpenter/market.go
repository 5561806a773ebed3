package karpenter

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
)

// A market folds the provider's list for each pool into one catalog.
type market struct {
	pools []*pool
	types map[string]instancetype.InstanceType
	// users are the pools that can launch each offering now.
	users        map[binpack.OfferingKey]sets.Set[string]
	reservations reservations
}

func newMarket(nodePools []*v1.NodePool, types map[string][]*cloudprovider.InstanceType) (*market, error) {
	pools, err := activePools(nodePools)
	if err != nil {
		return nil, err
	}
	m := &market{
		pools: pools, types: map[string]instancetype.InstanceType{},
		users: map[binpack.OfferingKey]sets.Set[string]{}, reservations: reservations{},
	}
	choices := findChoices(lo.Flatten(lo.Values(types)))
	for _, p := range pools {
		p.choices = choices
		listed, ok := types[p.Name]
		if !ok {
			return nil, fmt.Errorf("InstanceTypes: has no entry for NodePool %q", p.Name)
		}
		for i, t := range listed {
			if err := m.add(p, t); err != nil {
				return nil, fmt.Errorf("InstanceTypes[%q][%d]: %w", p.Name, i, err)
			}
		}
	}
	return m, nil
}

func (m *market) pool(name string) (*pool, bool) {
	return lo.Find(m.pools, func(p *pool) bool { return p.Name == name })
}

func (m *market) add(p *pool, t *cloudprovider.InstanceType) error {
	if err := validateType(t); err != nil {
		return err
	}
	if t.Requirements.Intersects(p.template.Requirements) != nil {
		return nil //nolint:nilerr // The error is Karpenter's way to say that the pool rules the type out.
	}
	p.types[t.Name] = t
	converted := p.convert(t)
	held, seen := m.types[t.Name]
	if seen && !maps.Equal(held.Labels, converted.Labels) {
		return fmt.Errorf("%q has other labels in another NodePool, such as another operating system; schedule such pools in separate calls", t.Name)
	}
	usable := map[binpack.OfferingKey][]*cloudprovider.Offering{}
	for _, o := range t.Offerings {
		key := binpack.OfferingKey{InstanceType: t.Name, Zone: o.Zone(), CapacityType: o.CapacityType()}
		if o.Available && admits(p.template.Requirements, o) {
			usable[key] = append(usable[key], o)
		}
		converted.Offerings = append(converted.Offerings, convertOffering(o))
	}
	for key, offerings := range usable {
		if key.CapacityType != v1.CapacityTypeReserved || m.reservations.share(key, offerings) {
			m.users[key] = m.users[key].Union(sets.New(p.Name))
		}
	}
	if !seen {
		held, held.Offerings = converted, nil
	}
	// Merging also folds several reservations of one type and zone into one offering.
	m.types[t.Name] = instancetype.Merge(held, converted)
	return nil
}

// catalog takes the nodes and claims because an offering's count includes those that use it,
// whereas Karpenter gives what remains.
func (m *market) catalog(nodes []*corev1.Node, claims []*v1.NodeClaim) *instancetype.Catalog {
	inUse := reservedInUse(nodes, claims)
	catalog := &instancetype.Catalog{Source: "Karpenter's cloud provider"}
	for _, name := range slices.Sorted(maps.Keys(m.types)) {
		t := m.types[name]
		for i := range t.Offerings {
			o := &t.Offerings[i]
			key := binpack.OfferingKey{InstanceType: name, Zone: o.Zone, CapacityType: o.CapacityType}
			o.Unavailable = len(m.users[key]) == 0
			if o.CapacityType == v1.CapacityTypeReserved {
				o.Count = new(int32(m.reservations.remaining(key) + inUse[key]))
			}
			for _, p := range m.pools {
				if !o.Unavailable && !m.users[key].Has(p.Name) {
					o.Labels[p.withheldKey()] = "true"
				}
			}
		}
		catalog.InstanceTypes = append(catalog.InstanceTypes, t)
	}
	return catalog
}
