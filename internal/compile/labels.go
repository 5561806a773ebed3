package compile

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/bitset"
)

// stableKeys maps the names that other components copy from a stable label. A new node gets one if a rule reads it.
var stableKeys = map[string]string{
	"beta.kubernetes.io/os":             corev1.LabelOSStable,
	"beta.kubernetes.io/arch":           corev1.LabelArchStable,
	corev1.LabelInstanceType:            corev1.LabelInstanceTypeStable,
	corev1.LabelFailureDomainBetaZone:   corev1.LabelTopologyZone,
	corev1.LabelFailureDomainBetaRegion: corev1.LabelTopologyRegion,
	"topology.ebs.csi.aws.com/zone":     corev1.LabelTopologyZone,
}

func stableKey(key string) string {
	if stable, old := stableKeys[key]; old {
		return stable
	}
	return key
}

// nameKey reads a node's name as if it were a label, and unnamed is the name of every new node:
// present, and equal to nothing that a pod can list.
const (
	nameKey = "\x00name"
	unnamed = "\x00new"
)

// targets answers which offers and nodes have which labels and taints, for one call.
type targets struct {
	table    *table
	existing []*node
	size     int
	all      bitset.Set

	nodeColumns map[string]*column
	matches     map[string]bitset.Set
	tolerated   map[string]bitset.Set
	taintGroups []taintGroup
	// aliases are the old label names that new nodes must be given.
	aliases []string
	// wanted collects what is read of the pools' open labels.
	wanted map[string][]constraints.Requirement
}

func newTargets(t *table, nodes []*node) *targets {
	size := len(t.offers) + len(nodes)
	targets := &targets{table: t, existing: nodes, size: size, all: bitset.Full(size),
		nodeColumns: map[string]*column{}, matches: map[string]bitset.Set{}, tolerated: map[string]bitset.Set{}}
	targets.groupTaints()
	return targets
}

func (t *targets) offerCount() int { return len(t.table.offers) }

// offerColumn returns the offers' values of a label that a rule reads.
func (t *targets) offerColumn(r constraints.Requirement) *column {
	col := t.table.column(r.Key)
	if stable := stableKey(r.Key); len(col.values) == 0 && stable != r.Key {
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
		col = newColumn(len(t.existing))
		for i, n := range t.existing {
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
	return t.matching(constraints.Requirement{Key: key, Operator: corev1.NodeSelectorOpExists})
}

// offersOf returns the offers whose setup passes a test.
func (t *targets) offersOf(passes func(*setup) bool) bitset.Set {
	passing := make([]bool, len(t.table.setups))
	for s := range passing {
		passing[s] = passes(&t.table.setups[s])
	}
	set := bitset.New(t.size)
	if slices.Contains(passing, true) {
		for i, o := range t.table.offers {
			if passing[o.setup] {
				set.Add(i)
			}
		}
	}
	return set
}

// labelsFor returns the labels that a launcher must add to a node of the offer.
func (t *targets) labelsFor(offer int) map[string]string {
	var labels map[string]string
	set := func(key, value string) {
		if labels == nil {
			labels = map[string]string{}
		}
		labels[key] = value
	}
	for key, value := range t.table.setupOf(offer).chosen {
		set(key, value)
	}
	for _, alias := range t.aliases {
		if value := t.table.column(stableKey(alias)).value(offer); value != noLabel {
			set(alias, value)
		}
	}
	return labels
}
