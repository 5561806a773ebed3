package compile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodepack/nodepack/internal/bitset"
	"github.com/nodepack/nodepack/internal/solver"
)

// A class is the groups that compile to the same rules. Its sets index c.masks until the shapes are chosen.
type class struct {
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

// taintWeight makes PreferNoSchedule the last preference to go, so that such nodes are a last resort.
const taintWeight = spreadWeight + 1

// mask interns a set of targets.
func (c *Compiled) mask(set bitset.Set) int {
	c.scratch = set.AppendKey(c.scratch[:0])
	id, known := c.maskIndex[string(c.scratch)]
	if !known {
		id = len(c.masks)
		c.maskIndex[string(c.scratch)], c.masks = id, append(c.masks, set)
	}
	return id
}

// allowedFor returns the mask of the targets whose labels and taints suit a workload.
func (c *Compiled) allowedFor(w *workload) int {
	spec := &w.pod.Spec
	key := appendTolerations(appendMap(make([]byte, 0, 256), spec.NodeSelector), spec.Tolerations)
	if required := requiredTerms(spec); required != nil {
		key = appendMessage(key, required)
	}
	for _, v := range w.volumes {
		key = v.appendKey(append(key, 'v'))
	}
	keys := w.requiredKeys()
	key = appendStrings(append(key, 'k'), keys...)
	if id, known := c.allowedIndex[string(key)]; known {
		return id
	}
	set := c.selectedBy(spec).Keep(c.toleratedBy(spec.Tolerations)).Keep(c.available)
	if byDefaults := c.byDefaults(spec); byDefaults != nil {
		set.Keep(byDefaults)
	}
	for _, v := range w.volumes {
		set.Keep(c.reachedBy(v))
	}
	for _, topologyKey := range keys {
		set.Keep(c.having(topologyKey))
	}
	c.allowedIndex[string(key)] = c.mask(set)
	return c.allowedIndex[string(key)]
}

// requiredKeys lists the labels that a node must have for the workload's spread and affinity.
func (w *workload) requiredKeys() []string {
	var keys []string
	for _, r := range w.rules {
		if !r.soft && r.rule != solver.Cap {
			keys = append(keys, r.keys...)
		}
	}
	return keys
}

func (c *Compiled) buildClasses() {
	drafts, classes := make([]solver.Class, len(c.groups)), make([]class, len(c.groups))
	for i, g := range c.groups {
		drafts[i], classes[i] = c.draft(g)
	}
	// Only now are all counters known.
	// The merged classes overwrite the drafts that have been read.
	c.classes, c.problem.Classes = classes[:0], drafts[:0]
	index := make(map[string]int, len(c.groups))
	var key []byte
	for i, g := range c.groups {
		draft, cl := drafts[i], classes[i]
		draft.Feeds = c.appendFeeds(nil, &occupants{pickedBy: g.pickedBy, volumes: g.volumes, tokens: [][]token{g.tokens}}, nil)
		slices.Sort(draft.Feeds)
		key = appendInts(appendInts(appendInts(appendInts(key[:0], cl.mask, int(draft.Priority)), draft.Size...), draft.Owns...), draft.Feeds...)
		for _, w := range cl.wishes {
			key = appendStrings(appendInts(key, w.mask, w.counter), w.text)
		}
		id, known := index[string(key)]
		if !known {
			id, index[string(key)] = len(c.classes), len(c.classes)
			c.classes, c.problem.Classes = append(c.classes, cl), append(c.problem.Classes, draft)
		}
		c.classes[id].groups = append(c.classes[id].groups, g)
		c.problem.Classes[id].Count += len(g.pods)
	}
}

func (c *Compiled) draft(g *group) (solver.Class, class) {
	draft := solver.Class{Priority: g.priority, Size: c.sizeOf(g.requests, g.volumes)[:c.asked]}
	cl := class{mask: c.allowedFor(g.workload)}
	for _, t := range g.tokens {
		draft.Owns = append(draft.Owns, c.tokenCounter(t, g.tokens))
	}
	for _, v := range g.volumes {
		if v.isShared() {
			c.addSharedVolume(&draft, v)
		}
	}
	for _, b := range g.bans {
		draft.Owns = append(draft.Owns, c.banCounter(b))
	}
	for i := range g.rules {
		r := &g.rules[i]
		counters := c.topologyCounters(g.workload, r, slices.Contains(g.pickedBy, r.selector))
		if !r.soft {
			draft.Owns = append(draft.Owns, counters...)
			continue
		}
		w := wish{mask: c.mask(c.all), counter: counters[0], weight: r.weight, text: "preferred " + r.String()}
		if r.rule != solver.Cap {
			w.mask = c.mask(c.having(r.keys[0]))
		}
		cl.wishes = append(cl.wishes, w)
	}
	slices.Sort(draft.Owns)
	draft.Owns = slices.Compact(draft.Owns)
	if c.KeepPreferences {
		cl.wishes = append(cl.wishes, c.nodeWishes(g.workload, c.masks[cl.mask])...)
		slices.SortStableFunc(cl.wishes, func(a, b wish) int { return cmp.Compare(b.weight, a.weight) })
	}
	return draft, cl
}

// nodeWishes returns a workload's preferred node affinity, and its wish to avoid PreferNoSchedule taints.
func (c *Compiled) nodeWishes(w *workload, allowed bitset.Set) []wish {
	var wishes []wish
	if affinity := w.pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		for _, term := range affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			if text := describeTerms(term.Preference); text != "" {
				wishes = append(wishes, wish{c.mask(c.matchingTerm(&term.Preference)), solver.NoCounter, term.Weight, "preferred node affinity " + text})
			}
		}
	}
	for _, group := range c.untolerated(w.pod.Spec.Tolerations, true) {
		if group.targets.Meets(allowed) {
			wishes = append(wishes, wish{c.mask(c.all.Clone().Drop(group.targets)), solver.NoCounter, taintWeight,
				fmt.Sprintf("avoiding taint %s", group.taint.ToString())})
		}
	}
	return wishes
}
