package scenario

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
)

func (g *generator) addTopologyRules(pod *corev1.Pod) {
	for _, chance := range []float64{.7, .25} {
		if g.use(Spread, chance) {
			g.addSpread(pod, corev1.DoNotSchedule)
		}
	}
	terms := func() []corev1.PodAffinityTerm {
		terms := []corev1.PodAffinityTerm{g.affinityTerm(pod)}
		if g.chance(.15) {
			terms = append(terms, g.affinityTerm(pod))
		}
		return terms
	}
	if g.use(PodAffinity, .45) {
		affinity(pod).PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms()}
	}
	if g.use(PodAntiAffinity, .5) {
		affinity(pod).PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms()}
	}
}

func (g *generator) addPreferences(pod *corev1.Pod) {
	if g.use(Preferences, .35) {
		g.addSpread(pod, corev1.ScheduleAnyway)
	}
	weight := int32(g.between(1, 100))
	if g.use(Preferences, .3) {
		a := affinity(pod)
		if a.NodeAffinity == nil {
			a.NodeAffinity = &corev1.NodeAffinity{}
		}
		a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.PreferredSchedulingTerm{{Weight: weight, Preference: g.nodeTerm()}}
	}
	if g.use(Preferences, .2) {
		a := affinity(pod)
		if a.PodAffinity == nil {
			a.PodAffinity = &corev1.PodAffinity{}
		}
		a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.WeightedPodAffinityTerm{{Weight: weight, PodAffinityTerm: g.affinityTerm(pod)}}
	}
	if g.use(Preferences, .3) {
		a := affinity(pod)
		if a.PodAntiAffinity == nil {
			a.PodAntiAffinity = &corev1.PodAntiAffinity{}
		}
		a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.WeightedPodAffinityTerm{{Weight: weight, PodAffinityTerm: g.affinityTerm(pod)}}
	}
}

func (g *generator) topologyKey() string {
	if g.use(OwnLabels, .3) {
		return pick(g, keyRack, keyRack, keyTier)
	}
	if g.chance(.12) {
		return pick(g, constraints.LabelCapacityType, corev1.LabelArchStable, keyGeneration)
	}
	return pick(g, corev1.LabelHostname, corev1.LabelTopologyZone)
}

func (g *generator) addSpread(pod *corev1.Pod, action corev1.UnsatisfiableConstraintAction) {
	constraint := corev1.TopologySpreadConstraint{
		TopologyKey: g.topologyKey(), MaxSkew: pick[int32](g, 1, 1, 1, 2), WhenUnsatisfiable: action, LabelSelector: g.podSelector(pod),
	}
	if slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(other corev1.TopologySpreadConstraint) bool {
		return other.TopologyKey == constraint.TopologyKey && other.WhenUnsatisfiable == action
	}) {
		return
	}
	if action == corev1.DoNotSchedule && g.use(MinDomains, .5) {
		constraint.MinDomains = new(int32(g.between(2, 4)))
	}
	if g.use(NodePolicies, .5) {
		constraint.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore)
	}
	if g.use(NodePolicies, .5) {
		constraint.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
	}
	if constraint.LabelSelector != nil && g.use(MatchLabelKeys, .6) {
		constraint.MatchLabelKeys = []string{keyVersion}
	}
	pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, constraint)
}

func (g *generator) affinityTerm(pod *corev1.Pod) corev1.PodAffinityTerm {
	term := corev1.PodAffinityTerm{TopologyKey: g.topologyKey(), LabelSelector: g.podSelector(pod)}
	if g.use(TermNamespaces, .3) {
		term.Namespaces = some(g, metav1.NamespaceDefault, otherNamespace)
	}
	if g.use(TermNamespaces, .3) {
		term.NamespaceSelector = &metav1.LabelSelector{MatchLabels: pick(g, nil, map[string]string{"env": "test"}, map[string]string{corev1.LabelMetadataName: metav1.NamespaceDefault})}
	}
	if term.LabelSelector != nil && g.use(MatchLabelKeys, .5) {
		if g.chance(.6) {
			term.MatchLabelKeys = []string{keyVersion}
		} else {
			term.MismatchLabelKeys = []string{keyVersion}
		}
	}
	return term
}

// podSelector mostly selects the pod's own app, as charts do.
func (g *generator) podSelector(pod *corev1.Pod) *metav1.LabelSelector {
	switch roll := g.between(1, 40); {
	case roll <= 24:
		return selectApp(pod.Labels[keyApp])
	case roll <= 32:
		return selectApp(pick(g, apps...))
	case roll <= 37:
		operator := pick(g, metav1.LabelSelectorOpIn, metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn)
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: keyApp, Operator: operator, Values: some(g, apps...)}}}
	case roll <= 39:
		return &metav1.LabelSelector{}
	default:
		return nil
	}
}

func selectApp(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{keyApp: app}}
}
