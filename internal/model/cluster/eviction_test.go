package cluster

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func replica(name string, changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{"app": "web", "tier": "front"}, Annotations: map[string]string{},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web", Controller: new(true)}},
		},
		Spec:   corev1.PodSpec{NodeName: "worker"},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &metav1.Time{Time: noon.Add(-time.Hour)}},
	}
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func annotated(key, value string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Annotations[key] = value }
}

func mounting(source corev1.VolumeSource) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: source}} }
}

func bare(pod *corev1.Pod)     { pod.OwnerReferences = nil }
func daemon(pod *corev1.Pod)   { pod.OwnerReferences[0].Kind = "DaemonSet" }
func deleting(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{Time: noon} }
func unready(pod *corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
}

func TestPodObjection(t *testing.T) {
	disk := mounting(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	hostPath := mounting(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{}})
	for name, tc := range map[string]struct {
		pod  *corev1.Pod
		want string
	}{
		"a replica":           {replica("a"), ""},
		"do-not-disrupt":      {replica("a", annotated(doNotDisrupt, "true")), doNotDisrupt},
		"it is false":         {replica("a", annotated(doNotDisrupt, "false")), ""},
		"for two hours":       {replica("a", annotated(doNotDisrupt, "2h")), doNotDisrupt},
		"for half an hour":    {replica("a", annotated(doNotDisrupt, "30m")), ""},
		"on a daemon":         {replica("a", daemon, annotated(doNotDisrupt, "true")), doNotDisrupt},
		"on a deleted pod":    {replica("a", deleting, annotated(doNotDisrupt, "true")), ""},
		"not safe to evict":   {replica("a", annotated(safeToEvict, "false")), safeToEvict},
		"bare":                {replica("a", bare), "no controller"},
		"bare but safe":       {replica("a", bare, annotated(safeToEvict, "true")), ""},
		"static":              {replica("a", bare, annotated(corev1.MirrorPodAnnotationKey, "x")), ""},
		"emptyDir":            {replica("a", disk), `"scratch"`},
		"hostPath":            {replica("a", hostPath), `"scratch"`},
		"a daemon's hostPath": {replica("a", daemon, hostPath), ""},
		"declared volume":     {replica("a", disk, annotated(safeVolumes, "cache, scratch")), ""},
		"another declared":    {replica("a", disk, annotated(safeVolumes, "cache")), `"scratch"`},
		"emptyDir in memory": {
			replica("a", mounting(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}})), "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := PodObjection(tc.pod, noon)
			if NeedsPlace(tc.pod) {
				got = cmp.Or(got, Snapshot{}.Controllers().WhyGoneForGood(tc.pod), LostData(tc.pod, false))
			}
			if tc.want == "" {
				assert.Empty(t, got)
			} else {
				assert.Contains(t, got, tc.want)
			}
		})
	}
	assert.NotEmpty(t, PodObjection(replica("a", annotated(doNotDisrupt, "30m")), time.Time{}), "without a time, no duration has run out")
}

func webBudget(name string, spec policyv1.PodDisruptionBudgetSpec) *policyv1.PodDisruptionBudget {
	if spec.Selector == nil {
		spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web", "tier": "front"}}
	}
	return &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "default"}, Spec: spec}
}

func amount(s string) *intstr.IntOrString { return new(intstr.Parse(s)) }

func TestAllowance(t *testing.T) {
	pods := []*corev1.Pod{replica("sick", unready), replica("gone", deleting)}
	for i := range 9 {
		pods = append(pods, replica(fmt.Sprint(i)))
	}
	reported := func(generation int64, status policyv1.PodDisruptionBudgetStatus) *policyv1.PodDisruptionBudget {
		b := webBudget("web", policyv1.PodDisruptionBudgetSpec{MaxUnavailable: amount("5")})
		b.Generation, b.Status = generation, status
		return b
	}
	for name, tc := range map[string]struct {
		budget *policyv1.PodDisruptionBudget
		want   int
	}{
		"minAvailable":       {webBudget("web", policyv1.PodDisruptionBudgetSpec{MinAvailable: amount("7")}), 2},
		"a share, round up":  {webBudget("web", policyv1.PodDisruptionBudgetSpec{MinAvailable: amount("51%")}), 3},
		"maxUnavailable":     {webBudget("web", policyv1.PodDisruptionBudgetSpec{MaxUnavailable: amount("25%")}), 2},
		"used up":            {webBudget("web", policyv1.PodDisruptionBudgetSpec{MaxUnavailable: amount("1")}), 0},
		"an empty selector":  {webBudget("web", policyv1.PodDisruptionBudgetSpec{MinAvailable: amount("8"), Selector: &metav1.LabelSelector{}}), 1},
		"the status wins":    {reported(2, policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 2, DisruptionsAllowed: 1}), 1},
		"a status of 0":      {reported(2, policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 2}), 0},
		"a status that lags": {reported(3, policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 2, DisruptionsAllowed: 1}), 0},
	} {
		t.Run(name, func(t *testing.T) {
			budgets, err := NewBudgets([]*policyv1.PodDisruptionBudget{tc.budget}, pods)
			require.NoError(t, err)
			budget, objection := budgets.Charged(pods[2])
			assert.Equal(t, tc.want, budget.Allowed)
			assert.Equal(t, tc.want == 0, objection != "")
		})
	}
}

func TestCharged(t *testing.T) {
	well, sick, elsewhere := replica("well"), replica("sick", unready), replica("far", func(p *corev1.Pod) { p.Namespace = "other" })
	objection := func(pod *corev1.Pod, objects ...*policyv1.PodDisruptionBudget) string {
		budgets, err := NewBudgets(objects, []*corev1.Pod{well, sick, elsewhere})
		require.NoError(t, err)
		_, why := budgets.Charged(pod)
		return why
	}
	broken := webBudget("broken", policyv1.PodDisruptionBudgetSpec{MinAvailable: amount("2")})
	justMet := webBudget("met", policyv1.PodDisruptionBudgetSpec{MinAvailable: amount("1")})
	lenient := webBudget("lenient", policyv1.PodDisruptionBudgetSpec{MinAvailable: amount("2"), UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow)})
	loose := policyv1.PodDisruptionBudgetSpec{MaxUnavailable: amount("2")}

	assert.Empty(t, objection(elsewhere, broken))
	assert.NotEmpty(t, objection(sick, broken))
	assert.Empty(t, objection(sick, justMet))
	assert.Empty(t, objection(sick, lenient))
	assert.NotEmpty(t, objection(well, lenient))
	assert.Contains(t, objection(well, webBudget("a", loose), webBudget("b", loose)), "default/a and 1 more")
}

func TestBadBudgets(t *testing.T) {
	good := webBudget("web", policyv1.PodDisruptionBudgetSpec{})
	for want, objects := range map[string][]*policyv1.PodDisruptionBudget{
		"1: is nil":           {good, nil},
		"is used twice":       {good, good},
		"spec.minAvailable":   {webBudget("web", policyv1.PodDisruptionBudgetSpec{MinAvailable: amount("half")})},
		"spec.maxUnavailable": {webBudget("web", policyv1.PodDisruptionBudgetSpec{MaxUnavailable: amount("-1")})},
		"has both":            {webBudget("web", policyv1.PodDisruptionBudgetSpec{MinAvailable: amount("1"), MaxUnavailable: amount("1")})},
		"spec.selector": {webBudget("web", policyv1.PodDisruptionBudgetSpec{
			Selector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: "Like"}}},
		})},
	} {
		_, err := NewBudgets(objects, nil)
		assert.ErrorContains(t, err, want)
	}
}
