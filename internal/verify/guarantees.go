package verify

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/internal/model"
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
	MaxShares               []model.Share
	// Headroom is the percentage by which every workload could grow, and Spare are pods that must have room.
	Headroom float64
	Spare    []*corev1.Pod

	Recovery
}

// exemptFrom returns the pods that the plan frees of just that guarantee. The name "" stands for all.
func exemptFrom(plan model.Plan, guarantee model.Guarantee) map[string]bool {
	pods := map[string]bool{}
	for _, r := range plan.Relaxed {
		if r.Guarantee == guarantee {
			pods[r.Pod] = true
		}
	}
	return pods
}

// CheckGuarantees returns the guarantees that a valid plan breaks. Each is judged by itself.
func (c *Cluster) CheckGuarantees(plan model.Plan, g Guarantees) ([]Fault, error) {
	var faults []Fault
	report := func(rule Rule, format string, args ...any) {
		faults = append(faults, Fault{rule, fmt.Sprintf(format, args...)})
	}
	if g.SpreadReplicas == "" && g.Survive == "" && len(g.MaxShares)+len(g.Spare) == 0 && g.Headroom == 0 {
		return nil, nil
	}
	nodes := slices.DeleteFunc(c.nodesWith(plan), isLeaving)
	for _, domain := range slices.Compact([]Domain{Node, cmp.Or(g.SpreadReplicas, Node)}) {
		if exempt := exemptFrom(plan, model.Guarantee{Kind: model.SpreadReplicas, Domain: string(domain)}); g.SpreadReplicas != "" && !exempt[""] {
			workloads := workloadsOn(nodes)
			checkReplicas(workloads, domain, exempt, report)
			replicated := slices.DeleteFunc(namesByWorkload(workloads), func(pods []string) bool { return len(pods) < 2 })
			checkHoldsForAny(RuleReplicas, replicated, exempt, report)
		}
	}
	for _, share := range g.MaxShares {
		if !exemptFrom(plan, share.Guarantee())[""] {
			checkShare(nodes, share, report)
		}
	}
	if exempt := exemptFrom(plan, model.Guarantee{Kind: model.Survive, Domain: string(g.Survive)}); g.Survive != "" && !exempt[""] {
		d, err := c.newDrill(plan, nil, g.Recovery)
		if err != nil {
			return nil, err
		}
		var movable [][]string
		for p := range d.next {
			movable = append(movable, []string{p.name})
		}
		checkHoldsForAny(RuleSurvival, movable, exempt, report)
		for lost, stranded := range d.losses(g.Survive, exempt) {
			if len(stranded) > 0 {
				report(RuleSurvival, "without %s %q there is no place for %s", g.Survive, lost, listed(stranded))
			}
		}
	}
	if exempt := exemptFrom(plan, model.Guarantee{Kind: model.Headroom}); (g.Headroom > 0 || len(g.Spare) > 0) && !exempt[""] {
		dropPlaceholders(nodes, lo.Compact(g.Spare))
		checkHoldsForAny(RuleHeadroom, g.growing(nodes), exempt, report)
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

// checkHoldsForAny refuses a plan that exempts all that a guarantee is about, one by one, and does not list it as not holding.
// Each subject is the pods of which any one exempts it.
func checkHoldsForAny(rule Rule, subjects [][]string, exempt map[string]bool, report reporter) {
	covered := func(pods []string) bool {
		return !slices.ContainsFunc(pods, func(pod string) bool { return exempt[pod] })
	}
	if len(subjects) > 0 && !slices.ContainsFunc(subjects, covered) {
		report(rule, "it holds for no pod, since all are exempt")
	}
}

// growing returns the subjects of headroom.
func (g Guarantees) growing(nodes []*node) (subjects [][]string) {
	if g.Headroom > 0 {
		subjects = namesByWorkload(workloadsOn(nodes))
	}
	for _, p := range g.Spare {
		if p != nil {
			subjects = append(subjects, []string{fullName(p)})
		}
	}
	return subjects
}

// namesByWorkload returns the names of each workload's pods, in no order.
func namesByWorkload(workloads map[string][]member) (names [][]string) {
	for _, members := range workloads {
		names = append(names, lo.Map(members, func(m member, _ int) string { return m.name }))
	}
	return names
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
func checkShare(nodes []*node, share model.Share, report reporter) {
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
