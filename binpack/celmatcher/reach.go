package celmatcher

import (
	"regexp"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
)

// A reach is what an expression can read of a device. Each real GPU has its own UUID and address, which few selectors read.
// Without those a cluster's devices are of a few kinds, and one evaluation answers for thousands.
type reach struct {
	// plain is set if the expression reads nothing but the driver and the named attributes and capacities.
	plain bool
	names []string
}

var (
	anyUse = regexp.MustCompile(`\bdevice\b`)
	// plainUse ends with what follows the name, since a bracket would make it a call on the whole map.
	plainUse = regexp.MustCompile(`\bdevice\.(?:driver\b|(?:attributes|capacity)\[(?:'[\w.-]+'|"[\w.-]+")\]\.(\w+)\s*(?:$|[^\s\w(/]))`)
)

func reachOf(expression string) reach {
	uses := plainUse.FindAllStringSubmatch(expression, -1)
	r := reach{plain: len(uses) == len(anyUse.FindAllStringIndex(expression, -1))}
	for _, use := range uses {
		r.names = append(r.names, use[1])
	}
	return r
}

// of returns the part of a device that is within reach.
func (r reach) of(device *resourcev1.Device) *resourcev1.Device {
	if !r.plain {
		return &resourcev1.Device{Attributes: device.Attributes, Capacity: device.Capacity, AllowMultipleAllocations: device.AllowMultipleAllocations}
	}
	return &resourcev1.Device{Attributes: named(r.names, device.Attributes), Capacity: named(r.names, device.Capacity)}
}

func named[V any](names []string, all map[resourcev1.QualifiedName]V) (kept map[resourcev1.QualifiedName]V) {
	for name, value := range all {
		if !slices.Contains(names, string(name[strings.IndexByte(string(name), '/')+1:])) {
			continue
		}
		if kept == nil {
			kept = map[resourcev1.QualifiedName]V{}
		}
		kept[name] = value
	}
	return kept
}
