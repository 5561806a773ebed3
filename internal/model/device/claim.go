package device

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
)

const (
	maxPerClaim = resourcev1.AllocationResultsMaxSize
	// maxCount is more devices than any node has.
	maxCount = 1 << 20
)

// A Kind says what sort of thing keeps a pod from its devices.
type Kind int

// The kinds of [Fault].
const (
	Lacking Kind = iota
	Invalid
	Unsupported
)

// A Fault is why a pod gets no devices, anywhere or on one node.
type Fault struct {
	Kind   Kind
	Reason string
	// Fatal is set where one node's fault keeps the pod off all others too, or hides whether it could stay there.
	Fatal bool
	// Nearness is higher the closer a node came to serving the pod.
	Nearness int
}

func faultf(kind Kind, format string, args ...any) *Fault {
	return &Fault{Kind: kind, Reason: fmt.Sprintf(format, args...)}
}

// A claim is the spec of any number of equal claims.
type claim struct {
	id int
	// requests lists each request's alternatives.
	requests [][]ask
	ties     []tie
	fault    *Fault
}

// An ask is a request, or one alternative of it.
type ask struct {
	// request is the name of the request, and name adds that of the alternative.
	request, name string
	class         string
	// selectors holds the class's, and then the request's own.
	selectors   []string
	tolerations []resourcev1.DeviceToleration
	// resource, if set, stands for the selectors: any device that the catalog counts under it will do.
	resource   corev1.ResourceName
	count      int
	all, admin bool
}

// A tie is a matchAttribute constraint.
type tie struct {
	attribute resourcev1.FullyQualifiedName
	requests  []string
}

func (t *tie) binds(a *ask) bool {
	return len(t.requests) == 0 || slices.Contains(t.requests, a.request) || slices.Contains(t.requests, a.name)
}

func (a *ask) String() string {
	switch {
	case a.resource != "":
		return fmt.Sprintf("%d of %s", a.count, a.resource)
	case a.all:
		return fmt.Sprintf("all devices of class %q", a.class)
	}
	return fmt.Sprintf("%d device(s) of class %q", a.count, a.class)
}

func (c *claim) String() string {
	requests := make([]string, len(c.requests))
	for i, alternatives := range c.requests {
		texts := make([]string, len(alternatives))
		for j := range alternatives {
			texts[j] = alternatives[j].String()
		}
		requests[i] = strings.Join(texts, " or else ")
	}
	return strings.Join(requests, " and ")
}

// claimOf reads a spec. Equal specs give the same claim.
func (x *Index) claimOf(spec *resourcev1.DeviceClaim) *claim {
	if c := x.specs[spec]; c != nil {
		return c
	}
	c := &claim{}
	var key string
	if c.fault = x.readSpec(c, spec); c.fault != nil {
		key = "\xff" + c.fault.Reason
	} else {
		// Encoding fails only on quantities, which readSpec has refused.
		encoded, _ := (&resourcev1.DeviceClaim{Requests: spec.Requests, Constraints: spec.Constraints}).Marshal()
		key = string(encoded)
	}
	if x.byKey[key] == nil {
		c.id, x.byKey[key] = len(x.byKey), c
	}
	x.specs[spec] = x.byKey[key]
	return x.byKey[key]
}

func (x *Index) readSpec(c *claim, spec *resourcev1.DeviceClaim) *Fault {
	if len(spec.Requests) > resourcev1.DeviceRequestsMaxSize || len(spec.Constraints) > resourcev1.DeviceConstraintsMaxSize {
		return faultf(Invalid, "spec.devices: has more than %d requests or constraints", resourcev1.DeviceRequestsMaxSize)
	}
	least, names := 0, map[string]bool{}
	for i := range spec.Requests {
		alternatives, fault := x.readRequest(&spec.Requests[i])
		if fault != nil {
			fault.Reason = fmt.Sprintf("request %q: %s", spec.Requests[i].Name, fault.Reason)
			return fault
		}
		for _, a := range alternatives {
			names[a.request], names[a.name] = true, true
		}
		c.requests = append(c.requests, alternatives)
		least += slices.MinFunc(alternatives, func(a, b ask) int { return a.count - b.count }).count
	}
	if least > maxPerClaim {
		return faultf(Invalid, "it asks for more than the limit of %d devices", maxPerClaim)
	}
	for i, constraint := range spec.Constraints {
		unknown := slices.IndexFunc(constraint.Requests, func(name string) bool { return !names[name] })
		switch {
		case constraint.DistinctAttribute != nil:
			return faultf(Unsupported, "constraints[%d]: distinctAttribute is not modelled", i)
		case constraint.MatchAttribute == nil:
			return faultf(Unsupported, "constraints[%d]: has no matchAttribute, the only constraint that is modelled", i)
		case unknown >= 0:
			return faultf(Invalid, "constraints[%d].requests: there is no request %q", i, constraint.Requests[unknown])
		}
		c.ties = append(c.ties, tie{*constraint.MatchAttribute, constraint.Requests})
	}
	return nil
}

func (x *Index) readRequest(request *resourcev1.DeviceRequest) ([]ask, *Fault) {
	alternatives, exact := request.FirstAvailable, request.Exactly
	switch {
	case (exact == nil) == (len(alternatives) == 0):
		return nil, faultf(Invalid, "needs either exactly or firstAvailable")
	case len(alternatives) > resourcev1.FirstAvailableDeviceRequestMaxSize:
		return nil, faultf(Invalid, "firstAvailable: has more than %d alternatives", resourcev1.FirstAvailableDeviceRequestMaxSize)
	case exact != nil:
		alternatives = []resourcev1.DeviceSubRequest{{DeviceClassName: exact.DeviceClassName, Selectors: exact.Selectors,
			AllocationMode: exact.AllocationMode, Count: exact.Count, Tolerations: exact.Tolerations, Capacity: exact.Capacity}}
	}
	asks := make([]ask, len(alternatives))
	for i := range alternatives {
		var fault *Fault
		if asks[i], fault = x.readAsk(&alternatives[i]); fault != nil {
			return nil, fault
		}
		asks[i].request, asks[i].name = request.Name, strings.TrimSuffix(request.Name+"/"+alternatives[i].Name, "/")
		asks[i].admin = exact != nil && lo.FromPtr(exact.AdminAccess)
	}
	return asks, nil
}

func (x *Index) readAsk(r *resourcev1.DeviceSubRequest) (ask, *Fault) {
	a := ask{class: r.DeviceClassName, tolerations: r.Tolerations, all: r.AllocationMode == resourcev1.DeviceAllocationModeAll}
	a.count = int(min(cmp.Or(r.Count, 1), maxCount))
	class := x.classes[objectName{name: r.DeviceClassName}]
	switch {
	case r.Capacity != nil && len(r.Capacity.Requests) > 0:
		return a, faultf(Unsupported, "consumable capacity (capacity.requests) is not modelled")
	case !a.all && r.AllocationMode != "" && r.AllocationMode != resourcev1.DeviceAllocationModeExactCount:
		return a, faultf(Invalid, "allocationMode: %q is neither ExactCount nor All", r.AllocationMode)
	case r.Count < 0:
		return a, faultf(Invalid, "count: %d is negative", r.Count)
	case class == nil:
		return a, faultf(Lacking, "DeviceClass %q does not exist", r.DeviceClassName)
	}
	if fault := unread("DeviceClass", class); fault != nil {
		return a, fault
	}
	for _, selector := range slices.Concat(class.Spec.Selectors, r.Selectors) {
		if selector.CEL == nil {
			return a, faultf(Unsupported, "a selector of it or its class has no cel, the only kind that is modelled")
		}
		a.selectors = append(a.selectors, selector.CEL.Expression)
	}
	return a, nil
}

// classClaim is the claim that kube-scheduler makes for an extended resource.
func (x *Index) classClaim(e extended) *claim {
	c := x.extendedClaims[e]
	if c == nil {
		c = x.claimOf(&resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{
			Name: string(e.name), Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: x.backing[e.name].Name, Count: int64(e.count)},
		}}})
		x.extendedClaims[e] = c
	}
	return c
}
