package compile

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/device"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// devicesRule keeps a pod to the nodes that have the devices that it claims, and counts them in dimensions of their own.
// It stands last among the rules, since it reads what the others let through.
var devicesRule = rule{
	key: func(r *request, key []byte, pod *corev1.Pod) []byte {
		if key = appendBool(key, len(pod.Spec.ResourceClaims) > 0); len(pod.Spec.ResourceClaims) == 0 || r.devices == nil {
			return key
		}
		return r.devices.AppendKey(key, pod)
	},
	read: func(r *request, w *workload) *fault {
		switch {
		case r.devices != nil && w.fault == nil:
			if w.devices = r.devices.DemandOf(w.pod, w.requests); w.devices != nil && w.devices.Fault != nil {
				return &fault{cause: deviceCauses[w.devices.Fault.Kind], reason: w.devices.Fault.Reason}
			}
		case r.DeviceMatcher == nil && len(w.pod.Spec.ResourceClaims) > 0:
			return &fault{cause: model.CauseUnsupported,
				reason: "it has device claims (spec.resourceClaims), which are not modelled without a device matcher"}
		}
		return nil
	},
	filterKey: func(key []byte, w *workload) []byte {
		if w.devices == nil {
			return appendInts[int](key)
		}
		key = appendInts(key, len(w.devices.Units()), len(w.devices.Pins))
		for _, u := range w.devices.Units() {
			key = appendInts(key, u.ID)
		}
		for _, pin := range w.devices.Pins {
			key = appendStrings(key, pin.Claim)
		}
		return key
	},
	filters: func(t *targets, filters []filter, w *workload) []filter {
		if w.devices == nil {
			return filters
		}
		for _, pin := range w.devices.Pins {
			filters = append(filters, filter{targets: t.matchingAny(pin.Terms), explain: func() refusal {
				rule := fmt.Sprintf("ResourceClaim %q, which is allocated for %s", pin.Claim, describeTerms(pin.Terms...))
				return refusal{rule: rule, cause: model.CauseDevices}
			}})
		}
		for _, u := range w.devices.Units() {
			filters = append(filters, t.deviceFilter(u, filters))
		}
		return filters
	},
	constrain: func(d *draft) {
		if d.devices != nil {
			d.chargeDevices()
		}
	},
}

var deviceCauses = map[device.Kind]model.Cause{device.Lacking: model.CauseDevices, device.Invalid: model.CauseInvalidSpec, device.Unsupported: model.CauseUnsupported}

// deviceFilter passes the targets whose stocks serve a unit. It passes none if one that the pod could otherwise use has a fatal fault.
func (t *targets) deviceFilter(u *device.Unit, earlier []filter) filter {
	passing, left := bitset.New(t.size), t.available.Clone()
	for i := range earlier {
		earlier[i].apply(left)
	}
	fatal := -1
	for target := range t.size {
		if f := t.stocks.of(target).Fault(u); f == nil {
			passing.Add(target)
		} else if f.Fatal && fatal < 0 && left.Has(target) {
			fatal = target
		}
	}
	if fatal >= 0 {
		clear(passing)
	}
	return filter{targets: passing, explain: func() refusal {
		nearest := fatal
		for target := range left.Clone().Drop(passing).All() {
			if fatal < 0 && (nearest < 0 || t.stocks.of(target).Fault(u).Nearness > t.stocks.of(nearest).Fault(u).Nearness) {
				nearest = target
			}
		}
		r := refusal{rule: u.String(), cause: model.CauseDevices}
		if nearest < 0 {
			return r
		}
		f := t.stocks.of(nearest).Fault(u)
		r.cause, r.reason = deviceCauses[f.Kind], fmt.Sprintf("it asks for %s, but on the nearest, %s, %s", u, t.describe(nearest), f.Reason)
		if f.Nearness == 0 {
			r.reason = fmt.Sprintf("it asks for %s, and no instance type or node that it could use has devices", u)
			r.suggestion = "Allow a type that has devices in the catalog, or include the nodes' ResourceSlices."
		}
		return r
	}}
}

// A sharedClaim marks the pods of one ResourceClaim, and a guard those that need the row of one dimension.
type (
	sharedClaim string
	guard       int
)

func (c sharedClaim) String() string { return fmt.Sprintf("ResourceClaim %q", string(c)) }
func (guard) String() string         { return "devices" }

func (d *draft) chargeDevices() {
	first := d.request.firstDeviceDim
	counter := func(m mark, key counterKey, rule string) int {
		if key.about = m; !slices.Contains(d.marks, m) {
			d.marks = append(d.marks, m)
		}
		return d.counters.add(key, model.CauseDevices, text(m.String()+rule), m)
	}
	share := func(m mark, dim int, amount int64) {
		if amount == 0 {
			return
		}
		s := solver.Share{Counter: counter(m, counterKey{layout: d.layouts.plain(corev1.LabelHostname)}, ""), Dim: first + dim, Amount: amount}
		if !slices.Contains(d.class.Shares, s) {
			d.class.Shares = append(d.class.Shares, s)
		}
	}
	if own := d.devices.Own; own != nil {
		copy(d.class.Size[first:], own.Size)
	}
	for _, u := range d.devices.Units() {
		for dim, amount := range u.Guards {
			share(guard(dim), dim, amount)
		}
	}
	for _, s := range d.devices.Shared {
		claim := sharedClaim(s.Claim)
		if s.Crowded {
			rule := fmt.Sprintf(", which can be reserved for %d more pods", s.Seats)
			d.own(counter(claim, counterKey{layout: d.layouts.plain(everywhere), max: s.Seats}, rule))
		}
		if s.Unit != nil {
			d.own(counter(claim, counterKey{layout: d.layouts.plain(corev1.LabelHostname), rule: solver.Affinity}, ", whose pods must share a node"))
			for dim, amount := range s.Unit.Size {
				share(claim, dim, amount)
			}
		}
	}
}
