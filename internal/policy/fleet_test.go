package policy

import (
	"fmt"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var dawn = time.Date(2026, 1, 1, 6, 0, 0, 0, time.UTC)

func cpus(n int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(n, resource.DecimalSI), corev1.ResourceMemory: resource.MustParse("1Mi")}
}

func replica(name, revision, node string, cores int64) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{"pod-template-hash": revision},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: name[:3] + "-" + revision, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpus(cores)}}}},
	}
}

func jobPod(name, image, node string, cores int64) *corev1.Pod {
	pod := replica(name, "", node, cores)
	pod.OwnerReferences, pod.Spec.RestartPolicy, pod.Spec.Containers[0].Image = nil, corev1.RestartPolicyNever, image
	return pod
}

// observe shows the fleet nodes a to c, of 16 cores at 1 an hour each.
func observe(f *Fleet, now time.Time, pods ...*corev1.Pod) {
	nodes := lo.SliceToMap([]string{"a", "b", "c"}, func(name string) (string, *corev1.Node) {
		return name, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelInstanceTypeStable: "t"}},
			Status:     corev1.NodeStatus{Capacity: cpus(16), Allocatable: cpus(16)},
		}
	})
	f.Observe(nodes, lo.GroupBy(pods, func(pod *corev1.Pod) string { return pod.Spec.NodeName }), func(*corev1.Node) float64 { return 1 }, now)
}

func levels(f *Fleet) map[string]int {
	return lo.MapValues(f.Ranks(0, func(string) bool { return false }), func(r Rank, _ string) int { return r.Level })
}

// taught returns a fleet that has seen jobs of the image "short" run for two minutes, and those of "long" for an hour.
func taught() (*Fleet, time.Time) {
	f, now := &Fleet{}, dawn
	for i := range 10 {
		long := jobPod(fmt.Sprint("long", i), "long", "b", 8)
		observe(f, now, jobPod(fmt.Sprint("short", i), "short", "a", 8), long)
		observe(f, now.Add(2*time.Minute), long)
		now = now.Add(time.Hour)
	}
	observe(f, now)
	return f, now
}

func TestLifetimesAreLearntByKind(t *testing.T) {
	f, now := taught()
	short, long := jobPod("one", "short", "a", 8), jobPod("two", "long", "b", 8)
	observe(f, now, short, long)
	assert.InDelta(t, 2, f.lifetimes.Left(short, now).Minutes(), 0.5)
	assert.InDelta(t, 20, f.lifetimes.Left(long, now.Add(40*time.Minute)).Minutes(), 1)
	assert.InDelta(t, 40, f.lifetimes.Left(short, now.Add(40*time.Minute)).Minutes(), 1, "one that outlives its kind gets as long again")
	assert.Equal(t, firstGuess, f.lifetimes.Left(jobPod("new", "new", "a", 8), now))
	assert.Equal(t, Horizon, f.lifetimes.Left(replica("web0", "1", "a", 1), now))
}

func TestAJobThatWasCutShortTeachesNothing(t *testing.T) {
	var l Lifetimes
	pod := jobPod("one", "image", "a", 1)
	l.Observe([]*corev1.Pod{pod}, dawn)
	pod.DeletionTimestamp = &metav1.Time{}
	l.Observe([]*corev1.Pod{pod}, dawn.Add(time.Second))
	l.Observe(nil, dawn.Add(2*time.Second))
	assert.Equal(t, firstGuess, l.Usual(pod))
}

func TestNodesThatWillSoonBeEmptyRankLast(t *testing.T) {
	f, now := taught()
	observe(f, now, jobPod("one", "short", "a", 8), jobPod("two", "short", "a", 8), jobPod("three", "long", "b", 8))
	got := levels(f)
	assert.Zero(t, got["b"])
	assert.Positive(t, got["a"], "though it is the fullest")
	assert.Greater(t, got["c"], got["a"])
}

func TestServicesAreDrawnAwayFromJobs(t *testing.T) {
	f, now := taught()
	observe(f, now, jobPod("one", "long", "a", 8), jobPod("two", "long", "a", 8), replica("web0", "1", "b", 10))
	assert.Greater(t, levels(f)["a"], levels(f)["b"])
}

func TestNodesOfShortJobsLingerLonger(t *testing.T) {
	f, now := taught()
	observe(f, now)
	assert.Greater(t, f.Nodes["a"].Linger(0.01), 2*f.Nodes["b"].Linger(0.01))
	assert.Zero(t, f.Nodes["c"].Linger(0.01))
	assert.Equal(t, longestLinger, f.Nodes["a"].Linger(1e300))
}

func TestARolloutIsKeptFromCrowdingOneNode(t *testing.T) {
	f, fresh := &Fleet{}, replica("web2", "2", "a", 1)
	fresh.CreationTimestamp = metav1.NewTime(dawn)
	pods := []*corev1.Pod{replica("big0", "1", "a", 12), replica("web0", "1", "a", 1), replica("web1", "1", "b", 1)}
	observe(f, dawn, pods...)
	assert.Zero(t, levels(f)["a"])
	observe(f, dawn, append(pods, fresh)...)
	assert.Greater(t, levels(f)["a"], max(levels(f)["b"], levels(f)["c"]))
}

func TestAScaleInLeavesReplicasApart(t *testing.T) {
	f := &Fleet{}
	observe(f, dawn, replica("web0", "1", "a", 1), replica("web1", "1", "a", 1), replica("web2", "1", "b", 1), replica("web3", "1", "c", 1))
	turns := f.Turns(map[string]Rank{"b": {Tier: 3}, "c": {Tier: 5}})[0]
	assert.Equal(t, []int{0, 0, 0, 5}, lo.Map(turns, func(t Turn, _ int) int { return t.Tier }))

	assert.False(t, InOrder(turns, func(*corev1.Pod) int { return 0 }))
	assert.True(t, InOrder(turns, func(pod *corev1.Pod) int { return lo.Ternary(pod.Name == "web3", 2, 1) }), "other numbers in the same order")
}

func TestTheRankCountsThePodsThatWouldHaveToMove(t *testing.T) {
	f := &Fleet{}
	observe(f, dawn, replica("big0", "1", "a", 13), replica("web0", "1", "b", 4), replica("web1", "1", "b", 4), replica("web2", "1", "b", 4))
	tiers := func(perMove float64) (a, b int) {
		ranks := f.Ranks(perMove, func(string) bool { return false })
		return ranks["a"].Tier, ranks["b"].Tier
	}
	a, b := tiers(0)
	assert.Less(t, a, b)
	a, b = tiers(1)
	assert.Greater(t, a, b)
}
