package prices

import (
	"cmp"
	"fmt"
	"time"
)

// A price is one quote for a node and hour. An empty region or zone means any.
type price struct {
	place
	capacityType string
	amount       float64
	// currency is empty where the file does not say.
	currency string
	standing standing
	since    time.Time
	count    *int32
}

// A quote of higher standing wins, whatever the dates.
type standing int

const (
	lapsed standing = iota - 1
	listed
	// negotiated prices come from the user's own table.
	negotiated
)

// addListPrice passes over a price of zero, which the clouds list for types that cannot be bought that way.
func (im *Importer) addListPrice(name string, p price) error {
	if !(p.amount >= 0) {
		return fmt.Errorf("%.100q: %g is not a price", name, p.amount)
	}
	if p.amount > 0 {
		im.addPrice(name, p)
	}
	return nil
}

func (im *Importer) addPrice(name string, p price) {
	im.prices[name] = append(im.prices[name], p)
	im.priceRegions[p.region] = true
}

// compareQuotes orders the quotes for one offering, the one that counts last.
// A price for one zone or region beats a general one, and a newer one beats an older.
func compareQuotes(a, b price) int {
	return cmp.Or(cmp.Compare(a.standing, b.standing), cmp.Compare(a.zone, b.zone), cmp.Compare(a.region, b.region), a.since.Compare(b.since))
}

// A quoteKey is the zone, or "" for any, and the capacity type that a quote is for.
type quoteKey struct{ zone, capacityType string }

type quotes map[quoteKey]price

// quotesFor returns the quotes that count for a type in a region.
func (im *Importer) quotesFor(name, region string) quotes {
	best, disputed := quotes{}, map[quoteKey]bool{}
	for _, p := range im.prices[name] {
		if p.region != "" && p.region != region {
			continue
		}
		key := quoteKey{p.zone, p.capacityType}
		held, ok := best[key]
		switch order := compareQuotes(p, held); {
		case !ok || order > 0:
			best[key], disputed[key] = p, false
		case order == 0 && p.amount != held.amount:
			held.amount = max(held.amount, p.amount)
			best[key], disputed[key] = held, true
		}
	}
	for _, differ := range disputed {
		if differ {
			im.notes.add("listed at several prices, so the highest is taken", name)
		}
	}
	return best
}

func (q quotes) at(zone, capacityType string) (price, bool) {
	zonal, hasZonal := q[quoteKey{zone, capacityType}]
	general, hasGeneral := q[quoteKey{"", capacityType}]
	if hasGeneral && (!hasZonal || compareQuotes(general, zonal) > 0) {
		return general, true
	}
	return zonal, hasZonal
}

func parseTime(field, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return t, fmt.Errorf("%s: %.100q is not a time such as 2026-01-31T00:00:00Z", field, text)
	}
	return t, nil
}
