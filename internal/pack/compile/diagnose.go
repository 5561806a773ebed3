package compile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/pack/solver"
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
	for id, cl := range c.market.classes {
		for _, g := range cl.groups {
			if has(g.pods) {
				return &usage.diagnose(id, g).Diagnosis
			}
		}
	}
	return nil
}

type diagnosis struct {
	Diagnosis
	*market
	usage *Usage
	id    int
	group *group
	left  bitset.Set
	// noOffer says why nothing could be bought, if that was so before the nodes ran out too.
	noOffer string
}

func (u *Usage) diagnose(id int, g *group) *diagnosis {
	m := u.c.market
	key := string(appendInts(appendFilterKey(nil, g.workload), m.classes[id].Size...))
	if u.byRoom == nil {
		u.survey()
	}
	if u.byRoom[key] == nil {
		d := &diagnosis{market: m, usage: u, id: id, group: g, left: m.targets.all}
		d.narrow("available in a pool", m.targets.available, d.nothingOnOffer)
		d.narrowByFilters(m.targets.filtersOf(g.workload))
		d.narrowByRoom()
		u.byRoom[key] = d
	}
	d := new(*u.byRoom[key])
	d.id, d.group, d.Steps, d.Suggestions = id, g, slices.Clip(d.Steps), slices.Clip(d.Suggestions)
	if d.fault == nil {
		d.narrowByResidents()
		d.narrowByMarket()
	}
	if d.fault == nil {
		d.blameOtherPods()
	}
	return d
}

func (u *Usage) survey() {
	m := u.c.market
	u.byRoom, u.residents = map[string]*diagnosis{}, map[int][]solver.Count{}
	var charges []solver.Charge
	u.affordable = bitset.Of(m.targets.size, func(target int) bool {
		if target >= m.targets.offerCount() {
			return true
		}
		charges = m.limits.appendCharges(charges[:0], target)
		return exceeded(charges, nil, 1, u.headroom) < 0
	})
	note := func(place int, residents []solver.Count) {
		for _, r := range residents {
			u.residents[r.Of] = append(u.residents[r.Of], solver.Count{Of: place, N: r.N})
		}
	}
	for i := range m.kinds {
		note(i, m.kinds[i].residents)
	}
	for i, shape := range u.c.problem.Shapes[u.c.problem.Offers:] {
		note(len(m.kinds)+i, shape.Residents)
	}
}

// narrow applies one rule. If that leaves nothing to buy, or nothing at all, explain says why from what was left before.
func (d *diagnosis) narrow(rule string, passing bitset.Set, explain func() *fault) {
	if d.fault != nil {
		return
	}
	after := d.left.And(passing)
	step := Step{Rule: rule, Offers: after.CountBelow(d.targets.offerCount())}
	step.Nodes = after.Count() - step.Offers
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
	for _, p := range d.table.catalog.pools {
		if p.Static && len(d.table.catalog.pools) == 1 {
			return &fault{cause: model.CauseNoOffering, reason: fmt.Sprintf("pool %q has a fixed size", p.Name)}
		}
		if p.emptiedBy != "" {
			return &fault{cause: model.CauseNoOffering,
				reason: fmt.Sprintf("no pool has an available offering; in pool %q none passes %s", p.Name, p.emptiedBy)}
		}
	}
	return &fault{cause: model.CauseNoOffering, reason: "no pool has an available offering"}
}

func (d *diagnosis) narrowByFilters(filters []filter) {
	for _, f := range filters {
		if f.parts != nil {
			d.narrowByFilters(f.parts())
			continue
		}
		if f.bars && !f.targets.Meets(d.left) {
			continue
		}
		r := f.explain()
		d.narrow(r.rule, f.apply(d.targets.all.Clone()), func() *fault {
			if d.suggest(r.suggestion); r.reason != "" {
				return &fault{cause: r.cause, reason: r.reason}
			}
			reason := "no pool or node" + d.restriction() + " matches its " + strings.TrimPrefix(r.rule, "a ")
			if hint := d.hintAtLabels(r.terms); hint != "" {
				reason += " (" + hint + ")"
			}
			return &fault{cause: r.cause, reason: reason}
		})
	}
}

func (d *diagnosis) restriction() string {
	if slices.Equal(d.left, d.targets.available) {
		return ""
	}
	return " that passes its other rules"
}

// shapeAt returns the shape of a target that is a node.
func (d *diagnosis) shapeAt(target int) (int, *solver.Shape) {
	problem := &d.usage.c.problem
	shape := problem.Offers + target - d.targets.offerCount()
	return shape, &problem.Shapes[shape]
}

// roomAt fills in what the plan leaves of a node, or what a new node would have.
func (d *diagnosis) roomAt(target int, room []int64) {
	if target < d.targets.offerCount() {
		if !d.roomOf(target, room) {
			clear(room)
		}
		return
	}
	id, shape := d.shapeAt(target)
	copy(room, shape.Room)
	for dim, amount := range d.usage.used[id] {
		room[dim] -= amount
	}
}

func (d *diagnosis) narrowByRoom() {
	size := d.classes[d.id].Size
	fitting, room := bitset.New(d.targets.size), d.newRoom()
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
		f, short := &fault{cause: model.CauseVolumes}, func(dim int) bool { return size[dim] > room[dim] }
		for dim, amount := range size {
			if name := d.request.dims[dim].resource; name != "" && short(dim) {
				shortfall := model.Shortfall{Resource: name, Requested: units.Quantity(name, amount), Offered: units.Quantity(name, room[dim])}
				f.cause, f.shortfalls = model.CauseResources, append(f.shortfalls, shortfall)
			}
		}
		target, offered := d.targets.describe(nearest), d.describeSize(room[:len(size)], short)
		f.reason = fmt.Sprintf("it asks for %s, and the nearest, %s, has room for %s", d.describeSize(size, short), target, offered)
		d.suggest(fmt.Sprintf("Lower its requests to %s, which fits %s, or allow a larger instance type.", offered, target))
		return f
	})
}

// describeSize lists the chosen dimensions, or else those that are asked for beside the pod slot.
func (d *diagnosis) describeSize(size []int64, chosen func(dim int) bool) string {
	var parts []string
	for i, amount := range size {
		dim := d.request.dims[i]
		if chosen != nil && chosen(i) || chosen == nil && amount > 0 && dim.resource != corev1.ResourcePods {
			parts = append(parts, describeAmount(cmp.Or(dim.resource, dim.tied, corev1.ResourceName("volumes of "+dim.driver)), amount))
		}
	}
	return cmp.Or(joinWords(parts), "one pod")
}

// narrowByResidents applies the per-node caps that bound and DaemonSet pods already fill.
func (d *diagnosis) narrowByResidents() {
	class := &d.classes[d.id]
	for _, k := range class.Owns {
		counter := &d.counters.list[k]
		if counter.rule != solver.Cap || !d.perNode(k) {
			continue
		}
		free, self := d.left.Clone(), oneIf(slices.Contains(class.Feeds, k))
		var fullKinds []int32
		for _, at := range d.usage.residents[k] {
			switch {
			case at.N+self <= counter.max:
			case at.Of < len(d.kinds):
				fullKinds = append(fullKinds, int32(at.Of))
			default:
				free.Remove(d.targets.offerCount() + at.Of - len(d.kinds))
			}
		}
		for offer := 0; fullKinds != nil && offer < len(d.kindOf); offer++ {
			if slices.Contains(fullKinds, d.kindOf[offer]) {
				free.Remove(offer)
			}
		}
		d.narrow(counter.String(), free, func() *fault {
			rule := strings.TrimPrefix(counter.String(), "the ")
			return &fault{cause: counter.cause, reason: "on every node that it could use, a running or DaemonSet pod clashes with its " + rule}
		})
	}
}

func (d *diagnosis) narrowByMarket() {
	flexible, spanned, rigid := d.left.Clone(), map[int32]bool{}, 0
	anyMinValues := slices.ContainsFunc(d.table.setups, func(s setup) bool { return len(s.minValues) > 0 })
	for target := range d.left.And(d.usage.affordable).All() {
		if target >= d.targets.offerCount() || !anyMinValues {
			break
		}
		if market := d.table.offers[target].market; len(d.table.setupOf(target).minValues) > 0 {
			if _, known := spanned[market]; !known {
				load := d.cargoOf(target, []solver.Count{{Of: d.id, N: 1}}, d.classes[d.id].Size)
				spanned[market] = load.flexible(d.usage.headroom)
			}
			if !spanned[market] {
				flexible.Remove(target)
				rigid = target
			}
		}
	}
	if len(d.limits.list) > 0 {
		d.narrow("limits", d.usage.affordable, func() *fault {
			blocked := d.left.Clone().Drop(d.usage.affordable).First()
			charges := d.limits.chargesOf(blocked)
			blocker := charges[exceeded(charges, nil, 1, d.usage.headroom)]
			l, left := &d.limits.list[blocker.Limit], d.usage.headroom[blocker.Limit]
			amount := func(amount int64) string { return describeAmount(l.resource, amount) }
			d.suggest(fmt.Sprintf("Raise the limit of %s by %s.", l.owner, amount(blocker.Amount-left)))
			return &fault{cause: model.CauseLimits, reason: fmt.Sprintf("%s allows %s and has %s left, but the cheapest node for it, %s, takes %s",
				l.owner, amount(l.amount), amount(left), d.targets.describe(blocked), amount(blocker.Amount))}
		})
	}
	if len(spanned) > 0 {
		d.narrow("the least number of options", flexible, func() *fault {
			var needs []string
			for _, r := range d.table.setupOf(rigid).minValues {
				needs = append(needs, fmt.Sprintf("%d values of %s", r.MinValues, r.Key))
			}
			d.suggest("Lower minValues or the least number of options, or allow more instance types.")
			return &fault{cause: model.CauseMinValues, reason: fmt.Sprintf("the instance types that hold it do not span %s, as pool %q needs",
				joinWords(needs), d.table.setupOf(rigid).Name)}
		})
	}
}

// blameOtherPods explains a pod that some node would take if it were the only one.
func (d *diagnosis) blameOtherPods() {
	class := &d.classes[d.id]
	d.fault = &fault{cause: model.CauseResources, reason: "the room that it could use went to other pods"}
	var own, others []string
	for _, k := range slices.Concat(class.Owns, class.Feeds) {
		counter := &d.counters.list[k]
		rule := counter.String()
		if counter.soft || slices.Contains(own, rule) {
			continue
		}
		// With a node still on offer, a cap on single nodes is not the obstacle.
		if d.noOffer == "" && d.perNode(k) && counter.rule != solver.Affinity {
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
	case len(d.limits.list) > 0:
		d.fault = &fault{cause: model.CauseLimits, reason: "what the limits allow went to other pods"}
	}
	if d.noOffer != "" {
		d.fault.reason += "; nothing can be bought: " + d.noOffer
	}
}
