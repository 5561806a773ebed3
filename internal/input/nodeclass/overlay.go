package nodeclass

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/model/units"
)

// An Overlay is the spec of a NodeOverlay: another price, or more resources, for the offerings that it selects.
type Overlay struct {
	Name            string                    `json:"-"`
	Requirements    []constraints.Requirement `json:"requirements"`
	Price           string                    `json:"price"`
	PriceAdjustment string                    `json:"priceAdjustment"`
	Capacity        corev1.ResourceList       `json:"capacity"`
	Weight          int32                     `json:"weight"`
}

var (
	priceForm      = regexp.MustCompile(`^(\d{1,9}(\.\d{1,20})?)?$`)
	adjustmentForm = regexp.MustCompile(`^([+-](\d{1,9}|\d{0,9}\.\d{1,20})%?)?$`)
)

// Validate returns an error that starts with the field at fault.
func (o *Overlay) Validate() error {
	for i, r := range o.Requirements {
		if err := r.Validate(); err != nil {
			return fmt.Errorf("requirements[%d].%w", i, err)
		}
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage, corev1.ResourcePods} {
		if _, set := o.Capacity[name]; set {
			return fmt.Errorf("capacity.%s: only extended resources can be added", name)
		}
	}
	switch {
	case o.Price != "" && o.PriceAdjustment != "":
		return errors.New("price: cannot be given with priceAdjustment")
	case !priceForm.MatchString(o.Price):
		return fmt.Errorf("price: %.40q is not a price such as 0.25", o.Price)
	case !adjustmentForm.MatchString(o.PriceAdjustment):
		return fmt.Errorf("priceAdjustment: %.40q is not a change such as -10%% or +0.05", o.PriceAdjustment)
	}
	return units.CheckList("capacity", o.Capacity)
}

func (o *Overlay) setsPrice() bool { return o.Price != "" || o.PriceAdjustment != "" }

func (o *Overlay) priceFor(listed float64) float64 {
	digits, isShare := strings.CutSuffix(cmp.Or(o.Price, o.PriceAdjustment), "%")
	amount, _ := strconv.ParseFloat(digits, 64)
	switch {
	case o.Price != "":
		return amount
	case isShare:
		amount = listed * amount / 100
	}
	// Rounding drops the noise of binary fractions.
	return max(0, math.Round((listed+amount)*1e12)/1e12)
}

// A listing is an offering in a pool.
type listing struct {
	pool     *constraints.Pool
	machine  *instancetype.InstanceType
	offering *instancetype.Offering
}

func (l listing) label(key string) (value string, has bool) {
	for _, key := range []string{key, nodelabel.Original(key)} {
		value = cmp.Or(l.offering.Labels[key], l.machine.Labels[key], l.pool.Labels[key])
		switch key {
		case constraints.LabelPool:
			value = l.pool.Name
		case corev1.LabelInstanceTypeStable:
			value = l.machine.Name
		case corev1.LabelTopologyZone:
			value = l.offering.Zone
		case constraints.LabelCapacityType:
			value = l.offering.CapacityType
		case corev1.LabelOSStable:
			value = cmp.Or(l.pool.OS, value, string(corev1.Linux))
		}
		if value != "" {
			return value, true
		}
	}
	return "", false
}

func (l listing) meets(requirements []constraints.Requirement) bool {
	return !slices.ContainsFunc(requirements, func(r constraints.Requirement) bool { return !r.Matches(l.label(r.Key)) })
}

// isAllowed passes over the labels that the pool defines by requiring them.
func (l listing) isAllowed() bool {
	return !slices.ContainsFunc(l.pool.Requirements, func(r constraints.Requirement) bool {
		value, has := l.label(r.Key)
		return (has || nodelabel.IsFact(r.Key)) && !r.Matches(value, has)
	})
}

// ApplyOverlays adds resources to the pools' types, and returns a catalog with the overlays' prices.
// An offering has one price in all pools, so where they would differ it takes the highest, and the overlays are named as uneven.
func ApplyOverlays(overlays []*Overlay, pools []constraints.Pool, catalog *instancetype.Catalog) (_ *instancetype.Catalog, uneven []string) {
	// Karpenter's order: the heaviest first, and then the name that comes last.
	overlays = slices.SortedFunc(slices.Values(overlays), func(a, b *Overlay) int {
		return cmp.Or(cmp.Compare(b.Weight, a.Weight), strings.Compare(b.Name, a.Name))
	})
	repriced, differ := false, map[string]bool{}
	adjusted := cluster.Edited(catalog, func(t *instancetype.InstanceType) {
		for p := range pools {
			addCapacity(overlays, &pools[p], t)
		}
		for j := range t.Offerings {
			price := overlaidPrice(overlays, pools, t, &t.Offerings[j], differ)
			repriced = repriced || price != t.Offerings[j].Price
			t.Offerings[j].Price = price
		}
	})
	if repriced {
		adjusted.Source = strings.TrimPrefix(adjusted.Source+", with NodeOverlays", ", ")
	}
	return adjusted, slices.Sorted(maps.Keys(differ))
}

// overlaidPrice notes in differ the overlays that price the offering unevenly.
func overlaidPrice(
	overlays []*Overlay, pools []constraints.Pool, t *instancetype.InstanceType, o *instancetype.Offering, differ map[string]bool,
) float64 {
	var prices []float64
	var applied []string
	add := func(l listing) {
		price := o.Price
		if i := slices.IndexFunc(overlays, func(v *Overlay) bool { return v.setsPrice() && l.meets(v.Requirements) }); i >= 0 {
			price, applied = overlays[i].priceFor(price), append(applied, overlays[i].Name)
		}
		prices = append(prices, price)
	}
	for p := range pools {
		if l := (listing{&pools[p], t, o}); l.isAllowed() {
			add(l)
		}
	}
	if len(prices) == 0 {
		// No pool would buy it, but a running node may be priced by it.
		add(listing{&constraints.Pool{}, t, o})
	}
	if slices.Min(prices) != slices.Max(prices) {
		for _, name := range applied {
			differ[name] = true
		}
	}
	return slices.Max(prices)
}

// addCapacity applies an overlay to a type if it selects any of its offerings. Huge pages come out of the memory.
func addCapacity(overlays []*Overlay, pool *constraints.Pool, t *instancetype.InstanceType) {
	s := size{amounts{}, amounts{}}
	for _, o := range slices.Backward(overlays) {
		if len(o.Capacity) > 0 && slices.ContainsFunc(t.Offerings, func(offering instancetype.Offering) bool {
			return listing{pool, t, &offering}.meets(o.Requirements)
		}) {
			for name := range o.Capacity {
				s.capacity[name] = amountOf(o.Capacity, name)
			}
		}
	}
	kept, set := pool.Sizes[t.Name].Overhead[corev1.ResourceMemory]
	if !set {
		kept = t.Overhead[corev1.ResourceMemory]
	}
	overhead := units.Amount(corev1.ResourceMemory, kept)
	for name, amount := range s.capacity {
		if strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			overhead = min(overhead+amount, amountOf(t.Capacity, corev1.ResourceMemory))
			s.overhead[corev1.ResourceMemory] = overhead
		}
	}
	setSize(pool, t.Name, s)
}

// WithZoneIDs returns a catalog whose offerings carry their zones' IDs, which differ between accounts.
func WithZoneIDs(catalog *instancetype.Catalog, ids map[string]string) *instancetype.Catalog {
	const label = "topology.k8s.aws/zone-id"
	return cluster.Edited(catalog, func(t *instancetype.InstanceType) {
		for j, o := range t.Offerings {
			if id := ids[o.Zone]; id != "" {
				t.Offerings[j].Labels = labels.Merge(o.Labels, labels.Set{label: id})
			}
		}
	})
}
