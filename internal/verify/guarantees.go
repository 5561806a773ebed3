package verify

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The guarantees that a plan can break. Each is named as its flag is.
const (
	RuleReplicas Rule = "spread-replicas"
	RuleSurvival Rule = "survive"
	RuleShare    Rule = "max-share"
	RuleHeadroom Rule = "headroom"
)

// Guarantees are what a plan promises beyond being valid. The zero value promises nothing.
type Guarantees struct {
	SpreadReplicas, Survive Domain
	MaxShares               []MaxShare
	// Headroom is the percentage by which every workload could grow, and Spare are pods that must have room.
	Headroom float64
	Spare    []*corev1.Pod

	// Exempt lists what the plan says it cannot promise.
	Exempt []Exemption
	Recovery
}

// A MaxShare caps the CPUs of the nodes that have equal values for some labels.
type MaxShare struct {
	Keys     []string
	Fraction float64
}

// String writes the share as its flag takes it, with the keys in order.
func (s MaxShare) String() string {
	return fmt.Sprintf("%s=%v", strings.Join(slices.Sorted(slices.Values(s.Keys)), ","), s.Fraction)
}

// An Exemption frees a pod, or without one all pods, from the guarantee whose flag and value stand before the colon in Rule.
type Exemption struct{ Pod, Rule string }

// exempt returns the pods that are free of a guarantee with just that value. The name "" stands for all.
func (g *Guarantees) exempt(rule Rule, value string) map[string]bool {
	pods, prefix := map[string]bool{}, strings.TrimSpace(string(rule)+" "+value)+":"
	for _, e := range g.Exempt {
		if strings.HasPrefix(e.Rule, prefix) {
			pods[e.Pod] = true
		}
	}
	return pods
}

// CheckGuarantees returns the guarantees that a valid plan breaks. Each is judged by itself.
func (c *Cluster) CheckGuarantees(plan Plan, g Guarantees) ([]Fault, error) {
	var faults []Fault
	report := func(rule Rule, format string, args ...any) {
		faults = append(faults, Fault{rule, fmt.Sprintf(format, args...)})
	}
	if g.SpreadReplicas == "" && g.Survive == "" && len(g.MaxShares)+len(g.Spare) == 0 && g.Headroom == 0 {
		return nil, nil
	}
	nodes := slices.DeleteFunc(c.nodesWith(plan), isLeaving)
	for _, domain := range slices.Compact([]Domain{Node, cmp.Or(g.SpreadReplicas, Node)}) {
		if exempt := g.exempt(RuleReplicas, string(domain)); g.SpreadReplicas != "" && !exempt[""] {
			checkReplicas(workloadsOn(nodes), domain, exempt, report)
		}
	}
	for _, share := range g.MaxShares {
		if !g.exempt(RuleShare, share.String())[""] {
			checkShare(nodes, share, report)
		}
	}
	if exempt := g.exempt(RuleSurvival, string(g.Survive)); g.Survive != "" && !exempt[""] {
		d, err := c.newDrill(plan, nil, g.Recovery)
		if err != nil {
			return nil, err
		}
		for lost, stranded := range d.losses(g.Survive, exempt) {
			if len(stranded) > 0 {
				report(RuleSurvival, "without %s %q there is no place for %s", g.Survive, lost, listed(stranded))
			}
		}
	}
	if exempt := g.exempt(RuleHeadroom, ""); (g.Headroom > 0 || len(g.Spare) > 0) && !exempt[""] {
		spare := slices.DeleteFunc(slices.Clone(g.Spare), func(p *corev1.Pod) bool { return p != nil && exempt[fullName(p)] })
		d, err := c.newDrill(plan, append(spare, growth(workloadsOn(nodes), g.Headroom, exempt)...), g.Recovery)
		if err != nil {
			return nil, err
		}
		if stranded := d.rehome(d.spare); len(stranded) > 0 {
			report(RuleHeadroom, "there is no room for %s", listed(stranded))
		}
	}
	return faults, nil
}

func listed(pods []string) string {
	const shown = 3
	return fmt.Sprintf("%d pod(s), such as %q", len(pods), pods[:min(len(pods), shown)])
}

// A member is a pod of a workload, on its node.
type member struct {
	*pod
	node *node
}

// workloadsOn returns each controller's pods, sorted by name, by a description of the controller.
func workloadsOn(nodes []*node) map[string][]member {
	workloads := map[string][]member{}
	for _, n := range nodes {
		for _, p := range slices.Concat(n.residents, n.placed) {
			if owner := metav1.GetControllerOfNoCopy(p.object); owner != nil && p.role != expected && isMovable(p.object) {
				name := owner.Kind + " " + p.namespace + "/" + owner.Name
				workloads[name] = append(workloads[name], member{p, n})
			}
		}
	}
	for _, members := range workloads {
		slices.SortFunc(members, func(a, b member) int { return cmp.Compare(a.name, b.name) })
	}
	return workloads
}

func anyExempt(members []member, exempt map[string]bool) bool {
	return slices.ContainsFunc(members, func(m member) bool { return exempt[m.name] })
}

// checkReplicas blames a plan only for the domains that it adds to, since it moves no running pod.
func checkReplicas(workloads map[string][]member, domain Domain, exempt map[string]bool, report reporter) {
	for _, name := range slices.Sorted(maps.Keys(workloads)) {
		members := workloads[name]
		held, added := map[string]int{}, map[string]bool{}
		for _, m := range members {
			where := domain.of(m.node)
			held[where]++
			added[where] = added[where] || m.role == pending
		}
		for where, pods := range held { // only one can hold more than half
			if added[where] && pods > (len(members)+1)/2 && !anyExempt(members, exempt) {
				report(RuleReplicas, "%s %q holds %d of the %d pods of %q", domain, where, pods, len(members), name)
			}
		}
	}
}

// checkShare likewise blames a plan only for the groups that it adds a node to.
func checkShare(nodes []*node, share MaxShare, report reporter) {
	held, added, total := map[string]float64{}, map[string]bool{}, 0.0
	for _, n := range nodes {
		if n.shut != "" {
			continue // a dead node is no capacity
		}
		cpus := float64(n.capacity[corev1.ResourceCPU])
		total += cpus
		var values []string
		for _, key := range share.Keys {
			if value, has := n.Labels[stableKey(key)]; has {
				values = append(values, key+"="+value)
			}
		}
		if group := strings.Join(values, ","); len(values) == len(share.Keys) {
			held[group] += cpus
			added[group] = added[group] || n.isNew
		}
	}
	for _, group := range slices.Sorted(maps.Keys(held)) {
		if added[group] && held[group] > share.Fraction*total*(1+1e-9) {
			report(RuleShare, "nodes with %q hold %.4g of the CPUs, which is above %v", group, held[group]/total, share.Fraction)
		}
	}
}

// growth returns the pods that would make each workload larger by a percentage, rounded up.
// They are like its first, but would get disks of their own.
func growth(workloads map[string][]member, percent float64, exempt map[string]bool) (pods []*corev1.Pod) {
	for _, name := range slices.Sorted(maps.Keys(workloads)) {
		members := workloads[name]
		if anyExempt(members, exempt) {
			continue
		}
		for i := range int(math.Ceil(float64(len(members))*percent/100 - 1e-9)) {
			more := *members[0].object
			more.Name, more.UID, more.Spec.NodeName, more.Status = fmt.Sprintf("%s+%d", more.Name, i+1), "", "", corev1.PodStatus{}
			more.Spec.Volumes = slices.DeleteFunc(slices.Clone(more.Spec.Volumes), func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
			pods = append(pods, &more)
		}
	}
	return pods
}
