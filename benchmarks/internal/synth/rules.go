package synth

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Rule adds a scheduling rule to a pod. The selector picks the pods of its app.
type Rule func(spec *corev1.PodSpec, own *metav1.LabelSelector)

// Spread keeps the pods even over the values of a node label.
func Spread(key string, maxSkew int32) Rule {
	return func(spec *corev1.PodSpec, own *metav1.LabelSelector) {
		spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
			MaxSkew: maxSkew, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: own,
		})
	}
}

// OverZones keeps the pods even over zones.
func OverZones(spec *corev1.PodSpec, own *metav1.LabelSelector) {
	Spread(corev1.LabelTopologyZone, 1)(spec, own)
}

// OnePerNode keeps the pods on different nodes.
func OnePerNode(spec *corev1.PodSpec, own *metav1.LabelSelector) {
	spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: own}},
	}}
}

// InOneZone keeps the pods together.
func InOneZone(spec *corev1.PodSpec, own *metav1.LabelSelector) {
	spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelTopologyZone, LabelSelector: own}},
	}}
}

// Among has the rule count the pods with a label, and not those of its app.
func (r Rule) Among(key, value string) Rule {
	return func(spec *corev1.PodSpec, _ *metav1.LabelSelector) {
		r(spec, &metav1.LabelSelector{MatchLabels: map[string]string{key: value}})
	}
}

// Select asks for nodes with a label.
func Select(key, value string) Rule {
	return func(spec *corev1.PodSpec, _ *metav1.LabelSelector) {
		spec.NodeSelector = lo.Assign(spec.NodeSelector, map[string]string{key: value})
	}
}

// Tolerate lets the pods onto nodes with a taint.
func Tolerate(key string) Rule {
	return func(spec *corev1.PodSpec, _ *metav1.LabelSelector) {
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}
