package device

import (
	"cmp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/nodepack/nodepack/internal/model"
)

// A Gauge counts GPUs roughly, by the names of classes and drivers. It serves to propose steps that packing then checks.
type Gauge struct {
	claims, templates map[objectName]int64
	nodes             map[string]int64
}

// NewGauge reads objects in which packing has found no fault.
func NewGauge(o model.Devices) Gauge {
	if len(o.Classes) == 0 {
		return Gauge{}
	}
	g := Gauge{claims: map[objectName]int64{}, templates: map[objectName]int64{}, nodes: map[string]int64{}}
	gpuClasses := map[string]bool{}
	for _, class := range o.Classes {
		gpuClasses[class.Name] = strings.Contains(class.Name, "gpu") || slices.ContainsFunc(class.Spec.Selectors, func(s resourcev1.DeviceSelector) bool {
			return strings.Contains(lo.FromPtr(s.CEL).Expression, "gpu")
		})
	}
	count := func(spec *resourcev1.DeviceClaim) (n int64) {
		for _, r := range spec.Requests {
			switch {
			case r.Exactly != nil && gpuClasses[r.Exactly.DeviceClassName] && !lo.FromPtr(r.Exactly.AdminAccess):
				n += min(cmp.Or(r.Exactly.Count, 1), maxPerClaim)
			case len(r.FirstAvailable) > 0 && gpuClasses[r.FirstAvailable[0].DeviceClassName]:
				n += min(cmp.Or(r.FirstAvailable[0].Count, 1), maxPerClaim)
			}
		}
		return n
	}
	for _, claim := range o.Claims {
		g.claims[nameIn(claim, claim.Name)] = count(&claim.Spec.Devices) / int64(max(1, len(claim.Status.ReservedFor)))
	}
	for _, template := range o.Templates {
		g.templates[nameIn(template, template.Name)] = count(&template.Spec.Spec.Devices)
	}
	for _, slice := range o.Slices {
		if strings.Contains(slice.Spec.Driver, "gpu") {
			g.nodes[lo.FromPtr(slice.Spec.NodeName)] += int64(len(slice.Spec.Devices))
		}
	}
	return g
}

// Claimed counts the GPUs of a pod's claims. Of a shared claim it counts the pod's part, rounded down.
func (g Gauge) Claimed(pod *corev1.Pod) (n int64) {
	for _, entry := range pod.Spec.ResourceClaims {
		n += g.claims[nameIn(pod, lo.FromPtr(entry.ResourceClaimName))] + g.templates[nameIn(pod, lo.FromPtr(entry.ResourceClaimTemplateName))]
	}
	return n
}

// On counts the GPUs that a node has published.
func (g Gauge) On(node string) int64 { return g.nodes[node] }
