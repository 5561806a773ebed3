package binpack_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

func inNamespace(namespace string) podEdit { return func(p *corev1.Pod) { p.Namespace = namespace } }

func togetherBy(key string) podEdit {
	return func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: ownApp(p)}},
		}}
	}
}

func TestASpreadThatCannotHoldLoosensNoOther(t *testing.T) {
	const zone = corev1.LabelTopologyZone
	for name, c := range map[string]struct {
		action corev1.UnsatisfiableConstraintAction
		stuck  int
		edit   podEdit
		nodes  []*corev1.Node
	}{
		"required":                {corev1.DoNotSchedule, 2, atPriority(0), nil},
		"preferred":               {corev1.ScheduleAnyway, 2, atPriority(0), nil},
		"outnumbered":             {corev1.DoNotSchedule, 20, atPriority(0), nil},
		"outranked":               {corev1.DoNotSchedule, 2, atPriority(100), nil},
		"preferred beside a node": {corev1.ScheduleAnyway, 2, atPriority(0), []*corev1.Node{nodeOf("n", "4", zone, "a")}},
	} {
		t.Run(name, func(t *testing.T) {
			web := podsOf("web", 6, "250m", spreadOver(zone, c.action))
			stuck := podsOf("stuck", c.stuck, "100m", spreadOver(zone, corev1.DoNotSchedule), togetherBy(zone), c.edit)
			plan := validPlan(t, threeSizes(), binpack.Request{Pods: slices.Concat(web, stuck), Nodes: c.nodes})
			assert.Empty(t, plan.Relaxed)
			assert.Len(t, plan.Unschedulable, c.stuck-1)
			for _, left := range plan.Unschedulable {
				assert.Contains(t, left.Pod, "stuck")
			}
		})
	}
}

func TestANodeInAZoneThatIsNotOfferedExcusesNoHerding(t *testing.T) {
	const zone = corev1.LabelTopologyZone
	web := podsOf("web", 2, "250m", apartBy(zone))
	stuck := podsOf("stuck", 4, "100m", spreadOver(zone, corev1.DoNotSchedule), togetherBy(zone), selecting("karpenter.sh/nodepool", "default"))
	old := nodeOf("old", "4", zone, "z", "karpenter.sh/nodepool", "other")
	old.Spec.Taints = []corev1.Taint{{Key: "reluctant", Effect: corev1.TaintEffectPreferNoSchedule}}
	plan := validPlan(t, threeSizes(), binpack.Request{Pods: slices.Concat(web, stuck), Nodes: []*corev1.Node{old}})
	for _, r := range plan.Relaxed {
		assert.Contains(t, r.Pod, "stuck", r.Rule)
	}
	for _, left := range plan.Unschedulable {
		assert.Contains(t, left.Pod, "stuck")
	}
}

func TestOnlyTheSpreadThatKeepsAPodOutIsLoosened(t *testing.T) {
	const zone = corev1.LabelTopologyZone
	pods := podsOf("db", 4, "100m",
		spreadOver(zone, corev1.DoNotSchedule), spreadOver(corev1.LabelHostname, corev1.DoNotSchedule), togetherBy(zone))
	plan := validPlan(t, threeSizes(), binpack.Request{Pods: pods})
	assert.Empty(t, plan.Unschedulable)
	assert.Equal(t, 4, plan.NodeCount(), "the spread over nodes can hold")
}

// stranger returns a workload that no other selects, with a spread that the strict reading may deny.
func stranger(seed uint64) []*corev1.Pod {
	keys := []string{corev1.LabelTopologyZone, corev1.LabelHostname}
	return podsOf("stranger", 2+int(seed%5), "100m", inNamespace("elsewhere"), atPriority(int32(seed/5%3*300)-300),
		spreadOver(keys[seed/15%2], corev1.DoNotSchedule), togetherBy(keys[seed/30%2]))
}

func TestPropertyAnUnrelatedWorkloadRelaxesNoOther(t *testing.T) {
	t.Parallel()
	generate := func(seed uint64) *scenario.Scenario {
		return scenario.Generate(seed, 6, scenario.TermNamespaces, scenario.PoolLimits, scenario.SharedLimits, scenario.Reservations)
	}
	// concessions counts by kind, since equal plans may differ in which of two related pods gives way.
	concessions := func(plan *binpack.Plan) map[string]int {
		counts := map[string]int{}
		for _, r := range plan.Relaxed {
			if !strings.HasPrefix(r.Pod, "elsewhere/") {
				counts["relaxed "+string(r.Kind)]++
			}
		}
		return counts
	}
	forSeeds(t, 60, generate, func(seed uint64, s *scenario.Scenario) error {
		alone, err := packAndVerify(t.Context(), s)
		if err != nil {
			return err
		}
		joined, pods := *s, stranger(seed)
		// It keeps off the existing nodes, for whose room it would compete.
		var fresh corev1.NodeSelectorTerm
		for _, node := range s.Settled {
			fresh.MatchFields = append(fresh.MatchFields,
				corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: []string{node.Name}})
		}
		for i := 0; len(s.Settled) > 0 && i < len(pods); i++ {
			pods[i].Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{fresh}},
			}
		}
		joined.Pods = slices.Concat(s.Pods, pods)
		plan, err := packAndVerify(t.Context(), &joined)
		if err != nil {
			return err
		}
		before := concessions(alone)
		for kind := range concessions(plan) {
			if before[kind] == 0 {
				return fmt.Errorf("%w: %s\nalone: %s\njoined: %s\n%v", errMissed, kind,
					sketch(binpack.VerifyPlan(alone)), sketch(binpack.VerifyPlan(plan)), plan.Relaxed)
			}
		}
		return nil
	})
}
