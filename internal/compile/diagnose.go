package compile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/bitset"
	"github.com/nodepack/nodepack/internal/solver"
)

// A Diagnosis shows how a pod's rules narrow the targets.
type Diagnosis struct {
	Steps []Step
	// Suggestions are changes that would get the pod past the rule that left nothing.
	Suggestions []string
	fault       *fault
}

// A Step is what is left after one rule.
type Step struct {
	Rule          string
	Offers, Nodes int
}

// Diagnose applies a pending pod's rules one by one. It returns nil for any other pod.
func (c *Compiled) Diagnose(pod string, usage *Usage) *Diagnosis {
	has := func(pods []pending) bool {
		_, found := slices.BinarySearchFunc(pods, pending{name: pod}, byName)
		return found
	}
	for id, cl := range c.classes {
		for _, g := range cl.groups {
			if has(g.pods) {
				return &c.diagnose(id, g, usage).Diagnosis
			}
		}
	}
	return nil
}

type diagnosis struct {
	Diagnosis
	c     *Compiled
	usage *Usage
	id    int
	group *group
	left  bitset.Set
	// noOffer says why nothing could be bought, if that was so before the nodes ran out too.
	noOffer string
}

func (c *Compiled) diagnose(id int, g *group, usage *Usage) *diagnosis {
	d := &diagnosis{c: c, usage: usage, id: id, group: g, left: c.all.Clone()}
	d.narrow("available in a pool", c.available, d.nothingOnOffer)
	d.narrowByLabels()
	d.narrowByRoom()
	d.narrowByResidents()
	d.narrowByMarket()
	if d.fault == nil {
		d.blameOtherPods()
	}
	return d
}

// narrow applies one rule. If that leaves nothing to buy, or nothing at all, explain says why from what was left before.
func (d *diagnosis) narrow(rule string, passing bitset.Set, explain func() *fault) {
	if d.fault != nil {
		return
	}
	after := d.left.And(passing)
	step := Step{Rule: rule, Nodes: after.Count()}
	for target := range after.All() {
		if target >= d.c.offerCount() {
			break
		}
		step.Offers, step.Nodes = step.Offers+1, step.Nodes-1
	}
	d.Steps = append(d.Steps, step)
	switch {
	case step.Offers+step.Nodes == 0:
		if d.fault = explain(); d.noOffer != "" {
			d.fault.reason += "; nothing can be bought: " + d.noOffer
		}
	case step.Offers == 0 && d.noOffer == "":
		d.noOffer = explain().reason
	}
	d.left = after
}

func (d *diagnosis) suggest(suggestion string) {
	if suggestion != "" && !slices.Contains(d.Suggestions, suggestion) {
		d.Suggestions = append(d.Suggestions, suggestion)
	}
}

func (d *diagnosis) nothingOnOffer() *fault {
	for _, p := range d.c.catalog.pools {
		if p.emptiedBy != "" {
			return &fault{cause: CauseNoOffering, reason: fmt.Sprintf("no pool has an available offering; in pool %q none passes %s", p.Name, p.emptiedBy)}
		}
	}
	return &fault{cause: CauseNoOffering, reason: "no pool has an available offering"}
}

func (d *diagnosis) narrowByLabels() {
	c, spec := d.c, &d.group.pod.Spec
	unmatched := func(cause Cause, rule string, terms ...corev1.NodeSelectorTerm) func() *fault {
		return func() *fault {
			reason := "no pool or node" + d.restriction() + " matches its " + rule
			if hint := d.hintAtLabels(terms); hint != "" {
				reason += " (" + hint + ")"
			}
			return &fault{cause: cause, reason: reason}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		rule, r := "node selector "+key+"="+spec.NodeSelector[key], equals(key, spec.NodeSelector[key])
		term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: r.Operator, Values: r.Values}}}
		d.narrow(rule, c.matching(r), unmatched(CauseNodeSelector, rule, term))
	}
	if required := requiredTerms(spec); required != nil {
		rule := "node affinity " + describeTerms(required.NodeSelectorTerms...)
		d.narrow(rule, c.matchingAny(required.NodeSelectorTerms), unmatched(CauseNodeSelector, rule, required.NodeSelectorTerms...))
	}
	if byDefaults := c.byDefaults(spec); byDefaults != nil {
		d.narrow("the pools' default labels", byDefaults, func() *fault {
			d.suggest("Select the label that the pool has a default for, such as kubernetes.io/arch.")
			return &fault{cause: CauseNodeSelector, reason: "the offerings that it selects lack their pool's default labels, which it does not override"}
		})
	}
	for _, group := range c.untolerated(spec.Tolerations, false) {
		if taint := group.taint.ToString(); group.targets.Meets(d.left) {
			d.narrow("taint "+taint, c.all.Clone().Drop(group.targets), func() *fault {
				d.suggest("Add a toleration for " + taint + ".")
				return &fault{cause: CauseTaints, reason: "it does not tolerate the taint " + taint}
			})
		}
	}
	for _, v := range d.group.volumes {
		if v.terms != nil || v.zoneLabels != nil {
			d.narrow(describeVolume(v), c.reachedBy(v), unmatched(CauseVolumes, strings.TrimPrefix(describeVolume(v), "a "), v.terms...))
		}
	}
	for _, key := range d.group.requiredKeys() {
		term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpExists}}}
		d.narrow("topology key "+key, c.having(key), unmatched(CauseTopology, "topology key "+key, term))
	}
}

func (d *diagnosis) restriction() string {
	if slices.Equal(d.left, d.c.available) {
		return ""
	}
	return " that passes its other rules"
}

// roomAt fills in what the plan leaves of a node, or what a new node would have.
func (d *diagnosis) roomAt(target int, room []int64) {
	c := d.c
	if target < c.offerCount() {
		if !c.roomOf(target, room) {
			clear(room)
		}
		return
	}
	shape := c.problem.Offers + target - c.offerCount()
	copy(room, c.problem.Shapes[shape].Room)
	for dim, amount := range d.usage.used[shape] {
		room[dim] -= amount
	}
}

func (d *diagnosis) narrowByRoom() {
	c, size := d.c, d.c.problem.Classes[d.id].Size
	fitting, room := bitset.New(c.size), make([]int64, len(c.dims))
	nearest, nearestGap := -1, 0.0
	for target := range d.left.All() {
		d.roomAt(target, room)
		gap := 0.0
		for dim, amount := range size {
			if amount > room[dim] {
				gap += float64(amount-room[dim]) / float64(amount)
			}
		}
		if gap == 0 {
			fitting.Add(target)
		} else if nearest < 0 || gap < nearestGap {
			nearest, nearestGap = target, gap
		}
	}
	d.narrow("room for "+d.describeSize(size, nil), fitting, func() *fault {
		d.roomAt(nearest, room)
		f, short := &fault{cause: CauseVolumes}, func(dim int) bool { return size[dim] > room[dim] }
		for dim, amount := range size {
			if name := c.dims[dim].resource; name != "" && short(dim) {
				f.cause, f.shortfalls = CauseResources, append(f.shortfalls, Shortfall{name, quantityOf(name, amount), quantityOf(name, room[dim])})
			}
		}
		f.reason = fmt.Sprintf("it asks for %s, and the nearest, %s, has room for %s", d.describeSize(size, short), c.describeTarget(nearest), d.describeSize(room[:len(size)], short))
		d.suggest(fmt.Sprintf("Lower its requests to %s, which fits %s, or allow a larger instance type.", d.describeSize(room[:len(size)], short), c.describeTarget(nearest)))
		return f
	})
}

// describeSize lists the chosen dimensions, or else those that are asked for beside the pod slot.
func (d *diagnosis) describeSize(size []int64, chosen func(dim int) bool) string {
	var parts []string
	for i, amount := range size {
		dim := d.c.dims[i]
		if chosen != nil && chosen(i) || chosen == nil && amount > 0 && dim.resource != corev1.ResourcePods {
			parts = append(parts, describeAmount(cmp.Or(dim.resource, corev1.ResourceName("volumes of "+dim.driver)), amount))
		}
	}
	return cmp.Or(joinWords(parts), "one pod")
}

func (c *Compiled) describeTarget(target int) string {
	if target >= c.offerCount() {
		return fmt.Sprintf("node %q", c.nodes[target-c.offerCount()].name)
	}
	return fmt.Sprintf("%s in pool %q", c.catalog.types[c.table.offers[target].machine].Name, c.table.setupOf(target).Name)
}

// narrowByResidents applies the per-node caps that bound and DaemonSet pods already fill.
func (d *diagnosis) narrowByResidents() {
	c, class := d.c, &d.c.problem.Classes[d.id]
	for _, k := range class.Owns {
		counter := &c.counters[k]
		if counter.rule != solver.Cap || !c.problem.Layouts[counter.layout].PerNode {
			continue
		}
		free, self := d.left.Clone(), oneIf(slices.Contains(class.Feeds, k))
		for target := range d.left.All() {
			var residents []solver.Count
			if target < c.offerCount() {
				residents = c.kinds[c.kindOf[target]].residents
			} else {
				residents = c.problem.Shapes[c.problem.Offers+target-c.offerCount()].Residents
			}
			if slices.ContainsFunc(residents, func(r solver.Count) bool { return r.Of == k && r.N+self > counter.max }) {
				free.Remove(target)
			}
		}
		d.narrow(counter.String(), free, func() *fault {
			return &fault{cause: counter.cause, reason: "on every node that it could use, a running or DaemonSet pod clashes with its " + strings.TrimPrefix(counter.String(), "the ")}
		})
	}
}

func (d *diagnosis) narrowByMarket() {
	c := d.c
	affordable, flexible := d.left.Clone(), d.left.Clone()
	spanned := map[int32]bool{}
	var blocker solver.Charge
	var blocked, rigid int
	for target := range d.left.All() {
		if target >= c.offerCount() {
			break
		}
		charges := c.appendCharges(nil, target)
		if over := exceeded(charges, nil, 1, d.usage.headroom); over >= 0 {
			if affordable.Remove(target); blocker.Amount == 0 {
				blocker, blocked = charges[over], target
			}
			continue
		}
		if market := c.table.offers[target].market; len(c.table.setupOf(target).minValues) > 0 {
			if _, known := spanned[market]; !known {
				load := c.cargoOf(target, []solver.Count{{Of: d.id, N: 1}}, c.problem.Classes[d.id].Size)
				spanned[market] = c.spans(&load, c.alternatives(&load, d.usage.headroom))
			}
			if !spanned[market] {
				flexible.Remove(target)
				rigid = target
			}
		}
	}
	if len(c.limits) > 0 {
		d.narrow("limits", affordable, func() *fault {
			l, left := &c.limits[blocker.Limit], d.usage.headroom[blocker.Limit]
			d.suggest(fmt.Sprintf("Raise the limit of %s by %s.", l.owner, describeAmount(l.resource, blocker.Amount-left)))
			return &fault{cause: CauseLimits, reason: fmt.Sprintf("%s allows %s and has %s left, but the cheapest node for it, %s, takes %s", l.owner,
				describeAmount(l.resource, l.amount), describeAmount(l.resource, left), c.describeTarget(blocked), describeAmount(l.resource, blocker.Amount))}
		})
	}
	if len(spanned) > 0 {
		d.narrow("the least number of options", flexible, func() *fault {
			var needs []string
			for _, r := range c.table.setupOf(rigid).minValues {
				needs = append(needs, fmt.Sprintf("%d values of %s", r.MinValues, r.Key))
			}
			d.suggest("Lower minValues or the least number of options, or allow more instance types.")
			return &fault{cause: CauseMinValues, reason: fmt.Sprintf("the instance types that hold it do not span %s, as pool %q needs", joinWords(needs), c.table.setupOf(rigid).Name)}
		})
	}
}

// blameOtherPods explains a pod that some node would take if it were the only one.
func (d *diagnosis) blameOtherPods() {
	c, class := d.c, &d.c.problem.Classes[d.id]
	d.fault = &fault{cause: CauseResources, reason: "the room that it could use went to other pods"}
	var own, others []string
	for _, k := range slices.Concat(class.Owns, class.Feeds) {
		counter := &c.counters[k]
		rule := counter.String()
		if counter.soft || slices.Contains(own, rule) {
			continue
		}
		// With a node still on offer, a cap on single nodes is not the obstacle.
		if d.noOffer == "" && c.problem.Layouts[counter.layout].PerNode && counter.rule != solver.Affinity {
			continue
		}
		if len(own)+len(others) == 0 {
			d.fault.cause = counter.cause
		}
		if slices.Contains(class.Owns, k) {
			own = append(own, rule)
		} else {
			others = append(others, rule)
		}
	}
	switch {
	case own != nil:
		d.fault.reason = "with the other pods in place, no node that it could use meets its " + joinWords(own)
	case others != nil:
		d.fault.reason = "wherever it could go, it would break other pods' " + joinWords(others[:min(3, len(others))])
	case len(c.limits) > 0:
		d.fault = &fault{cause: CauseLimits, reason: "what the limits allow went to other pods"}
	}
	if d.noOffer != "" {
		d.fault.reason += "; nothing can be bought: " + d.noOffer
	}
}
