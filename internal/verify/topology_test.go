package verify_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/internal/verify"
)

func TestSpread(t *testing.T) {
	// With c bound second, b finds one pod in each zone.
	even := func(f *fixture) *corev1.TopologySpreadConstraint { f.order("a c b"); return spread(f.b, zone) }
	// With b bound second, zone 2 is still empty.
	early := func(f *fixture) *corev1.TopologySpreadConstraint { return spread(f.b, zone) }
	taintOld := func(f *fixture) {
		f.old.Spec.Taints = []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectNoSchedule}}
		f.c.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		f.require(zone, corev1.NodeSelectorOpIn, "1")
	}
	tryChanges(t, []change{
		{"even", valid, func(f *fixture) { even(f) }},
		{"even only in the end", verify.RuleSpread, func(f *fixture) { early(f) }},
		{"even only at its turn", verify.RuleSpread, func(f *fixture) { f.c.Labels = nil; spread(f.a, zone) }},
		{"even only at its turn, relaxed", valid, func(f *fixture) { f.c.Labels = nil; spread(f.a, zone); f.relax("a") }},
		{"relaxing has its limits", verify.RuleSpread, func(f *fixture) { early(f); f.relax("b") }},
		{"soft", valid, func(f *fixture) { early(f).WhenUnsatisfiable = corev1.ScheduleAnyway }},
		{"maxSkew 2", valid, func(f *fixture) { early(f).MaxSkew = 2 }},
		{"a zone on offer", verify.RuleSpread, func(f *fixture) { even(f); f.offerThirdZone() }},
		{"a zone on offer, relaxed", valid, func(f *fixture) { even(f); f.offerThirdZone(); f.relax("b") }},
		{"a zone that the pool forbids", valid, func(f *fixture) { even(f); f.offerThirdZone(); f.require(zone, corev1.NodeSelectorOpNotIn, "3") }},
		{"a zone that the pod does not select", valid, func(f *fixture) { even(f); f.offerThirdZone(); want(f.b, zone, corev1.NodeSelectorOpNotIn, "3") }},
		{"a listed value of the pool's own", verify.RuleSpread, func(f *fixture) {
			f.require("rack", corev1.NodeSelectorOpIn, "r1", "r2")
			f.packing.Labels = pairs("rack=r1")
			spread(f.b, "rack")
		}},
		{"hostname", verify.RuleSpread, func(f *fixture) { even(f).TopologyKey = host }},
		{"hostname, relaxed", valid, func(f *fixture) { even(f).TopologyKey = host; f.relax("b") }},
		{"minDomains", verify.RuleSpread, func(f *fixture) { even(f).MinDomains = new(int32(3)); f.relax("b") }},
		{"node without the key", verify.RuleSpread, func(f *fixture) { spread(f.a, "rack") }},
		{"empty selector", valid, func(f *fixture) { early(f).LabelSelector = &metav1.LabelSelector{} }},
		{"matchLabelKeys", valid, func(f *fixture) { early(f).MatchLabelKeys = []string{"name"} }},
		{"bound pod", valid, func(f *fixture) { early(f); f.bind("d", "") }},
		{"bound pod that is being deleted", verify.RuleSpread, func(f *fixture) { early(f); f.bind("d", "").DeletionTimestamp = new(metav1.Now()) }},
		{"bound pod of another namespace", verify.RuleSpread, func(f *fixture) { early(f); f.bind("d", "").Namespace = "other" }},
		{"node affinity honoured", valid, func(f *fixture) { early(f); f.b.Spec.NodeSelector = pairs(zone + "=1") }},
		{"node affinity ignored", verify.RuleSpread, func(f *fixture) {
			early(f).NodeAffinityPolicy, f.b.Spec.NodeSelector = new(corev1.NodeInclusionPolicyIgnore), pairs(zone+"=1")
		}},
		{"taints ignored", verify.RuleSpread, func(f *fixture) { early(f); taintOld(f) }},
		{"taints honoured", valid, func(f *fixture) { early(f).NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor); taintOld(f) }},
	})
}

func TestPodAffinity(t *testing.T) {
	tryChanges(t, []change{
		{"partner first", valid, func(f *fixture) { join(&f.b.Spec, host, "name=a") }},
		{"partner later", verify.RuleAffinity, func(f *fixture) { join(&f.a.Spec, host, "name=b") }},
		{"partner elsewhere", verify.RuleAffinity, func(f *fixture) { join(&f.c.Spec, zone, "name=a") }},
		{"one partner for each term", verify.RuleAffinity, func(f *fixture) { f.bind("d", ""); f.bind("e", ""); join(&f.c.Spec, host, "name=d", "name=e") }},
		{"first of its kind", valid, func(f *fixture) { join(&f.a.Spec, zone, "app=web") }},
		{"first, on a node without the key", verify.RuleAffinity, func(f *fixture) { join(&f.a.Spec, "rack", "app=web") }},
		{"not first", verify.RuleAffinity, func(f *fixture) { join(&f.a.Spec, zone, "app=web"); f.bind("d", "") }},
		{"first, but alone in the end", verify.RuleAffinity, func(f *fixture) { join(&f.c.Spec, zone, "app=web"); f.order("c a b") }},
		{"DaemonSet as partner", valid, func(f *fixture) { f.daemon("", ""); join(&f.a.Spec, host, "name=agent") }},
	})
}

func TestPodAntiAffinity(t *testing.T) {
	stranger := func(f *fixture) *corev1.PodAffinityTerm {
		f.bind("d", "").Namespace = "other"
		f.Namespaces = []*corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: "other", Labels: pairs("env=test")}}}
		return avoid(&f.c.Spec, host, "name=d")
	}
	tryChanges(t, []change{
		{"same host", verify.RuleAntiAffinity, func(f *fixture) { avoid(&f.a.Spec, host, "app=web") }},
		{"only itself", valid, func(f *fixture) { avoid(&f.c.Spec, zone, "app=web") }},
		{"nodes without the key", valid, func(f *fixture) { avoid(&f.a.Spec, "rack", "app=web") }},
		{"empty selector", verify.RuleAntiAffinity, func(f *fixture) { avoid(&f.a.Spec, host, "") }},
		{"no selector", valid, func(f *fixture) { avoid(&f.a.Spec, host, "").LabelSelector = nil }},
		{"matchLabelKeys", valid, func(f *fixture) { avoid(&f.a.Spec, host, "app=web").MatchLabelKeys = []string{"name"} }},
		{"mismatchLabelKeys", valid, func(f *fixture) { avoid(&f.a.Spec, host, "name=b").MismatchLabelKeys = []string{"app"} }},
		{"of a bound pod that is being deleted", verify.RuleAntiAffinity, func(f *fixture) {
			d := f.bind("d", "")
			d.DeletionTimestamp = new(metav1.Now())
			avoid(&d.Spec, zone, "name=c")
		}},
		{"between bound pods", valid, func(f *fixture) { f.bind("d", ""); avoid(&f.bind("e", "").Spec, host, "name=d") }},
		{"of a DaemonSet", verify.RuleAntiAffinity, func(f *fixture) { avoid(f.daemon("", ""), host, "name=a") }},
		{"own namespace", valid, func(f *fixture) { stranger(f) }},
		{"named namespace", verify.RuleAntiAffinity, func(f *fixture) { stranger(f).Namespaces = []string{"other"} }},
		{"selected namespace", verify.RuleAntiAffinity, func(f *fixture) { stranger(f).NamespaceSelector = selector("env=test") }},
		{"namespace not selected", valid, func(f *fixture) { stranger(f).NamespaceSelector = selector("env=live") }},
	})
}
