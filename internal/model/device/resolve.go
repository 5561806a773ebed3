package device

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// How near a node came to serving a request.
const (
	noDevice = iota * maxCount
	noMatch
	tooFew
	undecided
)

// A role says whose claim is resolved. A resident's gets the devices that it would get now, and a pending pod's any that it might.
type role bool

const (
	resident role = false
	pending  role = true
)

type question struct {
	expression string
	device     *resourcev1.Device
}

type answer struct {
	matches bool
	err     error
}

// selects reports whether a request's selectors hold for a device. If they fail on it, kube-scheduler gives up on the pod.
func (x *Index) selects(a *ask, d *device) (bool, *Fault) {
	if a.resource != "" {
		return d.resource == a.resource, nil
	}
	for _, expression := range a.selectors {
		q := question{expression, d.Device}
		given, known := x.answers[q]
		if !known {
			given.matches, given.err = x.matcher.Matches(expression, d.id.driver, d.Device)
			x.answers[q] = given
		}
		if given.err != nil {
			reason := fmt.Sprintf("the selector %.200q of request %q fails on a device of %q: %.300q",
				expression, a.name, d.id.driver, given.err.Error())
			return false, &Fault{Reason: reason, Fatal: d.id.pool != "", Nearness: undecided}
		}
		if !given.matches {
			return false, nil
		}
	}
	if d.unsupported != "" {
		reason := fmt.Sprintf("request %q selects, of driver %q, %s, which are not modelled", a.name, d.id.driver, d.unsupported)
		return false, &Fault{Kind: Unsupported, Reason: reason, Fatal: true, Nearness: undecided}
	}
	return true, nil
}

// A pick is the alternative of a request that a stock serves.
type pick struct {
	take
	ask *ask
	// rivalled is set if the stock could serve a later alternative too.
	rivalled bool
	// ties indexes the constraints that leave it a choice.
	ties []int
}

// resolve says what a claim takes of the stock, each request judged by itself.
func (s *Stock) resolve(c *claim, whose role) outcome {
	var o outcome
	var picks []pick
	total := 0
	for _, alternatives := range c.requests {
		if alternatives[0].admin && whose == resident {
			continue
		}
		p, fault := s.choose(c, alternatives, whose)
		if fault != nil {
			return outcome{fault: fault}
		}
		picks, total, o.cautious = append(picks, p), total+p.count, o.cautious || p.rivalled
	}
	if total > maxPerClaim && picks[0].ask.resource == "" {
		o.fault = &Fault{Reason: fmt.Sprintf("%s come to more than the limit of %d devices for a claim", c, maxPerClaim), Nearness: tooFew}
		return o
	}
	if o.parts, o.fault = s.tieUp(c, picks); o.fault != nil {
		o.cautious = true
	} else if len(picks) > 0 && picks[0].ask.admin {
		// Admin access needs its devices to be there, and takes them from nobody.
		o.checkAlone(c.String)
		o.parts = nil
	}
	return o
}

// choose returns the first alternative that the free devices could serve. The scheduler takes no later one while that fits.
func (s *Stock) choose(c *claim, alternatives []ask, whose role) (chosen pick, nearest *Fault) {
	single := func(a *ask) bool {
		return a.count == 1 && !a.all && !slices.ContainsFunc(c.ties, func(t tie) bool { return t.binds(a) })
	}
	for i := range alternatives {
		a := &alternatives[i]
		t, fault := s.candidates(c, a)
		switch {
		case fault != nil && fault.Nearness < undecided:
			if nearest == nil || fault.Nearness > nearest.Nearness {
				nearest = fault
			}
		case chosen.ask == nil && fault != nil:
			return chosen, fault
		case chosen.ask == nil:
			chosen = pick{take: t, ask: a}
		case whose == pending && fault == nil && single(chosen.ask) && single(a):
			chosen.set.Merge(t.set) // one device from either is one device from both
		default:
			chosen.rivalled = true
			return chosen, nil
		}
	}
	if chosen.ask != nil {
		return chosen, nil
	}
	return chosen, nearest
}

// candidates returns the devices that could serve a request.
func (s *Stock) candidates(c *claim, a *ask) (take, *Fault) {
	lack := func(nearness int, format string, args ...any) (take, *Fault) {
		return take{}, &Fault{Reason: fmt.Sprintf(format, args...), Nearness: nearness}
	}
	switch {
	case len(s.devices) == 0:
		return take{}, withoutDevices
	case a.all && s.updating:
		return lack(undecided, "its slices are being updated")
	}
	t := take{set: bitset.New(len(s.devices)), count: a.count}
	obstacle := ""
	for i := range s.devices {
		free := s.free.Has(i) || a.admin
		if !free && !a.all {
			continue
		}
		selected, fault := s.x.selects(a, &s.devices[i])
		if fault != nil {
			return take{}, fault
		}
		if !selected {
			continue
		}
		if why := s.obstacle(c, a, i); why != "" || !free {
			obstacle = cmp.Or(obstacle, why, "is taken")
			continue
		}
		t.set.Add(i)
	}
	if a.all {
		t.count = t.set.Count()
	}
	switch found := t.set.Count(); {
	case obstacle != "" && (a.all || found < t.count):
		return lack(tooFew+found, "a device that request %q selects %s", a.name, obstacle)
	case found == 0 && s.free.Empty() && !a.admin:
		return lack(noMatch, "all its devices are taken")
	case found == 0:
		return lack(noMatch, "none of its free devices passes the selectors of request %q", a.name)
	case found < t.count:
		return lack(tooFew+found, "only %d free device(s) pass the selectors of request %q", found, a.name)
	case t.count > maxPerClaim && a.resource == "":
		return lack(tooFew, "request %q comes to more than the limit of %d devices for a claim", a.name, maxPerClaim)
	}
	return t, nil
}

var withoutDevices = &Fault{Reason: "it lists no devices", Nearness: noDevice}

func (s *Stock) obstacle(c *claim, a *ask, i int) string {
	if taint := s.x.untolerated(&s.devices[i], a.tolerations); taint != nil && a.resource == "" {
		return fmt.Sprintf("has the taint %q", taint.Key)
	}
	for _, t := range c.ties {
		if t.binds(a) && s.devices[i].attribute(t.attribute) == "" {
			return fmt.Sprintf("lacks the attribute %q that matchAttribute names", t.attribute)
		}
	}
	return ""
}

// tieUp joins the picks that matchAttribute ties together into one part each.
func (s *Stock) tieUp(c *claim, picks []pick) ([]part, *Fault) {
	for id := range c.ties {
		t, devices, count := &c.ties[id], bitset.New(len(s.devices)), 0
		for _, p := range picks {
			if t.binds(p.ask) {
				devices, count = devices.Merge(p.set), count+p.count
			}
		}
		if count < 2 || len(s.groupBy(devices, c, []int{id})) < 2 {
			continue
		}
		for i := range picks {
			if t.binds(picks[i].ask) {
				picks[i].ties = append(picks[i].ties, id)
			}
		}
	}
	var parts []part
	partOf := map[int]int{}
	for i, p := range picks {
		if len(p.ties) == 0 {
			parts = append(parts, part{takes: []take{p.take}})
			continue
		}
		if fault := checkTied(picks, i); fault != nil {
			return nil, fault
		}
		at, known := partOf[p.ties[0]]
		if !known {
			at, partOf[p.ties[0]] = len(parts), len(parts)
			parts = append(parts, part{groups: s.groupBy(bitset.Full(len(s.devices)), c, p.ties)})
		}
		parts[at].add(p.take)
	}
	return parts, nil
}

// checkTied refuses the ties under which the scheduler's choice cannot be foretold.
func checkTied(picks []pick, i int) *Fault {
	p := &picks[i]
	for j := range picks {
		other := &picks[j]
		if i == j || !slices.ContainsFunc(other.ties, func(id int) bool { return slices.Contains(p.ties, id) }) {
			continue
		}
		var feature string
		switch {
		case !slices.Equal(p.ties, other.ties):
			feature = "matchAttribute constraints over different but overlapping requests are"
		case p.rivalled:
			feature = "matchAttribute between a request of which several alternatives fit and another request is"
		default:
			continue
		}
		return &Fault{Kind: Unsupported, Reason: feature + " not modelled", Nearness: undecided}
	}
	return nil
}

// groupBy divides devices by their values of the ties' attributes, in order of first appearance.
func (s *Stock) groupBy(devices bitset.Set, c *claim, ties []int) []bitset.Set {
	var groups []bitset.Set
	index := map[string]int{}
	for i := range devices.All() {
		key := fmt.Sprintf("%q", lo.Map(ties, func(id, _ int) string { return s.devices[i].attribute(c.ties[id].attribute) }))
		if _, known := index[key]; !known {
			index[key], groups = len(groups), append(groups, bitset.New(len(s.devices)))
		}
		groups[index[key]].Add(i)
	}
	return groups
}
