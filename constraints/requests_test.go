package constraints_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/constraints"
)

// list takes names and quantities in turn.
func list(pairs ...string) corev1.ResourceList {
	out := corev1.ResourceList{}
	for pair := range slices.Chunk(pairs, 2) {
		out[corev1.ResourceName(pair[0])] = resource.MustParse(pair[1])
	}
	return out
}

func asks(pairs ...string) corev1.Container {
	return corev1.Container{Name: "c", Resources: corev1.ResourceRequirements{Requests: list(pairs...)}}
}

func sidecar(cpu string) corev1.Container {
	c := asks("cpu", cpu)
	c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	return c
}

func charged(pod *corev1.Pod) map[string]string {
	out := map[string]string{}
	for name, quantity := range constraints.PodRequests(pod) {
		out[string(name)] = quantity.String()
	}
	return out
}

func TestPodRequests(t *testing.T) {
	type containers = []corev1.Container
	type want = map[string]string
	for name, c := range map[string]struct {
		spec corev1.PodSpec
		want want
	}{
		"a limit stands in for a missing request, not for a zero": {
			corev1.PodSpec{Containers: containers{{Resources: corev1.ResourceRequirements{
				Requests: list("cpu", "0"), Limits: list("cpu", "2", "memory", "1Gi", "nvidia.com/gpu", "1")}}}},
			want{"cpu": "0", "memory": "1Gi", "nvidia.com/gpu": "1"},
		},
		"an init container runs beside earlier sidecars": {
			corev1.PodSpec{InitContainers: containers{sidecar("1"), asks("cpu", "4"), sidecar("2")}, Containers: containers{asks("cpu", "1")}}, want{"cpu": "5"},
		},
		"and not beside later ones": {
			corev1.PodSpec{InitContainers: containers{asks("cpu", "4"), sidecar("1"), sidecar("2")}, Containers: containers{asks("cpu", "1")}}, want{"cpu": "4"},
		},
		"each resource has its own peak": {
			corev1.PodSpec{InitContainers: containers{asks("cpu", "3", "memory", "1Gi")}, Containers: containers{asks("cpu", "1", "memory", "2Gi")}},
			want{"cpu": "3", "memory": "2Gi"},
		},
		"a pod-level request replaces the containers', and overhead goes on top": {
			corev1.PodSpec{Resources: &corev1.ResourceRequirements{Requests: list("memory", "1.5Gi")}, Overhead: list("memory", "512Mi"),
				Containers: containers{asks("cpu", "1", "memory", "1Gi")}},
			want{"cpu": "1", "memory": "2Gi"},
		},
		"a pod-level limit yields to a container's request": {
			corev1.PodSpec{Resources: &corev1.ResourceRequirements{Limits: list("cpu", "4")}, Containers: containers{asks("cpu", "1")}}, want{"cpu": "1"},
		},
		"and stands in where there is none": {
			corev1.PodSpec{Resources: &corev1.ResourceRequirements{Limits: list("cpu", "4")}, Containers: containers{asks()}}, want{"cpu": "4"},
		},
		"a pod-level limit of huge pages always stands in": {
			corev1.PodSpec{Resources: &corev1.ResourceRequirements{Limits: list("hugepages-2Mi", "8Mi")}, Containers: containers{asks("hugepages-2Mi", "2Mi")}},
			want{"hugepages-2Mi": "8Mi"},
		},
		"each quantity is rounded up to a thousandth, and no further": {
			corev1.PodSpec{Containers: containers{asks("cpu", "0.0001", "memory", "400m"), asks("cpu", "0.0001", "memory", "400m")}}, want{"cpu": "2m", "memory": "800m"},
		},
		"vast exponents end": {
			corev1.PodSpec{InitContainers: containers{asks("cpu", "0e999999999", "memory", "1e999999999")}, Containers: containers{asks("cpu", "1", "memory", "1")}},
			want{"cpu": "1", "memory": "9223372036854775807"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{Spec: c.spec}
			before := pod.DeepCopy()
			assert.Equal(t, c.want, charged(pod))
			assert.Equal(t, before, pod)
		})
	}
}

func TestPodRequestsDuringAResize(t *testing.T) {
	pod := &corev1.Pod{
		Spec: corev1.PodSpec{Containers: []corev1.Container{asks("cpu", "1", "memory", "4Gi")}},
		Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
			{Name: "c", AllocatedResources: list("cpu", "0e999999999"), Resources: &corev1.ResourceRequirements{Requests: list("cpu", "2", "memory", "1Gi")}},
		}},
	}
	assert.Equal(t, map[string]string{"cpu": "1", "memory": "4Gi"}, charged(pod), "a pending pod is charged its spec")
	pod.Spec.NodeName = "n"
	assert.Equal(t, map[string]string{"cpu": "2", "memory": "4Gi"}, charged(pod), "a bound pod is charged the larger size")
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonInfeasible}}
	assert.Equal(t, map[string]string{"cpu": "2", "memory": "1Gi"}, charged(pod), "an infeasible size is not charged")
}
