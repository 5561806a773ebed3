package policy

import (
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

func jobPod(name, node string, cores int64) *corev1.Pod {
	pod := replica(name, "", node, cores)
	pod.OwnerReferences, pod.Spec.RestartPolicy = nil, corev1.RestartPolicyNever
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
	return lo.MapValues(f.Ranks(func(string) bool { return false }), func(r Rank, _ string) int { return r.Level })
}

func TestAJobIsGivenAsLongAgainAsItHasRun(t *testing.T) {
	job := jobPod("one", "a", 8)
	assert.Equal(t, shortestRun, stay(job, dawn))
	job.Status.StartTime = new(metav1.NewTime(dawn))
	assert.Equal(t, 40*time.Minute, stay(job, dawn.Add(40*time.Minute)))
	assert.Equal(t, Horizon, stay(replica("web0", "1", "a", 1), dawn))
}

func TestNodesThatWillSoonBeEmptyRankLast(t *testing.T) {
	f := &Fleet{}
	observe(f, dawn, jobPod("one", "a", 8), jobPod("two", "a", 8), replica("web0", "1", "b", 8))
	got := levels(f)
	assert.Zero(t, got["b"])
	assert.Positive(t, got["a"], "though it is the fullest")
	assert.Greater(t, got["c"], got["a"])
}

func TestNodesThatHeldMorePodsLingerLonger(t *testing.T) {
	f := &Fleet{}
	observe(f, dawn, jobPod("one", "a", 4), jobPod("two", "a", 4), jobPod("three", "b", 8))
	observe(f, dawn.Add(time.Minute))
	assert.Equal(t, f.Nodes["a"].Linger(0.01), 2*f.Nodes["b"].Linger(0.01))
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
