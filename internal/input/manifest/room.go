package manifest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// This file reads the room that a cluster declares for pods that do not exist yet.

const apiAutoscaler = "autoscaling.x-k8s.io"

type localRef struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

type capacityBuffer struct {
	customResource
	Spec struct {
		ProvisioningStrategy string              `json:"provisioningStrategy"`
		PodTemplateRef       localRef            `json:"podTemplateRef"`
		ScalableRef          localRef            `json:"scalableRef"`
		Replicas             *int32              `json:"replicas"`
		Percentage           *int32              `json:"percentage"`
		Limits               corev1.ResourceList `json:"limits"`
	} `json:"spec"`
}

type provisioningRequest struct {
	customResource
	Spec struct {
		ProvisioningClassName string `json:"provisioningClassName"`
		PodSets               []struct {
			PodTemplateRef localRef `json:"podTemplateRef"`
			Count          int32    `json:"count"`
		} `json:"podSets"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// addBuffers keeps each CapacityBuffer's pods as headroom.
func (b *builder) addBuffers(controllers []*controller) error {
	byID := lo.KeyBy(controllers, func(c *controller) Workload { return c.id })
	for _, e := range b.entries {
		buffer, ok := e.value.(*capacityBuffer)
		if !ok {
			continue
		}
		spec := &buffer.Spec
		c := cmp.Or(byID[Workload{spec.ScalableRef.Kind, e.id.Namespace, spec.ScalableRef.Name}], b.ofPodTemplate(e, spec.PodTemplateRef))
		switch {
		case min(lo.FromPtr(spec.Replicas), lo.FromPtr(spec.Percentage)) < 0:
			return e.errorf("spec: replicas or percentage is negative")
		case cmp.Or(spec.ProvisioningStrategy, activeCapacity) != activeCapacity:
			b.warnings.add(warnNotModelled, fmt.Sprintf("%s (provisioningStrategy)", e.id))
			continue
		case c == nil:
			b.warnings.add(warnNoTemplate, e.id.String())
			continue
		}
		model, err := b.modelOf(c)
		if err != nil {
			return err
		}
		count := buffer.count(c.wanted, model)
		if count > maxPods-len(b.out.Request.Pods)-len(b.out.Request.Headroom) {
			return e.errorf("spec: with %d, %w", count, errTooManyPods)
		}
		for i := range count {
			pod := cluster.On(model, "")
			pod.Name, pod.OwnerReferences = fmt.Sprintf("%s-buffer-%d", e.id.Name, i), nil
			pod.Spec.Volumes = lo.Filter(pod.Spec.Volumes, func(v corev1.Volume, _ int) bool { return v.PersistentVolumeClaim == nil })
			b.out.Request.Headroom = append(b.out.Request.Headroom, pod)
		}
	}
	return nil
}

const activeCapacity = "buffer.x-k8s.io/active-capacity"

// count is the larger of the replicas and the percentage, within the limits, as Karpenter has it.
func (c *capacityBuffer) count(replicas int, model *corev1.Pod) int {
	wanted := max(int(lo.FromPtr(c.Spec.Replicas)), (replicas*int(lo.FromPtr(c.Spec.Percentage))+99)/100)
	var bounds []int
	if c.Spec.Replicas != nil || c.Spec.Percentage != nil {
		bounds = append(bounds, wanted)
	}
	for name, asked := range constraints.PodRequests(model) {
		if limit, limited := c.Spec.Limits[name]; limited && asked.Sign() > 0 {
			bounds = append(bounds, int(min(limit.AsApproximateFloat64()/asked.AsApproximateFloat64()+1e-9, math.MaxInt32)))
		}
	}
	return max(0, lo.Min(bounds))
}

// ofPodTemplate returns a controller for a PodTemplate, on behalf of the object that refers to it, or nil.
func (b *builder) ofPodTemplate(e *entry, ref localRef) *controller {
	template := find[*corev1.PodTemplate](b.reader, Workload{"PodTemplate", e.id.Namespace, ref.Name})
	if template == nil {
		return nil
	}
	return &controller{
		entry: e, apiVersion: apiAutoscaler + "/v1", template: template.Template.DeepCopy(), templatePath: "PodTemplate " + ref.Name + ": template",
		wantedBy: e, wantedPath: "spec.podSets",
	}
}

// requestedSets returns a controller for each set of pods that a ProvisioningRequest still books room for. They are one group.
func (b *builder) requestedSets() (sets []*controller, _ error) {
	var consumers map[Workload][]*corev1.Pod
	for _, e := range b.entries {
		request, ok := e.value.(*provisioningRequest)
		if !ok || !request.booksRoom() {
			continue
		}
		if consumers == nil {
			consumers = lo.GroupBy(b.out.Request.Pods, func(pod *corev1.Pod) Workload {
				return Workload{e.id.Kind, pod.Namespace, pod.Annotations[annotationConsumes]}
			})
		}
		b.groupRules[groupID{apiAutoscaler, e.id.Namespace, e.id.Name}] = groupRule{}
		made := consumers[e.id]
		for i, set := range request.Spec.PodSets {
			c := b.ofPodTemplate(e, set.PodTemplateRef)
			if set.Count < 0 {
				return nil, e.errorf("spec.podSets[%d].count: %d is negative", i, set.Count)
			}
			if c == nil {
				b.warnings.add(warnNoTemplate, e.id.String())
				continue
			}
			// The pods that have come take the place of those that stand for them.
			c.role, c.wanted, made = strconv.Itoa(i), int(set.Count)-len(made), lo.Drop(made, int(set.Count))
			metav1.SetMetaDataAnnotation(&c.template.ObjectMeta, annotationConsumes, e.id.Name)
			sets = append(sets, c)
		}
	}
	return sets, nil
}

const annotationConsumes = apiAutoscaler + "/consume-provisioning-request"

func (r *provisioningRequest) booksRoom() bool {
	over := func(condition string) bool { return meta.IsStatusConditionTrue(r.Status.Conditions, condition) }
	return !strings.HasPrefix(r.Spec.ProvisioningClassName, "check-capacity.") && r.DeletionTimestamp == nil &&
		!slices.ContainsFunc([]string{"Failed", "BookingExpired", "CapacityRevoked"}, over)
}
