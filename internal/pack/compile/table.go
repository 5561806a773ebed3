package compile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// An offer is an offering of a type, set up by a pool.
type offer struct {
	price             float64
	machine, offering int32
	// setup indexes the table's setups, and is negative for a bare offering.
	setup int32
	// market is shared by offers that differ in instance type only.
	market int32
}

// A setup is a pool with a value chosen for each label of its own.
type setup struct {
	*pool
	chosen map[string]string
	// invented lists the chosen keys whose value the pool does not name.
	invented []string
}

// A table lists offers, cheapest first, and reads their labels by column.
type table struct {
	catalog *Catalog
	offers  []offer
	setups  []setup
	// markets lists the offers of each market.
	markets [][]int32
	// unavailable lists the offers that the catalog marks so.
	unavailable []int

	mutex   sync.Mutex
	columns map[string]*column
	// blank is the column of every label that no offer has.
	blank *column
}

const (
	maxOffers = 5_000_000
	// maxColumns bounds what a table remembers, since pods can name any number of labels.
	maxColumns = 10_000
)

// newTable crosses pools and offerings. A pool's own label takes its usual value, unless asked has the key.
func (c *Catalog) newTable(asked map[string][]constraints.Requirement) (*table, error) {
	t, count := &table{catalog: c}, 0
	for _, p := range c.pools {
		setups, offerings := []setup{{pool: p}}, p.allows.Count()
		for i := 0; i < len(p.own) && offerings > 0; i++ {
			values := p.own[i].values[:1]
			if requirements, read := asked[p.own[i].key]; read {
				values = p.own[i].valuesFor(requirements)
			}
			if count+len(setups)*len(values)*offerings > maxOffers {
				return nil, fmt.Errorf("pool %q: requirements: the values of %s make more than the limit of %d offerings", p.Name, p.own[i].key, maxOffers)
			}
			setups = withEachValue(setups, &p.own[i], values)
		}
		if count += len(setups) * offerings; count > maxOffers {
			return nil, fmt.Errorf("pool %q: all pools together allow more than the limit of %d offerings", p.Name, maxOffers)
		}
		t.setups = append(t.setups, setups...)
	}
	t.offers = make([]offer, 0, count)
	zones, capacityTypes := c.offerings.column(corev1.LabelTopologyZone), c.offerings.column(constraints.LabelCapacityType)
	// markets holds, for a zone and a capacity type, each setup's market or -1.
	markets := map[[2]int32][]int32{}
	for i, o := range c.offerings.offers {
		var bySetup []int32
		for s := range t.setups {
			if !t.setups[s].allows.Has(i) {
				continue
			}
			if key := [2]int32{zones.id(i), capacityTypes.id(i)}; bySetup == nil {
				if bySetup = markets[key]; bySetup == nil {
					bySetup = slices.Repeat([]int32{-1}, len(t.setups))
					markets[key] = bySetup
				}
			}
			if bySetup[s] < 0 {
				bySetup[s], t.markets = int32(len(t.markets)), append(t.markets, nil)
			}
			market := bySetup[s]
			o.setup, o.market = int32(s), market
			if c.offering(o).Unavailable {
				t.unavailable = append(t.unavailable, len(t.offers))
			}
			t.markets[market], t.offers = append(t.markets[market], int32(len(t.offers))), append(t.offers, o)
		}
	}
	return t, nil
}

func withEachValue(setups []setup, label *ownLabel, values []string) []setup {
	var more []setup
	for _, s := range setups {
		for _, value := range values {
			next := s
			if value != noLabel {
				next.chosen = map[string]string{label.key: value}
				maps.Copy(next.chosen, s.chosen)
			}
			if !label.listed {
				next.invented = append([]string{label.key}, s.invented...)
			}
			more = append(more, next)
		}
	}
	return more
}

func (t *table) setupOf(i int) *setup { return &t.setups[t.offers[i].setup] }

func (t *table) typeOf(i int) *instancetype.InstanceType {
	return &t.catalog.types[t.offers[i].machine]
}

func (t *table) offeringOf(i int) *instancetype.Offering { return t.catalog.offering(t.offers[i]) }

// column returns the offers' values of a label.
func (t *table) column(key string) *column {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if col := t.columns[key]; col != nil {
		return col
	}
	col := t.readColumn(key)
	if len(col.values) == 0 {
		t.blank = cmp.Or(t.blank, col)
		col = t.blank
	}
	if t.columns == nil || len(t.columns) >= maxColumns {
		t.columns = map[string]*column{}
	}
	t.columns[key] = col
	return col
}

func (t *table) readColumn(key string) *column {
	const unread = -2
	col, bySetup := newColumn(len(t.offers)), make([]int32, len(t.setups))
	for s := range t.setups {
		value, chosen := t.setups[s].chosen[key]
		if !chosen {
			value = t.setups[s].label(key)
		}
		bySetup[s] = col.intern(value)
	}
	onOfferings := t.catalog.offeringsHaveLabels || key == corev1.LabelTopologyZone || key == constraints.LabelCapacityType
	// byType is read only if some offering lacks the label. ids translates its ids, after one for no label.
	var byType *column
	var ids []int32
	for i, o := range t.offers {
		id := int32(-1)
		if onOfferings {
			id = col.intern(t.offeringLabel(o, key))
		}
		if id < 0 {
			if byType == nil {
				byType = t.catalog.typeColumn(key)
				ids = slices.Repeat([]int32{unread}, len(byType.values)+1)
			}
			translated := &ids[byType.id(int(o.machine))+1]
			if *translated == unread {
				*translated = col.intern(byType.value(int(o.machine)))
			}
			id = *translated
		}
		if o.setup >= 0 && (id < 0 || key == constraints.LabelPool || t.setups[o.setup].overrides(key)) {
			id = bySetup[o.setup]
		}
		col.ids[i] = id
	}
	return col
}

func (t *table) offeringLabel(o offer, key string) string {
	offering := t.catalog.offering(o)
	switch {
	case key == corev1.LabelTopologyZone && offering.Zone != "":
		return offering.Zone
	case key == constraints.LabelCapacityType && offering.CapacityType != "":
		return offering.CapacityType
	case len(offering.Labels) > 0:
		if value, has := offering.Labels[key]; has {
			return value
		}
	}
	return noLabel
}

// typeColumn returns the instance types' values of a label.
func (c *Catalog) typeColumn(key string) *column {
	if col := c.poolColumns[key]; col != nil {
		return col
	}
	if key == corev1.LabelHostname || key == nameKey || key == constraints.LabelPool {
		return &column{ids: slices.Repeat([]int32{-1}, len(c.types))} // a type cannot set these
	}
	return c.readTypeColumns([]string{key})[0]
}

// readTypeColumns reads several labels in one pass, since most of the time goes into fetching each type's map from memory.
func (c *Catalog) readTypeColumns(keys []string) []*column {
	columns := lo.Map(keys, func(string, int) *column { return newColumn(len(c.types)) })
	for i := range c.types {
		for k, key := range keys {
			value, has := c.types[i].Labels[key]
			switch {
			case key == corev1.LabelInstanceTypeStable:
				value = c.types[i].Name
			case !has && key == corev1.LabelOSStable:
				value = string(corev1.Linux)
			case !has:
				value = noLabel
			}
			columns[k].ids[i] = columns[k].intern(value)
		}
	}
	return columns
}

// readPoolColumns reads the labels of instance types that pools ask about.
func (c *Catalog) readPoolColumns(pools []constraints.Pool) {
	const mostKeys = 32
	var keys []string
	for i := range pools {
		keys = slices.AppendSeq(keys, maps.Keys(pools[i].Labels))
		for _, r := range pools[i].Requirements {
			keys = append(keys, r.Key)
		}
	}
	keys = lo.Without(lo.Uniq(keys), corev1.LabelTopologyZone, constraints.LabelCapacityType, constraints.LabelPool)
	keys = keys[:min(len(keys), mostKeys)]
	c.poolColumns = make(map[string]*column, len(keys))
	for k, col := range c.readTypeColumns(keys) {
		c.poolColumns[keys[k]] = col
	}
}
