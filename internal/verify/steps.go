package verify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// A Disruption is what bears on the rules for moving pods.
type Disruption struct {
	Budgets       []*policyv1.PodDisruptionBudget
	AllowDowntime bool
}

// A stepCheck is one step against the cluster before it.
type stepCheck struct {
	*Cluster
	model.Step
	Disruption
	report reporter
	moves  map[string]model.Move
	// zones has the new nodes too.
	zones map[string]string
}

// CheckStep returns a step's faults against the rules for moving pods, and the platform that each moved pod must keep.
// Where the pods go is for [Cluster.Check].
func (c *Cluster) CheckStep(step model.Step, d Disruption) (keeps map[string]model.Platform, faults []Fault) {
	s := &stepCheck{Cluster: c, Step: step, Disruption: d, moves: lo.KeyBy(step.Moves, func(m model.Move) string { return m.Pod })}
	s.report = func(rule Rule, format string, args ...any) {
		faults = append(faults, Fault{rule, fmt.Sprintf(format, args...)})
	}
	s.readZones()
	nodes, keeps := nodesByName(c.existing), map[string]model.Platform{}
	for _, name := range step.Remove {
		if n := nodes[name]; n == nil {
			s.report(RuleAccounting, "node %q is removed, and does not exist", name)
		} else if nodelabel.IsControlPlane(n.Labels) {
			s.report(RuleLoss, "node %q is removed, and is part of the control plane", name)
		}
	}
	services := map[string][]*corev1.Pod{}
	for _, object := range c.in.Pods {
		if service := serviceOf(object); service != "" {
			services[service] = append(services[service], object)
		}
		move, moves := s.moves[fullName(object)]
		if !moves {
			continue
		}
		if move.From != object.Spec.NodeName || nodes[move.From] == nil {
			s.report(RuleAccounting, "pod %q is moved from %q, where it does not run", move.Pod, move.From)
			continue
		}
		keeps[move.Pod] = kept(nodes[move.From])
		if why := c.whyGone(object); why != "" && !s.owns(move.Pod, model.HarmPod) {
			s.report(RuleLoss, "pod %q would not come back: %s", move.Pod, why)
		}
	}
	for _, service := range slices.Sorted(maps.Keys(services)) {
		if !d.AllowDowntime && slices.ContainsFunc(services[service], s.isMoved) {
			s.checkWaves(services[service])
			s.checkGathering(service, services[service])
		}
	}
	return keeps, faults
}

func (s *stepCheck) readZones() {
	s.zones = lo.SliceToMap(s.existing, func(n *node) (string, string) { return n.Name, n.Labels[corev1.LabelTopologyZone] })
	launched := lo.FlatMap(s.Launch, func(p model.Packing, _ int) []string { return slices.Repeat([]string{p.Zone}, len(p.Nodes)) })
	if len(launched) != len(s.NewNodes) {
		s.report(RuleAccounting, "it launches %d nodes, and names %d", len(launched), len(s.NewNodes))
		return
	}
	planned := lo.FlatMap(s.Launch, func(p model.Packing, _ int) [][]string { return p.Nodes })
	for i, name := range s.NewNodes {
		s.zones[name] = launched[i]
		for _, pod := range planned[i] {
			if to := s.moves[pod].To; to != name {
				s.report(RuleAccounting, "pod %q is listed on node %q, and moves to %q", pod, name, to)
			}
		}
	}
}

func kept(from *node) model.Platform {
	p := from.platform()
	if from.pool != nil && !slices.Contains(from.pool.Keeps, corev1.LabelArchStable) {
		p.Arch = ""
	}
	if from.pool != nil && !slices.Contains(from.pool.Keeps, constraints.LabelCapacityType) {
		p.CapacityType = ""
	}
	return p
}

func (s *stepCheck) isMoved(object *corev1.Pod) bool { return lo.HasKey(s.moves, fullName(object)) }

// owns reports whether the step may have a loss, and lists it.
func (s *stepCheck) owns(pod string, kind model.HarmKind) bool {
	excused := s.Reason == model.StepMustGo || s.Reason == model.StepOutdated && kind == model.HarmService
	return excused && slices.ContainsFunc(s.Harms, func(l model.Harm) bool { return l.Pod == pod && l.Kind == kind })
}

// serviceOf names the workload that a live pod serves in, or returns "".
func serviceOf(object *corev1.Pod) string {
	owner := metav1.GetControllerOf(object)
	if owner == nil || owner.Kind == "Job" || object.DeletionTimestamp != nil || isFinished(object) {
		return ""
	}
	return namespaceOf(object) + "/" + cmp.Or(deploymentOf(object), owner.Kind+" "+owner.Name)
}

func deploymentOf(object *corev1.Pod) string {
	owner, suffix := metav1.GetControllerOf(object), "-"+object.Labels["pod-template-hash"]
	if owner == nil || owner.Kind != "ReplicaSet" || suffix == "-" || !strings.HasSuffix(owner.Name, suffix) {
		return ""
	}
	return strings.TrimSuffix(owner.Name, suffix)
}

func isReady(object *corev1.Pod) bool {
	condition, stated := lo.Find(object.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
	return condition.Status == corev1.ConditionTrue || !stated && object.Spec.NodeName != "" && object.Status.Phase != corev1.PodPending
}

// checkWaves sees that no wave takes too many of a service's replicas.
func (s *stepCheck) checkWaves(replicas []*corev1.Pod) {
	down, unbudgeted := map[int]int{}, map[int]int{}
	for _, object := range lo.Filter(replicas, func(object *corev1.Pod, _ int) bool { return s.isMoved(object) }) {
		move := s.moves[fullName(object)]
		if move.Restart {
			if why := s.whyNoSurge(object); why != "" || len(replicas) > 1 || move.Deployment != deploymentOf(object) {
				s.report(RuleDowntime, "pod %q cannot move by a restart: %s", move.Pod, cmp.Or(why, "it is not that Deployment's only replica"))
			}
			continue
		}
		if isReady(object) || len(replicas) == 1 {
			down[move.Wave]++
			if down[move.Wave] >= lo.CountBy(replicas, isReady) && !s.owns(move.Pod, model.HarmService) {
				s.report(RuleDowntime, "wave %d leaves the workload of pod %q with no ready replica", move.Wave, move.Pod)
			}
		}
		if most := max(1, len(replicas)/4); !s.hasBudget(object) {
			if unbudgeted[move.Wave]++; unbudgeted[move.Wave] == most+1 {
				s.report(RuleDowntime, "wave %d moves over %d of the %d replicas of pod %q", move.Wave, most, len(replicas), move.Pod)
			}
		}
	}
}

func (s *stepCheck) hasBudget(object *corev1.Pod) bool {
	return slices.ContainsFunc(lo.Compact(s.Budgets), func(b *policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
		return err == nil && namespaceOf(b) == namespaceOf(object) && selector.Matches(labels.Set(object.Labels))
	})
}

func (s *stepCheck) checkGathering(service string, replicas []*corev1.Pod) {
	var before, after []string
	for _, object := range replicas {
		if node := object.Spec.NodeName; lo.HasKey(s.zones, node) {
			before, after = append(before, node), append(after, cmp.Or(s.moves[fullName(object)].To, node))
		}
	}
	zonesOf := func(nodes []string) []string {
		return lo.Uniq(lo.Map(nodes, func(node string, _ int) string { return s.zones[node] }))
	}
	switch zones := zonesOf(after); {
	case s.Reason == model.StepMustGo:
	case len(lo.Uniq(before)) > 1 && len(lo.Uniq(after)) == 1:
		s.report(RuleDowntime, "it gathers the replicas of %q on node %q", service, after[0])
	case len(lo.Compact(zonesOf(before))) > 1 && len(zones) == 1 && zones[0] != "":
		s.report(RuleDowntime, "it gathers the replicas of %q in zone %q", service, zones[0])
	}
}

// PlanOf restates a step as a plan for the cluster without its removed nodes. The pods that were pending before stay out.
func (c *Cluster) PlanOf(step model.Step) model.Plan {
	plan := model.Plan{Packings: step.Launch, Relaxed: step.Relaxed}
	for _, p := range c.pending {
		plan.Left = append(plan.Left, model.Exclusion{Pod: p.name, Reason: "it was pending before"})
	}
	for _, packing := range step.Launch {
		plan.Cost += packing.Price * float64(len(packing.Nodes))
	}
	isNew, at := lo.Keyify(step.NewNodes), map[string]int{}
	for _, move := range step.Moves {
		plan.Order = append(plan.Order, move.Pod)
		if lo.HasKey(isNew, move.To) {
			continue
		}
		if !lo.HasKey(at, move.To) {
			at[move.To], plan.Existing = len(plan.Existing), append(plan.Existing, model.Assignment{Node: move.To})
		}
		plan.Existing[at[move.To]].Pods = append(plan.Existing[at[move.To]].Pods, move.Pod)
	}
	return plan
}
