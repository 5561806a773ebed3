package compile

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/model/units"
)

// nameKey reads a node's name as if it were a label, and unnamed is the name of every new node:
// present, and equal to nothing that a pod can list.
const (
	nameKey = "\x00name"
	unnamed = "\x00new"
	// poolKey reads an offer's pool as if it were a label.
	poolKey = "\x00pool"
)

// targets answers which offers and nodes have which labels and taints, for one call.
type targets struct {
	// catalog is the table's, with what it has learned.
	catalog *Catalog
	table   *table
	nodes   []*node
	size    int
	all     bitset.Set
	// available holds those that can take pods at all.
	available bitset.Set
	stocks    *stocks

	learned     map[string]*column
	nodeColumns map[string]*column
	matches     map[string]bitset.Set
	tolerated   map[string]bitset.Set
	taints      taints
	// aliases are the old label names that new nodes must be given.
	aliases []string
	// keys lists all label keys, once a typo needs them.
	keys []string
	// wanted collects what is read of the pools' open labels.
	wanted map[string][]constraints.Requirement
}

func newTargets(catalog *Catalog, t *table, nodes []*node, unavailable []model.Offering) *targets {
	size := len(t.offers) + len(nodes)
	targets := &targets{catalog: catalog, table: t, nodes: nodes, size: size, all: bitset.Full(size),
		learned: map[string]*column{}, nodeColumns: map[string]*column{},
		matches: map[string]bitset.Set{}, tolerated: map[string]bitset.Set{}}
	targets.groupTaints()
	targets.findAvailable(unavailable)
	return targets
}

func (t *targets) findAvailable(unavailable []model.Offering) {
	t.available = t.all.Clone()
	for _, i := range t.table.unavailable {
		t.available.Remove(i)
	}
	// Each offer is looked up once for each way in which the list leaves fields empty.
	type given struct{ instanceType, zone, capacityType bool }
	patterns := lo.GroupBy(unavailable, func(o model.Offering) given { return given{o.InstanceType != "", o.Zone != "", o.CapacityType != ""} })
	for fields, list := range patterns {
		gone := lo.Keyify(list)
		for i := range t.table.offers {
			offering := t.table.offeringOf(i)
			if lo.HasKey(gone, model.Offering{
				InstanceType: lo.Ternary(fields.instanceType, t.table.typeOf(i).Name, ""),
				Zone:         lo.Ternary(fields.zone, offering.Zone, ""),
				CapacityType: lo.Ternary(fields.capacityType, offering.CapacityType, ""),
			}) {
				t.available.Remove(i)
			}
		}
	}
	for i, n := range t.nodes {
		if n.closed {
			t.available.Remove(t.offerCount() + i)
		}
	}
}

func (t *targets) offerCount() int { return len(t.table.offers) }

// node returns the running or launching node that a target is, or nil for an offer.
func (t *targets) node(target int) *node {
	if target < t.offerCount() {
		return nil
	}
	return t.nodes[target-t.offerCount()]
}

func (t *targets) describe(target int) string {
	if n := t.node(target); n != nil {
		return fmt.Sprintf("node %q", n.name)
	}
	return fmt.Sprintf("%s in pool %q", t.table.typeOf(target).Name, t.table.setupOf(target).Name)
}

// zoneLoads returns the CPU capacity of the existing nodes in each zone.
func (t *targets) zoneLoads() map[string]int64 {
	load := map[string]int64{}
	for _, n := range t.nodes {
		zone := n.labels[corev1.LabelTopologyZone]
		load[zone] = plus(load[zone], units.Amount(corev1.ResourceCPU, n.capacity[corev1.ResourceCPU]))
	}
	return load
}

// offerColumn returns the offers' values of a label that a rule reads.
func (t *targets) offerColumn(r constraints.Requirement) *column {
	col := t.learnedColumn(r.Key)
	if col == nil {
		col = t.table.column(r.Key)
	}
	if stable := nodelabel.Original(r.Key); len(col.values) == 0 && stable != r.Key {
		if col = t.table.column(stable); !slices.Contains(t.aliases, r.Key) {
			t.aliases = append(t.aliases, r.Key)
		}
		r.Key = stable
	}
	for _, p := range t.table.catalog.pools {
		if slices.ContainsFunc(p.own, func(l ownLabel) bool { return l.key == r.Key && l.open() }) {
			if t.wanted == nil {
				t.wanted = map[string][]constraints.Requirement{}
			}
			t.wanted[r.Key] = append(t.wanted[r.Key], r)
			break
		}
	}
	return col
}

func (t *targets) nodeColumn(key string) *column {
	col := t.nodeColumns[key]
	if col == nil {
		col = newColumn(len(t.nodes))
		for i, n := range t.nodes {
			col.ids[i] = col.intern(n.label(key))
		}
		t.nodeColumns[key] = col
	}
	return col
}

// matching returns the targets that pass a requirement. The caller must not change the set.
func (t *targets) matching(r constraints.Requirement) bitset.Set {
	key := string(appendStrings(appendStrings(nil, r.Key, string(r.Operator)), r.Values...))
	set, known := t.matches[key]
	if !known {
		set = t.evaluate(r)
		t.matches[key] = set
	}
	return set
}

func (t *targets) evaluate(r constraints.Requirement) bitset.Set {
	set, fallback := bitset.New(t.size), noLabel
	if r.Key == nameKey || r.Key == corev1.LabelHostname {
		fallback = unnamed
	}
	t.offerColumn(r).mark(r, set, 0, fallback)
	t.nodeColumn(r.Key).mark(r, set, t.offerCount(), noLabel)
	return set
}

func (t *targets) having(key string) bitset.Set {
	return t.matching(exists(key))
}

// offersIn returns a pool's offers, as a new set.
func (t *targets) offersIn(p *pool) bitset.Set {
	set := bitset.New(t.size)
	for _, offer := range t.table.column(poolKey).rowsOf(p.Name) {
		set.Add(int(offer))
	}
	return set
}

// specOf says how to launch an offer, with the labels that a launcher must add.
func (t *targets) specOf(offer int) model.Spec {
	offering := t.table.offeringOf(offer)
	spec := model.Spec{
		Pool:     t.table.setupOf(offer).Name,
		Offering: model.Offering{InstanceType: t.table.typeOf(offer).Name, Zone: offering.Zone, CapacityType: offering.CapacityType},
	}
	set := func(key, value string) {
		if spec.Labels == nil {
			spec.Labels = map[string]string{}
		}
		spec.Labels[key] = value
	}
	for key, value := range t.table.setupOf(offer).chosen {
		set(key, value)
	}
	for _, alias := range t.aliases {
		if value := t.table.column(nodelabel.Original(alias)).value(offer); value != noLabel {
			set(alias, value)
		}
	}
	return spec
}
