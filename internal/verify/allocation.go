package verify

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

const maxAllocationSteps = 1_000_000

// An allocation is the search for one pod's devices on one node.
type allocation struct {
	objects  *deviceObjects
	devices  []*device
	requests []*deviceRequest
	claims   int
	// chosen is parallel to devices.
	chosen []*alternative
	steps  int
	err    error
}

type deviceRequest struct{ alternatives []*alternative }

// An alternative is one way to serve a request.
type alternative struct {
	claim int
	// suits is parallel to the node's devices.
	suits      []bool
	count      int
	all, admin bool
	// ties are the claim's constraints that apply.
	ties []*resourcev1.DeviceConstraint
	// unbounded is set where a device plugin, which has no limit for a claim, hands the devices out.
	unbounded bool
	// err counts only once the search comes to this alternative.
	err error
}

func (a *allocation) addClaim(spec *resourcev1.DeviceClaim) {
	a.claims++
	for _, request := range spec.Requests {
		subs, r := request.FirstAvailable, &deviceRequest{}
		if e := request.Exactly; e != nil {
			subs = []resourcev1.DeviceSubRequest{{
				DeviceClassName: e.DeviceClassName, Selectors: e.Selectors, AllocationMode: e.AllocationMode,
				Count: e.Count, Tolerations: e.Tolerations, Capacity: e.Capacity,
			}}
		}
		for i := range subs {
			alt := a.alternativeOf(&subs[i], request.Exactly != nil && ptr.Deref(request.Exactly.AdminAccess, false))
			for j := range spec.Constraints {
				c := &spec.Constraints[j]
				if c.MatchAttribute == nil {
					a.err = errors.New("a constraint other than matchAttribute is not modelled")
				} else if len(c.Requests) == 0 || slices.Contains(c.Requests, request.Name) ||
					slices.Contains(c.Requests, request.Name+"/"+subs[i].Name) {
					alt.ties = append(alt.ties, c)
				}
			}
			r.alternatives = append(r.alternatives, alt)
		}
		a.requests = append(a.requests, r)
	}
}

func (a *allocation) alternativeOf(r *resourcev1.DeviceSubRequest, admin bool) *alternative {
	alt := &alternative{claim: a.claims, suits: make([]bool, len(a.devices)), count: int(max(1, r.Count)), admin: admin}
	class := a.objects.classes[r.DeviceClassName]
	switch {
	case class == nil:
		a.err = fmt.Errorf("there is no DeviceClass %s", r.DeviceClassName)
		return alt
	case r.Capacity != nil && len(r.Capacity.Requests) > 0:
		a.err = errors.New("consumable capacity is not modelled")
	}
	if alt.all = r.AllocationMode == resourcev1.DeviceAllocationModeAll; alt.all {
		alt.count = 0
	}
	for i, dev := range a.devices {
		if dev.inUse && !admin && !alt.all {
			continue
		}
		selected, err := a.objects.passes(slices.Concat(class.Spec.Selectors, r.Selectors), dev)
		if selected && (len(dev.ConsumesCounters) > 0 || ptr.Deref(dev.AllowMultipleAllocations, false)) {
			err = errors.New("partitionable and consumable devices are not modelled")
		}
		if selected && alt.all {
			alt.count++
		}
		alt.suits[i] = selected && (admin || !dev.inUse) && a.objects.tolerated(dev, r.Tolerations)
		alt.err = cmp.Or(alt.err, err)
	}
	return alt
}

// addExtended adds the pod's requests for extended resources that draw on devices.
func (a *allocation) addExtended(p *pod, n *node) {
	for _, name := range slices.Sorted(maps.Keys(p.requests)) {
		counted := func(dev *device) bool { return dev.resource == name }
		switch count := p.requests[name]; {
		case count == 0 || name == corev1.ResourcePods:
		case a.objects.drawsOnClass(n, name):
			exact := &resourcev1.ExactDeviceRequest{DeviceClassName: a.objects.classFor(name).Name, Count: count}
			a.addClaim(&resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Exactly: exact}}})
		case slices.ContainsFunc(a.devices, counted):
			a.claims++
			alt := &alternative{claim: a.claims, count: int(count), unbounded: true}
			for _, dev := range a.devices {
				alt.suits = append(alt.suits, counted(dev) && !dev.inUse)
			}
			a.requests = append(a.requests, &deviceRequest{[]*alternative{alt}})
		}
	}
}

func (d *deviceObjects) tolerated(dev *device, tolerations []resourcev1.DeviceToleration) bool {
	taints := slices.Clone(dev.Taints)
	for _, rule := range d.TaintRules {
		if (rule.Driver == "" || rule.Driver == dev.driver) && (rule.Pool == "" || rule.Pool == dev.pool) &&
			(rule.Device == "" || rule.Device == dev.Name) {
			taints = append(taints, rule.Taint)
		}
	}
	for _, taint := range taints {
		effect := corev1.TaintEffect(taint.Effect)
		covered := slices.ContainsFunc(tolerations, func(t resourcev1.DeviceToleration) bool {
			toleration := corev1.Toleration{
				Key: t.Key, Operator: corev1.TolerationOperator(t.Operator), Value: t.Value, Effect: corev1.TaintEffect(t.Effect),
			}
			return covers(toleration, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: effect})
		})
		if !covered && (effect == corev1.TaintEffectNoSchedule || effect == corev1.TaintEffectNoExecute) {
			return false
		}
	}
	return true
}

// run marks the devices that the pod gets as in use, or says why it gets none.
func (a *allocation) run() error {
	a.chosen = make([]*alternative, len(a.devices))
	if found := a.err == nil && a.serve(0); !found || a.err != nil {
		return cmp.Or(a.err, errors.New("too few are free that pass its selectors, tolerations and constraints"))
	}
	for i, alt := range a.chosen {
		a.devices[i].inUse = a.devices[i].inUse || alt != nil && !alt.admin
	}
	return nil
}

// serve tries the alternatives of request r in order, and the later requests after each.
func (a *allocation) serve(r int) bool {
	if r == len(a.requests) {
		return true
	}
	for _, alt := range a.requests[r].alternatives {
		inClaim := alt.count
		for _, other := range a.chosen {
			if other != nil && other.claim == alt.claim {
				inClaim++
			}
		}
		if a.err = cmp.Or(a.err, alt.err); a.err != nil {
			return false
		}
		if alt.count > 0 && (alt.unbounded || inClaim <= resourcev1.AllocationResultsMaxSize) && a.pick(r, alt, 0, alt.count) {
			return true
		}
	}
	return false
}

// pick chooses more devices, from the given one on. Of devices that no request tells apart it tries only the first.
func (a *allocation) pick(r int, alt *alternative, from, more int) bool {
	if more == 0 {
		return a.serve(r + 1)
	}
	tried := map[string]bool{}
	for i := from; i < len(a.devices) && a.err == nil; i++ {
		if a.steps++; a.steps > maxAllocationSteps {
			a.err = errors.New("the search for them is too long")
		}
		if !alt.suits[i] || !a.isOpen(i, alt) || !a.agrees(i, alt) || tried[a.likeness(i)] {
			continue
		}
		before := a.chosen[i]
		if a.chosen[i] = alt; a.pick(r, alt, i+1, more-1) {
			return true
		}
		a.chosen[i], tried[a.likeness(i)] = before, true
	}
	return false
}

// isOpen lets admin access share a device with another claim's admin access.
func (a *allocation) isOpen(i int, alt *alternative) bool {
	holder := a.chosen[i]
	return holder == nil || alt.admin && holder.admin && holder.claim != alt.claim
}

func (a *allocation) agrees(i int, alt *alternative) bool {
	for _, tie := range alt.ties {
		value := a.devices[i].attribute(tie)
		for j, other := range a.chosen {
			if other != nil && slices.Contains(other.ties, tie) && other.claim == alt.claim && a.devices[j].attribute(tie) != value {
				return false
			}
		}
		if value == "" {
			return false
		}
	}
	return true
}

func (a *allocation) likeness(i int) string {
	var traits strings.Builder
	for _, request := range a.requests {
		for _, alt := range request.alternatives {
			fmt.Fprint(&traits, alt.suits[i])
			for _, tie := range alt.ties {
				traits.WriteString(a.devices[i].attribute(tie))
			}
		}
	}
	return traits.String()
}

// attribute returns the encoded value that a constraint compares, or "".
func (d *device) attribute(tie *resourcev1.DeviceConstraint) string {
	for name, value := range d.Attributes {
		if full := string(*tie.MatchAttribute); full == string(name) || full == d.driver+"/"+string(name) {
			encoded, _ := value.Marshal() // scalars always encode
			return string(encoded)
		}
	}
	return ""
}
