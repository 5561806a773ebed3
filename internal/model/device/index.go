// Package device turns device claims (Kubernetes' dynamic resource allocation) into sums that the solver can keep.
//
// What a pod claims is a [Unit], and a node's devices are a [Stock]. kube-scheduler gives each request the first free
// device that matches, and never takes one back. So a stock admits only those mixes of units that succeed whichever
// devices are picked, in whatever order. Where a node's devices are alike, that is plain counting.
package device

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/units"
)

// UnreadField is an annotation that names a field of the object which was lost in decoding. What depends on the object is refused.
const UnreadField = "nodepack/unread-field"

func unread(kind string, object metav1.Object) *Fault {
	if field := object.GetAnnotations()[UnreadField]; field != "" {
		return faultf(Unsupported, "%s %q has the field %.200q, which is not modelled", kind, object.GetName(), field)
	}
	return nil
}

// An Index is one request's device objects, read. It is not safe for concurrent use.
type Index struct {
	matcher   model.DeviceMatcher
	classes   map[objectName]*resourcev1.DeviceClass
	claims    map[objectName]*resourcev1.ResourceClaim
	templates map[objectName]*resourcev1.ResourceClaimTemplate
	rules     []model.DeviceTaintRule
	// backing gives the class that stands in for an extended resource.
	backing map[corev1.ResourceName]*resourcev1.DeviceClass
	// linked holds the resources under which the catalog counts devices, and resourceOf gives that of a driver.
	linked     map[corev1.ResourceName]bool
	resourceOf map[string]corev1.ResourceName

	published
	// taken holds the allocated devices, and takenOn counts them by node and driver.
	taken   map[deviceID]bool
	takenOn map[[2]string]int
	users   map[*resourcev1.ResourceClaim]*users
	open    func(node string) bool

	specs          map[*resourcev1.DeviceClaim]*claim
	byKey          map[string]*claim
	extendedClaims map[extended]*claim
	units          []*Unit
	unitOf         map[string]*Unit
	answers        map[question]answer
}

type objectName struct{ namespace, name string }

func nameIn(object metav1.Object, name string) objectName {
	return objectName{cmp.Or(object.GetNamespace(), metav1.NamespaceDefault), name}
}

func (n objectName) String() string { return strings.TrimPrefix(n.namespace+"/"+n.name, "/") }

// NewIndex reads the objects. open reports whether a node exists and takes pods.
func NewIndex(objects model.Devices, matcher model.DeviceMatcher, types []instancetype.InstanceType, pods []*corev1.Pod, open func(string) bool) (*Index, error) {
	if matcher == nil {
		return nil, errors.New("deviceClasses: their selectors need a matcher, which the option WithDeviceMatcher gives")
	}
	x := &Index{
		matcher: matcher, rules: objects.TaintRules, open: open, backing: Backing(objects.Classes),
		linked: map[corev1.ResourceName]bool{}, resourceOf: map[string]corev1.ResourceName{},
		extendedClaims: map[extended]*claim{},
		specs:          map[*resourcev1.DeviceClaim]*claim{}, byKey: map[string]*claim{}, unitOf: map[string]*Unit{}, answers: map[question]answer{},
	}
	var errs [5]error
	x.classes, errs[0] = byName("deviceClasses", objects.Classes, false)
	x.claims, errs[1] = byName("resourceClaims", objects.Claims, true)
	x.templates, errs[2] = byName("resourceClaimTemplates", objects.Templates, true)
	_, errs[3] = byName("resourceSlices", objects.Slices, false)
	x.published, errs[4] = readSlices(objects.Slices)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	for i := range types {
		for _, d := range types[i].Devices {
			if d.Resource != "" {
				x.linked[d.Resource] = true
				x.resourceOf[d.Driver] = min(cmp.Or(x.resourceOf[d.Driver], d.Resource), d.Resource)
			}
		}
	}
	x.readAllocations(pods)
	return x, nil
}

func byName[T any, P interface {
	*T
	metav1.Object
}](field string, objects []P, namespaced bool) (map[objectName]P, error) {
	index := make(map[objectName]P, len(objects))
	for i, object := range objects {
		if object == nil {
			return nil, fmt.Errorf("%s[%d]: is nil", field, i)
		}
		name := objectName{name: object.GetName()}
		if namespaced {
			name = nameIn(object, object.GetName())
		}
		if index[name] = object; len(index) <= i {
			return nil, fmt.Errorf("%s: metadata.name: %q is used twice", field, name)
		}
	}
	return index, nil
}

// Backing returns the class that each extended resource draws on where a node does not report it.
// Of two classes for one resource the newer wins, and then the first by name.
func Backing(classes []*resourcev1.DeviceClass) map[corev1.ResourceName]*resourcev1.DeviceClass {
	backing := map[corev1.ResourceName]*resourcev1.DeviceClass{}
	for _, class := range classes {
		if class == nil {
			continue
		}
		backing[corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix+class.Name)] = class
		if class.Spec.ExtendedResourceName == nil {
			continue
		}
		name := corev1.ResourceName(*class.Spec.ExtendedResourceName)
		if !units.IsExtended(name) {
			continue // the API server would refuse it, and no class stands in for cpu or memory
		}
		held := backing[name]
		if held == nil || cmp.Or(held.CreationTimestamp.Compare(class.CreationTimestamp.Time), strings.Compare(class.Name, held.Name)) < 0 {
			backing[name] = class
		}
	}
	return backing
}

// counts reports whether devices may stand behind a resource.
func (x *Index) counts(name corev1.ResourceName) bool {
	return x.backing[name] != nil || x.linked[name]
}

// extendedIn returns the requests that devices may stand behind, by name.
func (x *Index) extendedIn(requests map[corev1.ResourceName]int64) []extended {
	var found []extended
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if requests[name] > 0 && x.counts(name) {
			found = append(found, extended{name, int(min(requests[name], maxCount))})
		}
	}
	return found
}
