package verify

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/nodepack/nodepack/internal/model"
)

// deviceObjects are those of the input, indexed.
type deviceObjects struct {
	model.Devices
	matcher   model.DeviceMatcher
	classes   map[string]*resourcev1.DeviceClass
	claims    map[string]*resourcev1.ResourceClaim
	templates map[string]*resourcev1.ResourceClaimTemplate
	// published has the slices of whole, current pools by node, and allocated the "driver/pool/device" of all that are taken.
	published map[string][]*resourcev1.ResourceSlice
	allocated map[string]bool
	// allocatedOn counts the same by node and driver.
	allocatedOn map[[2]string]int
	// runsOn has the nodes of a claim's bound pods, and waiting the names of its pending ones.
	runsOn, waiting map[*resourcev1.ResourceClaim][]string
	// closed reports whether a node is gone or takes no pods.
	closed func(node string) bool
}

// A deviceClaim is one of a pod's claims. object is nil until it is made from its template.
type deviceClaim struct {
	object *resourcev1.ResourceClaim
	spec   *resourcev1.DeviceClaim
}

func (c *Cluster) readDeviceObjects() error {
	in := c.in.Devices
	if c.in.DeviceMatcher == nil {
		if len(in.Classes) > 0 {
			return errors.New("DeviceClasses: their selectors need a matcher, which the option WithDeviceMatcher gives")
		}
		return nil
	}
	d := &deviceObjects{Devices: in, matcher: c.in.DeviceMatcher, allocated: map[string]bool{}, allocatedOn: map[[2]string]int{},
		runsOn: map[*resourcev1.ResourceClaim][]string{}, waiting: map[*resourcev1.ResourceClaim][]string{}}
	var errs [4]error
	d.classes, errs[0] = index("DeviceClasses", in.Classes, metav1.Object.GetName)
	d.claims, errs[1] = index("ResourceClaims", in.Claims, fullName)
	d.templates, errs[2] = index("ResourceClaimTemplates", in.Templates, fullName)
	_, errs[3] = index("ResourceSlices", in.Slices, metav1.Object.GetName)
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	for _, claim := range in.Claims {
		for _, result := range ptr.Deref(claim.Status.Allocation, resourcev1.AllocationResult{}).Devices.Results {
			if !ptr.Deref(result.AdminAccess, false) {
				d.allocated[result.Driver+"/"+result.Pool+"/"+result.Device] = true
				d.allocatedOn[[2]string{namedNode(claim.Status.Allocation), result.Driver}]++
			}
		}
	}
	for _, object := range c.in.Pods {
		if isFinished(object) {
			continue
		}
		claims, _ := d.claimsOf(object)
		for _, claim := range claims {
			if object.Spec.NodeName != "" {
				d.runsOn[claim.object] = append(d.runsOn[claim.object], object.Spec.NodeName)
			} else if object.DeletionTimestamp == nil {
				d.waiting[claim.object] = append(d.waiting[claim.object], object.Name)
			}
		}
	}
	d.closed = func(name string) bool {
		i := slices.IndexFunc(c.existing, func(n *node) bool { return n.Name == name })
		return i < 0 || c.existing[i].shut != "" || c.existing[i].Spec.Unschedulable || c.existing[i].allocatable[corev1.ResourcePods] == 0
	}
	c.devices = d
	return d.readSlices()
}

// readDeviceClaims looks up a pod's claims.
func (c *Cluster) readDeviceClaims(p *pod) {
	if p.devices = c.devices; c.devices == nil {
		if len(p.object.Spec.ResourceClaims) > 0 {
			p.refuse("it has device claims, and there is no device matcher")
		}
		return
	}
	var missing string
	p.deviceClaims, missing = c.devices.claimsOf(p.object)
	p.refuse(missing)
	p.claimsUnknown = missing != ""
	for _, claim := range p.deviceClaims {
		if claim.object != nil && claim.object.DeletionTimestamp != nil && metav1.GetControllerOfNoCopy(claim.object) == nil {
			p.refuse(fmt.Sprintf("its ResourceClaim %q is being deleted", claim.object.Name))
		}
	}
}

func (d *deviceObjects) claimsOf(object *corev1.Pod) (claims []deviceClaim, missing string) {
	prefix := namespaceOf(object) + "/"
	for _, entry := range object.Spec.ResourceClaims {
		name := entry.ResourceClaimName
		i := slices.IndexFunc(object.Status.ResourceClaimStatuses, func(s corev1.PodResourceClaimStatus) bool { return s.Name == entry.Name })
		if name == nil && i >= 0 {
			if name = object.Status.ResourceClaimStatuses[i].ResourceClaimName; name == nil {
				continue
			}
		}
		claim, template := d.claims[prefix+ptr.Deref(name, "")], d.templates[prefix+ptr.Deref(entry.ResourceClaimTemplateName, "")]
		switch {
		case slices.ContainsFunc(claims, func(other deviceClaim) bool { return claim != nil && other.object == claim }):
		case claim != nil:
			claims = append(claims, deviceClaim{claim, &claim.Spec.Devices})
		case template != nil:
			claims = append(claims, deviceClaim{nil, &template.Spec.Spec.Devices})
		default:
			missing = fmt.Sprintf("its device claim %q names nothing that exists", entry.Name)
		}
	}
	return claims, missing
}

// allocatedFor reports whether a claim's allocation, if any, names no node but this one.
func allocatedFor(claim *resourcev1.ResourceClaim, node string) bool {
	if claim == nil || claim.Status.Allocation == nil {
		return false
	}
	named := namedNode(claim.Status.Allocation)
	return named == "" || named == node
}

func namedNode(allocation *resourcev1.AllocationResult) string {
	if allocation.NodeSelector == nil || len(allocation.NodeSelector.NodeSelectorTerms) != 1 {
		return ""
	}
	for _, field := range allocation.NodeSelector.NodeSelectorTerms[0].MatchFields {
		if field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
			return field.Values[0]
		}
	}
	return ""
}

// strangers counts a claim's reservations other than those of its pending pods.
func (d *deviceObjects) strangers(claim *resourcev1.ResourceClaim) int {
	return len(slices.DeleteFunc(slices.Clone(claim.Status.ReservedFor), func(consumer resourcev1.ResourceClaimConsumerReference) bool {
		return consumer.Resource == "pods" && slices.Contains(d.waiting[claim], consumer.Name)
	}))
}

// settled reports whether a claim keeps the devices that it has, and then whether the node can reach them.
func (d *deviceObjects) settled(claim *resourcev1.ResourceClaim, n *node) (settled, reached bool) {
	if claim == nil {
		return false, false
	}
	running, allocation := d.runsOn[claim], claim.Status.Allocation
	switch {
	case len(running) > 0 && !allocatedFor(claim, slices.Min(running)):
		return true, n.Name == slices.Min(running)
	case allocation == nil:
		return false, false
	case allocation.NodeSelector == nil:
		return true, true
	case len(running) == 0 && d.strangers(claim) == 0 && namedNode(allocation) != "" && d.closed(namedNode(allocation)):
		return false, false // Kubernetes takes such an allocation back
	}
	reached, _ = scheduling.MatchNodeSelectorTerms(n.Node, allocation.NodeSelector)
	return true, reached
}

// classFor returns the class that stands in for an extended resource, or nil.
func (d *deviceObjects) classFor(name corev1.ResourceName) (newest *resourcev1.DeviceClass) {
	if class, implicit := strings.CutPrefix(string(name), resourcev1.ResourceDeviceClassPrefix); implicit {
		return d.classes[class]
	}
	for _, class := range d.Classes {
		if !strings.Contains(string(name), "/") || ptr.Deref(class.Spec.ExtendedResourceName, "") != string(name) {
			continue
		}
		if newest == nil || newest.CreationTimestamp.Before(&class.CreationTimestamp) ||
			newest.CreationTimestamp.Equal(&class.CreationTimestamp) && class.Name < newest.Name {
			newest = class
		}
	}
	return newest
}

// checkSharedDevices sees that a claim is allocated on one node only, and is reserved for no more pods than it can be.
func checkSharedDevices(nodes []*node, report reporter) {
	first, added := map[*resourcev1.ResourceClaim]*node{}, map[*resourcev1.ResourceClaim]int{}
	for _, n := range nodes {
		for _, p := range n.placed {
			for _, claim := range p.deviceClaims {
				if claim.object == nil {
					continue
				}
				first[claim.object] = cmp.Or(first[claim.object], n)
				if settled, _ := p.devices.settled(claim.object, n); !settled && first[claim.object] != n {
					report(RuleDevices, "pod %q shares ResourceClaim %q with pods on another node", p.name, claim.object.Name)
				}
				if added[claim.object]++; added[claim.object]+p.devices.strangers(claim.object) > resourcev1.ResourceClaimReservedForMaxSize {
					report(RuleDevices, "pod %q is one too many for ResourceClaim %q", p.name, claim.object.Name)
				}
			}
		}
	}
}
