package compile

import (
	"cmp"
	"slices"

	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A class is the groups that compile to the same rules. Its sets index the masks until the shapes are chosen.
type class struct {
	solver.Class
	// groups is empty for a class that only keeps room, or makes the solver buy nodes.
	groups []*group
	mask   int
	wishes []wish
	// spreads describes its required spreads, once that is needed.
	spreads string
}

// A wish is a preference.
type wish struct {
	mask, counter int
	weight        int32
	text          string
}

// A rulebook is what the rules make of a request's pending pods.
type rulebook struct {
	request  *request
	targets  *targets
	layouts  layouts
	counters counters
	classes  []class
	// masks are the distinct sets of targets that classes use.
	masks                   []bitset.Set
	maskIndex, allowedIndex map[string]int
	scratch                 []byte
}

// A draft is one group's class in the making.
type draft struct {
	*rulebook
	*group
	class *class
	// allowed holds the targets that pass the filters.
	allowed bitset.Set
	marks   []mark
}

func newRulebook(r *request, t *targets) *rulebook {
	b := &rulebook{
		request: r, targets: t, maskIndex: map[string]int{}, allowedIndex: map[string]int{},
		layouts:  newLayouts(t),
		counters: counters{index: map[counterKey]int{}, fedBy: map[mark][]int{}},
	}
	b.classes = make([]class, len(r.groups))
	marks, d := make([][]mark, len(r.groups)), &draft{rulebook: b}
	for i, g := range whileWanted(r.Input, r.groups) {
		d.group, d.class, d.marks = g, &b.classes[i], nil
		d.fillIn()
		marks[i] = d.marks
	}
	// Only now are all counters known.
	for i := range b.classes {
		b.classes[i].Feeds = b.counters.appendFeeds(nil, marks[i])
		slices.Sort(b.classes[i].Feeds)
	}
	b.mergeClasses()
	if r.abandoned() == nil { // or some classes are blank
		b.orderByContent()
	}
	b.keepMinNodes()
	b.reserve()
	return b
}

func (d *draft) fillIn() {
	cl := d.class
	cl.Priority, cl.Size = d.request.solverPriority(d.workload), d.request.sizeOf(d.requests)[:d.request.asked]
	cl.mask = d.allowedFor(d.workload)
	d.allowed = d.masks[cl.mask]
	d.constrain()
	slices.Sort(cl.Owns)
	cl.Owns = slices.Compact(cl.Owns)
	// Of equal weights, a wish about nodes is dropped before one about other pods.
	aboutNodes := func(w wish) int { return oneIf(w.counter == solver.NoCounter) }
	slices.SortStableFunc(cl.wishes, func(a, b wish) int { return cmp.Or(cmp.Compare(b.weight, a.weight), aboutNodes(a)-aboutNodes(b)) })
}

func (d *draft) own(counters ...int) { d.class.Owns = append(d.class.Owns, counters...) }

func (d *draft) wish(targets bitset.Set, counter int, weight int32, text string) {
	d.class.wishes = append(d.class.wishes, wish{d.mask(targets), counter, weight, text})
}

// mergeClasses joins the groups' classes that came out equal.
func (b *rulebook) mergeClasses() {
	drafts, index := b.classes, make(map[string]int, len(b.classes))
	b.classes = drafts[:0]
	for i, cl := range drafts {
		key := appendInts(appendInts(b.scratch[:0], cl.mask, int(cl.Priority)), cl.Size...)
		key = appendInts(appendInts(key, cl.Owns...), cl.Feeds...)
		for _, w := range cl.wishes {
			key = appendStrings(appendInts(key, w.mask, w.counter), w.text)
		}
		b.scratch = key
		id, known := index[string(key)]
		if !known {
			id, index[string(key)], b.classes = len(b.classes), len(b.classes), append(b.classes, cl)
		}
		g := b.request.groups[i]
		b.classes[id].groups = append(b.classes[id].groups, g)
		b.classes[id].Count += len(g.pods)
	}
}

// mask interns a set of targets.
func (b *rulebook) mask(set bitset.Set) int {
	b.scratch = set.AppendKey(b.scratch[:0])
	id, known := b.maskIndex[string(b.scratch)]
	if !known {
		id = len(b.masks)
		b.maskIndex[string(b.scratch)], b.masks = id, append(b.masks, set)
	}
	return id
}

// allowedFor returns the mask of the available targets that pass a workload's filters.
func (b *rulebook) allowedFor(w *workload) int {
	b.scratch = appendFilterKey(b.scratch[:0], w)
	if id, known := b.allowedIndex[string(b.scratch)]; known {
		return id
	}
	key, set := string(b.scratch), b.targets.available.Clone()
	for _, f := range b.targets.filtersOf(w) {
		f.apply(set)
	}
	b.allowedIndex[key] = b.mask(set)
	return b.allowedIndex[key]
}

// perNode reports whether a counter takes each node as its own domain.
func (b *rulebook) perNode(counter int) bool {
	return b.layouts.list[b.counters.list[counter].layout].perNode
}

// demand returns the most that any node could be asked for, and the least that any pod needs.
func (b *rulebook) demand() (total, least []int64) {
	total, least = make([]int64, b.request.asked), slices.Clone(b.classes[0].Size)
	for i := range b.classes {
		cl := &b.classes[i]
		for d, amount := range cl.Size {
			total[d], least[d] = plus(total[d], times(amount, cl.Count)), min(least[d], amount)
		}
		for _, share := range cl.Shares {
			total[share.Dim] += share.Amount
		}
	}
	return total, least
}

// wantedMasks returns the masks that classes require, as against those that they prefer.
func (b *rulebook) wantedMasks() bitset.Set {
	wanted := bitset.New(len(b.masks))
	for i := range b.classes {
		wanted.Add(b.classes[i].mask)
	}
	return wanted
}

// pods yields each pending pod that has a class, with that class.
func (b *rulebook) pods(yield func(class int, p pending) bool) {
	for id := range b.classes {
		for _, g := range b.classes[id].groups {
			for _, p := range g.pods {
				if !yield(id, p) {
					return
				}
			}
		}
	}
}
