package compile

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

type pool struct {
	constraints.Pool
	// allows holds the catalog's offerings that pass the requirements.
	allows bitset.Set
	// emptiedBy is the requirement that left none.
	emptiedBy string
	own       []ownLabel
	// minValues is what the options of each packing must span.
	minValues []constraints.Requirement
	resized   map[corev1.ResourceName]resized
}

// An ownLabel is a label that a pool defines through its requirements.
type ownLabel struct {
	key   string
	tests []constraints.Requirement
	// values holds the usual value first. listed is set if an In requirement names them all.
	values []string
	listed bool
}

// noLabel stands for a node without the label. No label can have this value.
const noLabel = "\x00"

// builtInKeys get their values from the offering, so a pool cannot define them.
var builtInKeys = []string{corev1.LabelTopologyZone, constraints.LabelCapacityType, corev1.LabelInstanceTypeStable, corev1.LabelOSStable}

// marketKeys have one value in a packing. So a least number of values is asked of the pool's offerings, and not of the options.
var marketKeys = []string{corev1.LabelTopologyZone, constraints.LabelCapacityType}

func (c *Catalog) newPool(given constraints.Pool, minOptions int) *pool {
	p := &pool{Pool: given, allows: bitset.Full(len(c.offerings.offers))}
	if minOptions > 1 {
		p.minValues = append(p.minValues, constraints.Requirement{Key: corev1.LabelInstanceTypeStable, MinValues: minOptions})
	}
	if p.Static {
		clear(p.allows)
	}
	narrow := func(r constraints.Requirement, fallback string) {
		if p.allows.Empty() {
			return
		}
		if p.overrides(r.Key) {
			if !r.Matches(p.label(r.Key), true) {
				clear(p.allows)
				p.emptiedBy = r.String()
			}
			return
		}
		col, passing := c.offerings.column(r.Key), bitset.New(len(c.offerings.offers))
		if col.mark(r, passing, 0, fallback); p.allows.Keep(passing).Empty() {
			if p.emptiedBy = r.String(); len(col.values) == 0 && fallback == noLabel {
				p.emptiedBy += ", a label that no type in the catalog has"
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(given.Labels)) {
		value := given.Labels[key]
		narrow(equals(key, value), value)
		// Where the catalog tells a fact, a pool's label selects the types that it is true of.
		if told := c.keyInCatalog(key); nodelabel.IsFact(told) && !slices.Contains(builtInKeys, told) && c.hasLabel(told) {
			narrow(equals(told, value), noLabel)
		}
	}
	var spans []constraints.Requirement
	for _, r := range given.Requirements {
		r.Key = c.keyInCatalog(r.Key)
		if r.MinValues > 1 && slices.Contains(marketKeys, r.Key) {
			spans = append(spans, r)
		} else if r.MinValues > 1 {
			p.minValues = append(p.minValues, r)
		}
		fixed := p.label(r.Key)
		if fixed != noLabel || nodelabel.IsFact(r.Key) || c.hasLabel(r.Key) {
			narrow(r, fixed)
		} else if i := slices.IndexFunc(p.own, func(l ownLabel) bool { return l.key == r.Key }); i >= 0 {
			p.own[i].tests = append(p.own[i].tests, r)
		} else {
			p.own = append(p.own, ownLabel{key: r.Key, tests: []constraints.Requirement{r}})
		}
	}
	for _, r := range spans {
		col, values := c.offerings.column(r.Key), sets.New[int32]()
		for offer := range p.allows.All() {
			values.Insert(col.id(offer))
		}
		if !p.allows.Empty() && values.Delete(-1).Len() < r.MinValues {
			clear(p.allows)
			p.emptiedBy = fmt.Sprintf("%d values of %s", r.MinValues, r.Key)
		}
	}
	for i := range p.own {
		if p.own[i].findValues(); len(p.own[i].values) == 0 {
			clear(p.allows)
			p.emptiedBy = p.own[i].tests[0].String()
		}
	}
	return p
}

func (c *Catalog) hasLabel(key string) bool { return len(c.offerings.column(key).values) > 0 }

// keyInCatalog returns the original of a copied label, unless the catalog has only the copy.
func (c *Catalog) keyInCatalog(key string) string {
	if original := nodelabel.Original(key); original != key && (c.hasLabel(original) || !c.hasLabel(key)) {
		return original
	}
	return key
}

// overrides reports whether the pool's image replaces a label of the catalog's.
func (p *pool) overrides(key string) bool { return key == corev1.LabelOSStable && p.OS != "" }

// label returns the value that the pool gives to every node, or noLabel.
func (p *pool) label(key string) string {
	if key == poolKey || key == constraints.LabelPool && !p.NodeGroup {
		return p.Name
	}
	if p.overrides(key) {
		return p.OS
	}
	if value, has := p.Labels[key]; has {
		return value
	}
	if p.marksProgress() && slices.Contains(progressKeys[:], key) {
		return "true"
	}
	return noLabel
}

// progressKeys are set to "true" on each of Karpenter's nodes as it comes up. Some DaemonSets wait for them.
var progressKeys = [...]string{cluster.LabelRegistered, cluster.LabelInitialized}

// marksProgress reports whether a pool, which may be unknown, gives its nodes the progressKeys.
// One that finds its members by other labels is not Karpenter's.
func (p *pool) marksProgress() bool { return p == nil || len(p.Members) == 0 }

func equals(key, value string) constraints.Requirement {
	return constraints.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}
}

func exists(key string) constraints.Requirement {
	return constraints.Requirement{Key: key, Operator: corev1.NodeSelectorOpExists}
}

func (l *ownLabel) accepts(value string) bool {
	return !slices.ContainsFunc(l.tests, func(r constraints.Requirement) bool { return !r.Matches(value, value != noLabel) })
}

// open reports whether pods can choose among values.
func (l *ownLabel) open() bool { return len(l.values) > 1 || !l.listed && !nodelabel.IsReserved(l.key) }

func (l *ownLabel) findValues() {
	candidates := []string{noLabel}
	if in := slices.IndexFunc(l.tests, func(r constraints.Requirement) bool { return r.Operator == corev1.NodeSelectorOpIn }); in >= 0 {
		candidates, l.listed = l.tests[in].Values, true
	} else if !nodelabel.IsReserved(l.key) {
		candidates = append(candidates, suggestedValues(l.tests)...)
	}
	for _, value := range candidates {
		if l.accepts(value) && !slices.Contains(l.values, value) && (l.listed || len(l.values) == 0) {
			l.values = append(l.values, value)
		}
	}
}

// valuesFor adds to an open-ended label's values those that the requirements of pods point to.
func (l *ownLabel) valuesFor(asked []constraints.Requirement) []string {
	if l.listed || nodelabel.IsReserved(l.key) {
		return l.values
	}
	more := slices.DeleteFunc(suggestedValues(slices.Concat(asked, l.tests)), func(value string) bool { return !l.accepts(value) || value == l.values[0] })
	slices.Sort(more)
	return slices.Concat(l.values, slices.Compact(more))
}

// suggestedValues returns values of which one passes the requirements, if any value can.
func suggestedValues(requirements []constraints.Requirement) []string {
	var values []string
	bounds, refused := []int64{0}, 0
	for _, r := range requirements {
		switch r.Operator {
		case corev1.NodeSelectorOpIn:
			values = append(values, r.Values...)
		case corev1.NodeSelectorOpNotIn:
			refused = max(refused, len(r.Values))
		default:
			for _, value := range r.Values {
				if bound, err := strconv.ParseInt(value, 10, 64); err == nil {
					bounds = append(bounds, bound)
				}
			}
		}
	}
	for _, bound := range bounds {
		for n := bound; n >= 0 && n <= bound+int64(refused)+1; n++ {
			values = append(values, strconv.FormatInt(n, 10))
		}
	}
	return values
}
