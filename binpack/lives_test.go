package binpack_test

import (
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

func before(d time.Duration) metav1.Time { return metav1.NewTime(scenario.Noon.Add(-d)) }

// aged gives the node an age and a kubelet that has just reported, and has said the same since the node joined.
func aged(node *corev1.Node, age time.Duration, ready corev1.ConditionStatus, taints ...string) *corev1.Node {
	node.CreationTimestamp = before(age)
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, LastHeartbeatTime: before(0), LastTransitionTime: before(age)}}
	for _, key := range taints {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	return node
}

func (c *runningCluster) pack() *binpack.Plan {
	c.t.Helper()
	return validPlan(c.t, c.catalog, c.Request, binpack.WithPools(c.pools...))
}

func removedBy(result *binpack.Consolidation) []string {
	return lo.FlatMap(result.Steps, func(step binpack.Step, _ int) []string { return step.Remove })
}

func TestWhatANodeMayReceiveAndLoseInEachState(t *testing.T) {
	const yes, no, unknown = corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown
	registered := func(node *corev1.Node) { node.Labels["karpenter.sh/registered"] = "true" }
	for name, state := range map[string]struct {
		edit                                func(*corev1.Node)
		takesPending, takesMoved, removable bool
	}{
		"ready":                 {func(n *corev1.Node) { aged(n, time.Hour, yes) }, true, true, true},
		"just joined":           {func(n *corev1.Node) { aged(n, time.Minute, no, corev1.TaintNodeNotReady) }, true, false, false},
		"registered":            {func(n *corev1.Node) { registered(aged(n, time.Minute, yes, "readiness.k8s.io/cni")) }, true, false, false},
		"with a startup taint":  {func(n *corev1.Node) { aged(n, time.Minute, yes, "startup-taint.cluster-autoscaler.kubernetes.io/x") }, true, false, false},
		"never joined":          {func(n *corev1.Node) { registered(aged(n, time.Hour, no, corev1.TaintNodeNotReady)) }, false, false, true},
		"failed, with no taint": {func(n *corev1.Node) { aged(n, time.Hour, no) }, false, false, true},
		"silent":                {func(n *corev1.Node) { registered(aged(n, time.Minute, unknown)) }, false, false, true},
		"cordoned":              {func(n *corev1.Node) { n.Spec.Unschedulable = true }, true, false, true},
		"marked by Karpenter":   {func(n *corev1.Node) { aged(n, time.Hour, yes, "karpenter.sh/disrupted") }, false, false, false},
		"marked by the other":   {func(n *corev1.Node) { aged(n, time.Hour, yes, "ToBeDeletedByClusterAutoscaler") }, false, false, false},
		"deleted":               {func(n *corev1.Node) { n.DeletionTimestamp = new(before(0)) }, false, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			c := newRunningCluster(t)
			state.edit(c.node("it", "8"))
			assert.Equal(t, state.removable, len(c.consolidate().Steps) > 0, "removable")

			// The pod tolerates everything, so only the node's state can keep it off.
			pod := webReplica("web", "", 2)
			pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
			c.Pods = []*corev1.Pod{pod}
			assert.Equal(t, state.takesPending, c.pack().NodeCount() == 0, "takes pending pods")
			onIt := &binpack.Plan{Existing: []binpack.Assignment{{Node: "it", Pods: []string{"default/web"}}}, Order: []string{"default/web"}}
			assert.Equal(t, state.takesPending, binpack.Verify(c.catalog, c.Request, onIt, binpack.WithPools(c.pools...)) == nil, "Verify agrees")

			c.node("other", "2")
			pod.Spec.NodeName, c.Protected = "other", []string{"it"}
			assert.Equal(t, state.takesMoved, len(c.consolidate().Steps) > 0, "takes moved pods")
		})
	}
}

func TestAYoungNodeIsTrustedToReportItsGPUs(t *testing.T) {
	for age, bought := range map[time.Duration]int{time.Minute: 0, time.Hour: 1} {
		c := newRunningCluster(t)
		c.catalog.InstanceTypes[1].Capacity["nvidia.com/gpu"] = resource.MustParse("1")
		node := aged(c.node("gpu", "4"), age, corev1.ConditionTrue)
		delete(node.Labels, constraints.LabelPool)
		delete(node.Status.Allocatable, "nvidia.com/gpu")
		c.Pods = podsOf("train", 1, "1", asking("nvidia.com/gpu", "1"))
		assert.Equal(t, bought, c.pack().NodeCount(), age)
	}
}

func TestADrainingNodesPodsNeedRoomOnce(t *testing.T) {
	c := newRunningCluster(t)
	c.node("old", "8", 1, 1, 1, 1, 1).DeletionTimestamp = new(before(0))
	c.Pods[0].DeletionTimestamp = new(before(0)) // "new" replaces it
	c.Pods[1].DeletionTimestamp, c.Pods[1].OwnerReferences[0].Kind = new(before(0)), "StatefulSet"
	c.Pods[2].OwnerReferences = nil
	c.Pods[3].OwnerReferences[0].Kind = "DaemonSet"
	c.Pods = append(c.Pods, webReplica("new", "", 1))
	assert.ElementsMatch(t, []string{"default/new", "default/old-1", "default/old-4"}, c.pack().Order)
}

func TestTheReplacementOfADoomedNodeStays(t *testing.T) {
	c := newRunningCluster(t)
	aged(c.node("doomed", "4", 4), time.Hour, corev1.ConditionTrue, "karpenter.sh/disrupted")
	c.node("replacement", "4")
	assert.Equal(t, map[string]binpack.KeptCause{"doomed": binpack.KeptInFlux, "replacement": binpack.KeptInFlux}, keptCauses(c.consolidate()))
	c.MustGo = []string{"doomed"}
	assert.Equal(t, []string{"doomed"}, removedBy(c.consolidate()))
}

func TestAStartingNodeThatMustGoGetsNoRoomBack(t *testing.T) {
	c := newRunningCluster(t)
	c.node("starting", "8", 1).Labels["karpenter.sh/registered"] = "true"
	c.MustGo = []string{"starting"}
	assert.Equal(t, "new-1", c.consolidate().Steps[0].Moves[0].To)
}

func TestAPodMovesOnlyBesideARealPartner(t *testing.T) {
	c := newRunningCluster(t)
	c.node("going", "8", 1).DeletionTimestamp = new(before(0))
	c.node("far", "8").Labels[corev1.LabelTopologyZone] = "b"
	c.node("dear", "old-8", 1).Spec.Unschedulable = true
	c.Protected, c.Pods[0].Labels = []string{"far"}, map[string]string{"app": "cache"}
	c.Pods[1].Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
		{TopologyKey: corev1.LabelTopologyZone, LabelSelector: &metav1.LabelSelector{MatchLabels: c.Pods[0].Labels}},
	}}}
	result := c.consolidate()
	require.Len(t, result.Steps, 1)
	require.Len(t, result.Steps[0].Launch, 1)
	assert.Equal(t, "a", result.Steps[0].Launch[0].Zone)
}

func TestAPodInItsGracePeriodKeepsItsNode(t *testing.T) {
	c := newRunningCluster(t)
	c.node("ending", "4", 1)
	c.node("stuck", "4", 1)
	c.Pods[0].DeletionTimestamp, c.Pods[1].DeletionTimestamp, c.Now = new(before(-time.Hour)), new(before(time.Hour)), scenario.Noon
	assert.Equal(t, map[string]binpack.KeptCause{"ending": binpack.KeptInFlux}, keptCauses(c.consolidate()))
}

func TestAMovedPodComesBackAsItsTemplateHasIt(t *testing.T) {
	c := newRunningCluster(t)
	c.node("a", "4", 1)
	c.node("b", "4", 1)
	c.node("c", "4", 1)
	assert.Equal(t, 4.0, c.consolidate().CostAfter)
	set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: "web-v1"}}
	set.Spec.Template.Spec = webReplica("", "", 4).Spec
	c.ReplicaSets = append(c.ReplicaSets, set)
	assert.Empty(t, c.consolidate().Steps)
}

func TestAScratchVolumeDoesNotTieAMovedPod(t *testing.T) {
	c := newRunningCluster(t)
	c.node("near", "2", 1)
	c.node("far", "2", 1).Labels[corev1.LabelTopologyZone] = "b"
	c.Protected, c.AllowDowntime = []string{"far"}, true
	pod, spec := c.Pods[0], corev1.PersistentVolumeClaimSpec{StorageClassName: new("disk")}
	pod.Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{
		Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: spec}},
	}}}
	spec.VolumeName = "pv"
	c.Claims = []*corev1.PersistentVolumeClaim{{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Name: "near-0-tmp", Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"},
		OwnerReferences: []metav1.OwnerReference{{Kind: "Pod", Name: pod.Name, Controller: new(true)}},
	}}}
	c.Volumes = []*corev1.PersistentVolume{{ObjectMeta: metav1.ObjectMeta{Name: "pv", Labels: map[string]string{corev1.LabelTopologyZone: "a"}}}}
	assert.Empty(t, c.consolidate().Steps, "with no class, the old volume is all that is known")
	c.StorageClasses = []*storagev1.StorageClass{{
		ObjectMeta: metav1.ObjectMeta{Name: "disk"}, Provisioner: "disks", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}}
	assert.Equal(t, []string{"near"}, removedBy(c.consolidate()))
}

func TestARunningNodeHasTheCatalogsAttachLimitUntilItsDriverSpeaks(t *testing.T) {
	c := newRunningCluster(t)
	c.catalog.InstanceTypes[2].VolumeLimits = map[string]int32{"ebs.csi.aws.com": 1}
	c.node("it", "8")
	c.Pods = podsOf("db", 2, "1", func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			AWSElasticBlockStore: &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: pod.Name},
		}}}
	})
	assert.Equal(t, map[string]int{"it": 1}, podsOnExisting(c.pack()))
	c.CSINodes = append(c.CSINodes, scenario.CSINode("it", map[string]int32{"ebs.csi.aws.com": 2}))
	assert.Equal(t, map[string]int{"it": 2}, podsOnExisting(c.pack()))
}

func TestAnnotationsAndLocalVolumesThatKeepANode(t *testing.T) {
	for annotation, value := range map[string]string{
		"karpenter.sh/do-not-evict": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "on-completion",
	} {
		c := newRunningCluster(t)
		c.node("it", "8", 1)
		c.Pods[0].Annotations = map[string]string{annotation: value}
		assert.Equal(t, binpack.KeptPod, keptCauses(c.consolidate())["it"], annotation)
	}
	c := newRunningCluster(t)
	c.node("old style", "8", 8).Annotations = map[string]string{"karpenter.sh/do-not-consolidate": "true"}
	c.node("cache", "8", 1)
	c.Pods[1].Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	assert.Equal(t, map[string]binpack.KeptCause{"old style": binpack.KeptProtected, "cache": binpack.KeptPod}, keptCauses(c.consolidate()))
	c.EvictEmptyDir = true
	assert.Equal(t, []string{"cache"}, removedBy(c.consolidate()))
}

func TestAClosedNodeGetsNoPod(t *testing.T) {
	c := newRunningCluster(t)
	c.node("roomy", "8", 1)
	c.Pods = append(c.Pods, webReplica("new", "", 1))
	c.Pods[1].Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	open := c.pack()
	require.Zero(t, open.NodeCount())

	c.Closed = []string{"roomy"}
	assert.Equal(t, 1, c.pack().NodeCount())
	assert.Error(t, binpack.Verify(c.catalog, c.Request, open))
}
