package verify

import (
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
)

var cordon = []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}

// checkNode applies the rules that look at one node alone. More pods never mend what it finds, so order plays no part.
func checkNode(n *node, report reporter) {
	if len(n.placed) == 0 {
		return
	}
	everyone := slices.Concat(n.placed, n.residents)
	for i, p := range n.placed {
		checkAdmission(p, n, report)
		checkPorts(p, n, everyone[i+1:], report)
		checkDisks(p, n, everyone[i+1:], report)
	}
	checkResources(n, report)
	checkNeuron(n, report)
	checkAttachLimits(n, report)
	if len(n.cluster.places) > 0 {
		n.cluster.checkSpace(n, report)
	}
	checkDevices(n, report)
}

func checkAdmission(p *pod, n *node, report reporter) {
	if p.refusal != "" {
		report(RuleUnplaceable, "pod %q is placed, but %s", p.name, p.refusal)
	}
	if n.shut != "" {
		report(RuleTaints, "pod %q is on node %q, which is %s", p.name, n.Name, n.shut)
	}
	if n.Spec.Unschedulable && p.untolerated(cordon) != nil {
		report(RuleTaints, "pod %q is on node %q, which is cordoned", p.name, n.Name)
	}
	if taint := p.untolerated(n.Spec.Taints); taint != nil {
		report(RuleTaints, "pod %q does not tolerate %q on node %q", p.name, taint.ToString(), n.Name)
	}
	if !p.selects(n.Node) {
		report(RuleSelector, "pod %q does not select node %q", p.name, n.Name)
	}
	if n.cluster.readsFeatures && n.cluster.lacksFeature(p, n) != "" {
		report(RuleSelector, "pod %q is on node %q, which does not declare %s", p.name, n.Name, n.cluster.lacksFeature(p, n))
	}
	if p.platform != (model.Platform{}) {
		has, needs := labelsOf(n.platform()), labelsOf(p.platform)
		for _, key := range slices.Sorted(maps.Keys(needs)) {
			if needs[key] != "" && has[key] != "" && has[key] != needs[key] {
				report(RuleSelector, "pod %q needs %s=%q, and node %q has %q", p.name, key, needs[key], n.Name, has[key])
			}
		}
	}
	if !n.isNew || len(n.pool.Defaults) == 0 {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(n.pool.Defaults)) {
		if value, ok := n.Labels[stableKey(key)]; (!ok || value != n.pool.Defaults[key]) && !p.mentions(key) {
			report(RuleSelector, "pod %q is on node %q, but its pool's default for %q is %q", p.name, n.Name, key, n.pool.Defaults[key])
		}
	}
}

func checkPorts(p *pod, n *node, others []*pod, report reporter) {
	for _, port := range p.ports {
		if i := slices.IndexFunc(others, func(other *pod) bool { return slices.ContainsFunc(other.ports, port.clashes) }); i >= 0 {
			report(RuleHostPorts, "pods %q and %q both take port %d on node %q", p.name, others[i].name, port.number, n.Name)
		}
	}
}

// checkResources looks only at what the placed pods ask for: the residents may have overdrawn anything else.
func checkResources(n *node, report reporter) {
	added, held := amounts{}, amounts{}
	for _, p := range n.placed {
		added.add(p.requests)
	}
	for _, p := range n.residents {
		held.add(p.requests)
	}
	for _, name := range slices.Sorted(maps.Keys(added)) {
		if n.placed[0].devices.drawsOnClass(n, name) {
			continue
		}
		if total := added[name] + held[name]; added[name] > 0 && (total > n.allocatable[name] || total >= vast) {
			report(RuleResources, "node %q has %s of %q, and its pods ask for %s", n.Name, quantity(name, n.allocatable[name]), name, quantity(name, total))
		}
	}
}

// checkNeuron counts a whole device as all its cores.
func checkNeuron(n *node, report reporter) {
	const devices, cores = "aws.amazon.com/neuron", "aws.amazon.com/neuroncore"
	if n.allocatable[devices] == 0 {
		return
	}
	coresOf := func(p *pod) float64 {
		return float64(p.requests[cores]) + float64(p.requests[devices])*float64(n.allocatable[cores]/n.allocatable[devices])
	}
	if added := lo.SumBy(n.placed, coresOf); added > 0 && added+lo.SumBy(n.residents, coresOf) > float64(n.allocatable[cores]) {
		report(RuleResources, "node %q has %d Neuron cores, and its pods take more, with those of their whole devices", n.Name, n.allocatable[cores])
	}
}
