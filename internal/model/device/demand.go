package device

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Demand is what a pending pod asks of devices.
type Demand struct {
	// Own is what the pod takes for itself, or nil.
	Own    *Unit
	Shared []Shared
	Pins   []Pin
	Fault  *Fault
}

// A Unit is charged as one: the devices of one pod, or those of one claim that several pods share.
type Unit struct {
	// ID numbers the units of an index.
	ID       int
	claims   []*claim
	extended []extended
	// Size and Guards are set by [Index.Measure]. Guards are taken once on a node, however many such units it holds.
	Size, Guards []int64
}

// extended is a request for an extended resource.
type extended struct {
	name  corev1.ResourceName
	count int
}

// Shared is a claim of several pending pods.
type Shared struct {
	Claim string
	// Unit is nil if the claim has its devices already. If not, its pods must share a node.
	Unit *Unit
	// Seats is the number of pending pods that the claim can still be reserved for, and Crowded is set if more want it.
	Seats   int
	Crowded bool
}

// A Pin holds a pod to the nodes that can reach an allocated claim's devices.
type Pin struct {
	Claim string
	Terms []corev1.NodeSelectorTerm
}

func (u *Unit) String() string {
	var parts []string
	for _, c := range u.claims {
		if len(c.requests) > 0 {
			parts = append(parts, c.String())
		}
	}
	for _, e := range u.extended {
		parts = append(parts, fmt.Sprintf("%d of %s", e.count, e.name))
	}
	return cmp.Or(strings.Join(parts, " and "), "no device")
}

// Units lists what the demand is charged.
func (d *Demand) Units() []*Unit {
	var all []*Unit
	if d.Own != nil {
		all = append(all, d.Own)
	}
	for _, s := range d.Shared {
		if s.Unit != nil {
			all = append(all, s.Unit)
		}
	}
	return all
}

// users are the pods that name a claim.
type users struct {
	pending map[string]bool
	// boundOn is the least name of a node that one is bound to.
	boundOn string
}

func (x *Index) readAllocations(pods []*corev1.Pod) {
	x.taken, x.takenOn, x.users = map[deviceID]bool{}, map[[2]string]int{}, map[*resourcev1.ResourceClaim]*users{}
	for _, object := range x.claims {
		for _, result := range lo.FromPtr(object.Status.Allocation).Devices.Results {
			if !lo.FromPtr(result.AdminAccess) {
				x.taken[deviceID{result.Driver, result.Pool, result.Device}] = true
				x.takenOn[[2]string{homeOf(object.Status.Allocation), result.Driver}]++
			}
		}
	}
	for _, pod := range pods {
		if pod == nil || len(pod.Spec.ResourceClaims) == 0 || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		references, _ := x.references(pod)
		for _, r := range references {
			if r.object == nil {
				continue
			}
			if x.users[r.object] == nil {
				x.users[r.object] = &users{pending: map[string]bool{}}
			}
			if u, node := x.users[r.object], pod.Spec.NodeName; node != "" {
				u.boundOn = min(cmp.Or(u.boundOn, node), node)
			} else if pod.DeletionTimestamp == nil {
				u.pending[pod.Name] = true
			}
		}
	}
}

// A reference is an entry of a pod's resourceClaims, looked up.
type reference struct {
	entry string
	// object is nil for a claim that is yet to be made from its template.
	object *resourcev1.ResourceClaim
	spec   *resourcev1.DeviceClaim
	// unread matters only while the claim has no devices.
	unread *Fault
}

// references returns the claims that exist or can be made, each once, and the fault of the first that cannot.
func (x *Index) references(pod *corev1.Pod) (found []reference, fault *Fault) {
	for i := range pod.Spec.ResourceClaims {
		r, failed := x.reference(pod, &pod.Spec.ResourceClaims[i])
		repeated := r.object != nil && slices.ContainsFunc(found, func(other reference) bool { return other.object == r.object })
		if fault = cmp.Or(fault, failed); r.spec != nil && !repeated {
			found = append(found, r)
		}
	}
	return found, fault
}

func (x *Index) reference(pod *corev1.Pod, entry *corev1.PodResourceClaim) (reference, *Fault) {
	r := reference{entry: entry.Name}
	if (entry.ResourceClaimName == nil) == (entry.ResourceClaimTemplateName == nil) {
		return r, faultf(Invalid, "spec.resourceClaims %q: needs either resourceClaimName or resourceClaimTemplateName", entry.Name)
	}
	if entry.ResourceClaimName != nil {
		name := nameIn(pod, *entry.ResourceClaimName)
		if r.object = x.claims[name]; r.object == nil {
			return r, faultf(Lacking, "ResourceClaim %q does not exist", name)
		}
		if r.spec = &r.object.Spec.Devices; r.object.DeletionTimestamp != nil && pod.Spec.NodeName == "" {
			return r, faultf(Lacking, "ResourceClaim %q is being deleted", name)
		}
		r.unread = unread("ResourceClaim", r.object)
		return r, nil
	}
	for _, status := range pod.Status.ResourceClaimStatuses {
		if status.Name != entry.Name {
			continue
		}
		if status.ResourceClaimName == nil {
			return r, nil // the controller found that none is needed
		}
		if r.object = x.claims[nameIn(pod, *status.ResourceClaimName)]; r.object != nil {
			r.spec, r.unread = &r.object.Spec.Devices, unread("ResourceClaim", r.object)
			return r, nil
		}
	}
	name := nameIn(pod, *entry.ResourceClaimTemplateName)
	if x.templates[name] == nil {
		return r, faultf(Lacking, "ResourceClaimTemplate %q does not exist", name)
	}
	r.spec, r.unread = &x.templates[name].Spec.Spec.Devices, unread("ResourceClaimTemplate", x.templates[name])
	return r, nil
}

// homeOf returns the one node that an allocation is for, or "".
func homeOf(allocation *resourcev1.AllocationResult) string {
	if terms := lo.FromPtr(allocation.NodeSelector).NodeSelectorTerms; len(terms) == 1 {
		for _, field := range terms[0].MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

// holdsOn reports whether a claim has devices that a pod on the node can use.
func holdsOn(object *resourcev1.ResourceClaim, node string) bool {
	return object != nil && object.Status.Allocation != nil && cmp.Or(homeOf(object.Status.Allocation), node) == node
}

// placeOf says whether a claim has its devices, and then which nodes reach them: nil terms stand for all.
func (x *Index) placeOf(object *resourcev1.ResourceClaim) (terms []corev1.NodeSelectorTerm, allocated bool) {
	if object == nil {
		return nil, false
	}
	u, allocation := lo.FromPtr(x.users[object]), object.Status.Allocation
	if u.boundOn != "" && !holdsOn(object, u.boundOn) {
		// A plan has put a user there, and the allocation will follow.
		field := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{u.boundOn}}
		return []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{field}}}, true
	}
	if allocation == nil {
		return nil, false
	}
	// Kubernetes frees a claim that nobody runs with, once its pods are evicted or cannot use its node.
	home := homeOf(allocation)
	if home != "" && !x.open(home) && u.boundOn == "" && otherConsumers(object, u) == 0 {
		return nil, false
	}
	return lo.FromPtr(allocation.NodeSelector).NodeSelectorTerms, true
}

func otherConsumers(object *resourcev1.ResourceClaim, u users) (n int) {
	for _, consumer := range object.Status.ReservedFor {
		if consumer.Resource != "pods" || !u.pending[consumer.Name] {
			n++
		}
	}
	return n
}

// claimsOf sorts a pending pod's claims into its own, and those that go in the demand. Shared ones have no unit yet.
func (x *Index) claimsOf(pod *corev1.Pod) (d Demand, own, shared []*claim) {
	references, fault := x.references(pod)
	d.Fault = fault
	for _, r := range references {
		terms, allocated := x.placeOf(r.object)
		var c *claim
		if !allocated {
			d.Fault = cmp.Or(d.Fault, r.unread)
			if c = x.claimOf(r.spec); c.fault != nil && d.Fault == nil {
				d.Fault = faultf(c.fault.Kind, "device claim %q: %s", r.entry, c.fault.Reason)
			}
		}
		var s Shared
		u := lo.FromPtr(x.users[r.object])
		if r.object != nil {
			s.Claim = nameIn(r.object, r.object.Name).String()
			s.Seats = max(0, resourcev1.ResourceClaimReservedForMaxSize-otherConsumers(r.object, u))
			s.Crowded = len(u.pending) > s.Seats
		}
		if terms != nil {
			d.Pins = append(d.Pins, Pin{s.Claim, terms})
		}
		switch {
		case s.Crowded || !allocated && len(u.pending) > 1:
			d.Shared, shared = append(d.Shared, s), append(shared, c)
		case !allocated:
			own = append(own, c)
		}
	}
	return d, own, shared
}

// AppendKey appends bytes that are equal only for pending pods whose claims ask for the same.
func (x *Index) AppendKey(key []byte, pod *corev1.Pod) []byte {
	d, own, _ := x.claimsOf(pod)
	appendText := func(kind byte, text string) {
		key = append(binary.AppendUvarint(append(key, kind), uint64(len(text))), text...)
	}
	if d.Fault != nil {
		appendText('f', d.Fault.Reason)
	}
	for _, c := range own {
		key = binary.AppendUvarint(append(key, 'o'), uint64(c.id))
	}
	for _, s := range d.Shared {
		appendText('s', s.Claim)
	}
	for _, pin := range d.Pins {
		appendText('p', pin.Claim)
	}
	return append(key, 0)
}

// DemandOf returns what a pending pod with these requests asks of devices, or nil for nothing.
func (x *Index) DemandOf(pod *corev1.Pod, requests map[corev1.ResourceName]int64) *Demand {
	resources := x.extendedIn(requests)
	if len(pod.Spec.ResourceClaims)+len(resources) == 0 {
		return nil
	}
	d, own, shared := x.claimsOf(pod)
	if d.Fault == nil {
		d.Fault = x.checkWhole(slices.Concat(own, shared), resources)
	}
	if d.Fault != nil {
		return &Demand{Fault: d.Fault}
	}
	if len(own)+len(resources) > 0 {
		d.Own = x.unit(own, resources)
	}
	for i, c := range shared {
		if c != nil {
			d.Shared[i].Unit = x.unit([]*claim{c}, nil)
		}
	}
	return &d
}

// checkWhole refuses what no node's stock could answer for.
func (x *Index) checkWhole(claims []*claim, resources []extended) *Fault {
	claims = slices.DeleteFunc(claims, func(c *claim) bool { return c == nil })
	for _, e := range resources {
		if x.backing[e.name] != nil {
			claims = append(claims, x.classClaim(e))
		}
	}
	admin := map[bool]bool{}
	for _, c := range claims {
		for _, a := range slices.Concat(c.requests...) {
			admin[a.admin] = true
			for i := range x.roaming {
				if _, fault := x.selects(&a, &x.roaming[i]); fault != nil {
					return fault
				}
			}
		}
	}
	if len(admin) > 1 {
		return faultf(Unsupported, "adminAccess beside other requests for devices is not modelled")
	}
	return nil
}

// Units lists those of all demands so far.
func (x *Index) Units() []*Unit { return x.units }

func (x *Index) unit(claims []*claim, resources []extended) *Unit {
	key := fmt.Sprint(resources, lo.Map(claims, func(c *claim, _ int) int { return c.id }))
	if x.unitOf[key] == nil {
		x.unitOf[key] = &Unit{ID: len(x.units), claims: claims, extended: resources}
		x.units = append(x.units, x.unitOf[key])
	}
	return x.unitOf[key]
}
