package instancetype

import (
	"fmt"
	"math"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// An Adjustment turns list prices into what nodes really cost.
type Adjustment struct {
	// Selector picks offerings as in [Catalog.Select]. Nil picks all.
	Selector labels.Selector
	// Factor, if set, multiplies the price: 0.8 is a discount of 20%.
	Factor *float64
	// PerNode is added after that: an hourly sum for licences, disks or addresses.
	PerNode float64
}

// Adjust returns a new catalog with the adjustments applied in turn, and a Source that says so.
// A price that ends below zero is an error.
func (c *Catalog) Adjust(adjustments ...Adjustment) (*Catalog, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	adjusted := &Catalog{Source: c.Source, Currency: c.Currency, DefaultPools: cloneDefaultPools(c.DefaultPools)}
	adjusted.InstanceTypes = make([]InstanceType, len(c.InstanceTypes))
	for i := range c.InstanceTypes {
		adjusted.InstanceTypes[i] = c.InstanceTypes[i].clone()
	}
	for i, adjustment := range adjustments {
		if err := adjustment.apply(adjusted); err != nil {
			return nil, fmt.Errorf("adjustments[%d].%w", i, err)
		}
	}
	if err := adjusted.Validate(); err != nil {
		return nil, fmt.Errorf("adjusted %w", err)
	}
	return adjusted, nil
}

func (a Adjustment) apply(c *Catalog) error {
	factor := 1.0
	if a.Factor != nil {
		factor = *a.Factor
	}
	if !(factor >= 0) || math.IsInf(factor, 0) {
		return fmt.Errorf("factor: %g is not a number of 0 or more", factor)
	}
	if !(math.Abs(a.PerNode) <= maxPrice) {
		return fmt.Errorf("perNode: %g is not a price", a.PerNode)
	}
	for i := range c.InstanceTypes {
		t := &c.InstanceTypes[i]
		for j := range t.Offerings {
			if o := &t.Offerings[j]; t.matches(o, a.Selector) {
				// Rounding keeps 0.096 × 0.8 from being written as 0.07680000000000001.
				o.Price = math.Round(math.FMA(o.Price, factor, a.PerNode)*1e12) / 1e12
				c.Source = markAdjusted(c.Source)
			}
		}
	}
	return nil
}

func markAdjusted(source string) string {
	const mark = "adjusted"
	switch {
	case source == "":
		return mark
	case strings.HasSuffix(source, mark):
		return source
	default:
		return source + ", " + mark
	}
}
