package device

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/units"
)

// A Host is a node, running or not.
type Host struct {
	// Name is empty for a node that may be bought.
	Name string
	// Promised are the devices of its type, if it is not up yet. They stand in for the drivers that have published none.
	Promised []instancetype.Device
	// Reported is what the node itself says is allocatable.
	Reported corev1.ResourceList
	// Residents are its bound pods, and the pods of DaemonSets that are yet to arrive.
	Residents []*corev1.Pod
}

// A Stock is a host's devices, and what each unit would take of them.
type Stock struct {
	x        *Index
	devices  []device
	free     bitset.Set
	promised bool
	updating bool
	reported corev1.ResourceList
	// outcomes is indexed by unit.
	outcomes []outcome

	// Room is set by [Index.Measure].
	Room []int64
	// Backed gives the free devices behind each requested extended resource that a class stands in for.
	Backed map[corev1.ResourceName]int64
	// Held counts the devices of residents' claims that are not allocated yet.
	Held Tally
}

// A Tally counts devices under the extended resource that counts them too, or else under their driver.
type Tally map[corev1.ResourceName]int64

// An outcome is what a unit takes of a stock, or why it cannot.
type outcome struct {
	parts []part
	fault *Fault
	// cautious is set if the scheduler might find room where this says that there is none.
	cautious bool
	claimed  Tally
}

// Equipped reports whether a running node has devices.
func (x *Index) Equipped(node string) bool { return len(x.onNode[node]) > 0 }

// NewStock works out what each unit so far would take of a host.
func (x *Index) NewStock(host Host) *Stock {
	s := &Stock{x: x, promised: len(host.Promised) > 0, reported: host.Reported, Backed: map[corev1.ResourceName]int64{}, Held: Tally{}}
	if host.Name != "" {
		s.devices = slices.Clone(x.onNode[host.Name])
		s.updating = x.updating[host.Name] && !s.promised
	}
	for _, promise := range host.Promised {
		s.expect(host.Name, &promise)
	}
	// Promised devices have no names, so allocations that the slices are missing for take the first ones.
	counted := map[string]int{}
	s.free = bitset.Of(len(s.devices), func(i int) bool {
		id := s.devices[i].id
		if id.pool != "" || host.Name == "" {
			return !x.taken[id]
		}
		counted[id.driver]++
		return counted[id.driver] > x.takenOn[[2]string{host.Name, id.driver}]
	})
	if len(s.devices) > 0 {
		s.seat(host)
	}
	s.outcomes = make([]outcome, len(x.units))
	for i, u := range x.units {
		s.outcomes[i] = s.serve(u)
	}
	return s
}

func (s *Stock) expect(node string, promise *instancetype.Device) {
	if node != "" && slices.Contains(s.x.whole[node], promise.Driver) {
		for i := range s.devices {
			if d := &s.devices[i]; d.id.driver == promise.Driver {
				d.resource = cmp.Or(d.resource, promise.Resource)
			}
		}
		return
	}
	d := device{id: deviceID{driver: promise.Driver}, Device: new(promise.Published("")), resource: promise.Resource}
	s.devices = append(s.devices, slices.Repeat([]device{d}, int(promise.Count))...)
}

// seat gives devices to the residents that have no allocation to show for them, each the first that match.
func (s *Stock) seat(host Host) {
	residents := slices.DeleteFunc(slices.Clone(host.Residents), func(pod *corev1.Pod) bool { return !s.x.Concerns(pod) })
	slices.SortStableFunc(residents, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	seated := map[*resourcev1.ResourceClaim]bool{}
	for _, pod := range residents {
		references, fault := s.x.references(pod)
		fits := fault == nil
		for _, r := range references {
			if !holdsOn(r.object, host.Name) && !seated[r.object] {
				fits = s.allot(s.x.claimOf(r.spec), s.Held) && fits
				seated[r.object] = r.object != nil
			}
		}
		status := lo.FromPtr(pod.Status.ExtendedResourceClaimStatus)
		if !holdsOn(s.x.claims[nameIn(pod, status.ResourceClaimName)], host.Name) {
			for _, e := range s.x.extendedIn(amountsOf(pod)) {
				if c, _ := s.claimFor(e); c != nil {
					fits = s.allot(c, Tally{}) && fits
				}
			}
		}
		if !fits && pod.Spec.NodeName != "" {
			clear(s.free) // it runs, and nothing says with which devices
		}
	}
}

// Concerns reports whether a pod has claims, or asks for a resource that devices may stand behind.
func (x *Index) Concerns(pod *corev1.Pod) bool {
	for _, containers := range [...][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			for _, list := range [...]corev1.ResourceList{containers[i].Resources.Limits, containers[i].Resources.Requests} {
				for name := range list {
					if x.counts(name) {
						return true
					}
				}
			}
		}
	}
	return len(pod.Spec.ResourceClaims) > 0
}

func amountsOf(pod *corev1.Pod) map[corev1.ResourceName]int64 {
	amounts := map[corev1.ResourceName]int64{}
	for name, quantity := range constraints.PodRequests(pod) {
		if units.Check(name, quantity) == nil {
			amounts[name] = units.Amount(name, quantity)
		}
	}
	return amounts
}

// allot takes a claim's devices out of the stock, and reports whether they were there.
func (s *Stock) allot(c *claim, tally Tally) bool {
	if c.fault != nil {
		return false
	}
	o := s.resolve(c, resident)
	for _, p := range o.parts {
		picked := p.firstFit(s.free)
		if picked == nil {
			return false
		}
		s.free.Drop(picked)
		for i := range picked.All() {
			tally[s.nameOf(i)]++
		}
	}
	return o.fault == nil
}

// claimFor returns the claim on the stock that a request for an extended resource comes to, or nil if the node counts it apart.
// backed is set if the node does not count it at all.
func (s *Stock) claimFor(e extended) (c *claim, backed bool) {
	if reported := s.reported[e.name]; s.x.backing[e.name] != nil && reported.IsZero() && len(s.devices) > 0 {
		// A type whose devices the class does not select is taken to run a device plugin.
		one := s.x.classClaim(extended{e.name, 1})
		if !s.promised || one.fault != nil || s.offers(&one.requests[0][0]) {
			return s.x.classClaim(e), true
		}
	}
	if !slices.ContainsFunc(s.devices, func(d device) bool { return d.resource == e.name }) {
		return nil, false
	}
	return &claim{requests: [][]ask{{{name: string(e.name), resource: e.name, count: e.count}}}}, false
}

func (s *Stock) offers(a *ask) bool {
	return slices.ContainsFunc(s.devices, func(d device) bool {
		selected, fault := s.x.selects(a, &d)
		return selected || fault != nil
	})
}

func (s *Stock) serve(u *Unit) outcome {
	whole := outcome{claimed: Tally{}}
	add := func(c *claim, counted corev1.ResourceName) {
		o := outcome{fault: c.fault}
		if c.fault == nil {
			o = s.resolve(c, pending)
		}
		whole.parts, whole.cautious = append(whole.parts, o.parts...), whole.cautious || o.cautious
		if whole.fault == nil || o.fault != nil && o.fault.Fatal && !whole.fault.Fatal {
			whole.fault = o.fault
		}
		for _, p := range o.parts {
			for _, t := range p.takes {
				if name := s.nameOf(t.set.First()); name != counted {
					whole.claimed[name] += int64(t.count)
				}
			}
		}
	}
	for _, c := range u.claims {
		add(c, "")
	}
	for _, e := range u.extended {
		c, backed := s.claimFor(e)
		if c != nil {
			add(c, e.name)
		}
		if backed {
			s.Backed[e.name] = int64(s.free.Count())
		}
	}
	if whole.fault == nil {
		whole.checkAlone(u.String)
	}
	if whole.fault != nil {
		whole.parts = nil
	}
	return whole
}

func (s *Stock) nameOf(i int) corev1.ResourceName {
	d := &s.devices[i]
	if d.id.pool == "" {
		return cmp.Or(d.resource, corev1.ResourceName(d.id.driver))
	}
	return cmp.Or(s.x.resourceOf[d.id.driver], corev1.ResourceName(d.id.driver))
}

// Fault says why the stock cannot serve a unit, or is nil.
func (s *Stock) Fault(u *Unit) *Fault { return s.outcomes[u.ID].fault }

// Claimed counts the devices that a unit takes, other than those that its pod's requests show.
func (s *Stock) Claimed(u *Unit) Tally { return s.outcomes[u.ID].claimed }

// Total counts all devices.
func (s *Stock) Total() Tally {
	total := Tally{}
	for i := range s.devices {
		total[s.nameOf(i)]++
	}
	return total
}
