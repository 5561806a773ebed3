package synth

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// GPU is the resource that an app's GPUs are asked for as.
const GPU = "nvidia.com/gpu"

// An App is the pods of one controller.
type App struct {
	Name                     string
	Replicas                 int
	MilliCPU, MemoryMi, GPUs int64
	Stateful                 bool
	// Labels go on each pod, beside the label "app".
	Labels map[string]string
	Rules  []Rule
}

// Template returns the app's pod with only what scheduling reads.
func (a App) Template() corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Labels: lo.Assign(a.own(), a.Labels)},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "main", Image: "registry.example/" + a.Name + ":1",
			Resources: corev1.ResourceRequirements{Requests: a.requests(), Limits: a.limits()},
		}}},
	}
	a.addRules(&template.Spec)
	return template
}

func (a App) own() map[string]string { return map[string]string{"app": a.Name} }

func (a App) addRules(spec *corev1.PodSpec) {
	for _, rule := range a.Rules {
		rule(spec, &metav1.LabelSelector{MatchLabels: a.own()})
	}
}

func (a App) requests() corev1.ResourceList {
	return lo.Assign(Resources(a.MilliCPU, a.MemoryMi), a.limits())
}

// limits has the GPUs, which the API server accepts only with a limit.
func (a App) limits() corev1.ResourceList {
	if a.GPUs == 0 {
		return nil
	}
	return corev1.ResourceList{GPU: *resource.NewQuantity(a.GPUs, resource.DecimalSI)}
}
