package manifest

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// sidecarMarks are the labels and annotations, of a pod or else of its namespace, that ask a webhook for a container.
// The first mark that is set decides for its container.
var sidecarMarks = []struct{ container, key string }{
	{"istio-proxy", "sidecar.istio.io/inject"},
	{"istio-proxy", "istio-injection"},
	{"istio-proxy", "istio.io/rev"},
	{"linkerd-proxy", "linkerd.io/inject"},
	{"daprd", "dapr.io/enabled"},
	{"vault-agent", "vault.hashicorp.com/agent-inject"},
}

// gpuShareMarks are the annotations with which a pod asks KAI for part of a GPU, in place of a resource.
var gpuShareMarks = []string{"gpu-fraction", "gpu-memory"}

// warnOfMarks notices a pending pod that will need more than its spec shows.
func (b *builder) warnOfMarks(pod *corev1.Pod, workload Workload) {
	for _, key := range gpuShareMarks {
		if pod.Annotations[key] != "" {
			b.warnings.add(warnNotModelled, fmt.Sprintf("%s (%s)", workload, key))
		}
	}
	if isLive(pod) {
		return
	}
	namespace := cmp.Or(find[*corev1.Namespace](b.reader, Workload{Kind: "Namespace", Name: pod.Namespace}), &corev1.Namespace{})
	decided := ""
	for _, m := range sidecarMarks {
		value := cmp.Or(mark(pod, m.key), mark(namespace, m.key))
		if value == "" || m.container == decided {
			continue
		}
		decided = m.container
		if value != "false" && value != "disabled" && !hasContainer(&pod.Spec, m.container) {
			b.warnings.add(warnNotModelled, fmt.Sprintf("namespace %s (injected %s containers)", pod.Namespace, m.container))
		}
	}
}

func hasContainer(spec *corev1.PodSpec, name string) bool {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			if containers[i].Name == name {
				return true
			}
		}
	}
	return false
}
