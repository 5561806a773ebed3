package binpack_test

import (
	"maps"
	"slices"
	"testing"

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

// placedOn returns the plan for one pod, spoilt so that the pod is on a running node.
func placedOn(node, pod string) *binpack.Plan {
	return &binpack.Plan{Existing: []binpack.Assignment{{Node: node, Pods: []string{pod}}}, Order: []string{pod}}
}

func TestANominatedPodHasTheRoomOfThoseItPreempted(t *testing.T) {
	victim, urgent := podsOf("victim", 1, "3", runningOn("n"))[0], podsOf("urgent", 1, "3", atPriority(10))[0]
	victim.DeletionTimestamp = new(metav1.Now())
	req := binpack.Request{Pods: []*corev1.Pod{victim, urgent}, Nodes: []*corev1.Node{nodeOf("n", "4")}}
	assert.Equal(t, 1, validPlan(t, threeSizes(), req).NodeCount(), "a pod that merely ends keeps its room")
	require.Error(t, binpack.Verify(threeSizes(), req, placedOn("n", "default/urgent-0")))
	urgent.Status.NominatedNodeName = "n"
	assert.Equal(t, map[string]int{"n": 1}, podsOnExisting(validPlan(t, threeSizes(), req)))
}

func TestPlaceholdersAreSpareRoom(t *testing.T) {
	nodes := []string{"a1", "a2"}
	api := replicasOn("api", "2", nodes)
	req := binpack.Request{Nodes: zonedNodes("4", nodes...), Pods: slices.Concat(api, replicasOn("pause", "2", nodes, atPriority(-1)))}
	losses := func() []binpack.Loss {
		survival, err := fastPacker(t, threeSizes()).Survival(t.Context(), req, binpack.DomainNode)
		require.NoError(t, err)
		return survival.Losses
	}
	assert.Empty(t, losses())
	assert.Zero(t, validPlan(t, threeSizes(), req, binpack.WithSurvive(binpack.DomainNode), binpack.WithHeadroom(50)).NodeCount())
	api[0].Spec.PreemptionPolicy = new(corev1.PreemptNever)
	assert.Len(t, losses(), 2)
	assert.Positive(t, validPlan(t, threeSizes(), req, binpack.WithSurvive(binpack.DomainNode)).NodeCount())
}

func TestAVirtualNodeIsNoMachine(t *testing.T) {
	virtual := nodeOf("v", "10000", "type", "virtual-kubelet", corev1.LabelInstanceTypeStable, "large", constraints.LabelPool, "default")
	onFargate := func(pod *corev1.Pod) { pod.Spec.SchedulerName = "fargate-scheduler" }
	req := binpack.Request{Nodes: []*corev1.Node{virtual}, Pods: slices.Concat(podsOf("web", 4, "2"), podsOf("far", 1, "1", onFargate))}
	plan := validPlan(t, threeSizes(), req, binpack.WithMaxShare(0.5, corev1.LabelTopologyZone))
	assert.Empty(t, plan.Existing)
	assert.Greater(t, len(nodesBy(plan, byZone)), 1)
	require.Len(t, plan.Unschedulable, 1)
	assert.Equal(t, binpack.CauseVirtual, plan.Unschedulable[0].Cause)

	req.Pods = replicasOf("far", 2, "1", onFargate, runningOn("v"))
	packer := fastPacker(t, threeSizes())
	result, err := packer.Consolidate(t.Context(), req, binpack.Disruption{})
	require.NoError(t, err)
	assert.Zero(t, result.CostBefore)
	assert.Equal(t, map[string]binpack.KeptCause{"v": binpack.KeptUnmanaged}, keptCauses(result))
	survival, err := packer.Survival(t.Context(), req, binpack.DomainNode)
	require.NoError(t, err)
	assert.Zero(t, survival.Tried)
}

func TestAWindowsNodeHasNoLinuxPrice(t *testing.T) {
	req := binpack.Request{Nodes: []*corev1.Node{fullMember("w", "large", corev1.LabelOSStable, "windows")}}
	result, err := fastPacker(t, threeSizes(), poolP).Consolidate(t.Context(), req, binpack.Disruption{})
	require.NoError(t, err)
	assert.Zero(t, result.CostBefore)
	assert.Contains(t, result.Kept[0].Reason, "windows")
}

func TestNothingIsBoughtForAPodOverItsQuota(t *testing.T) {
	req := binpack.Request{Pods: podsOf("web", 2, "2"), Nodes: []*corev1.Node{nodeOf("n", "2")}, OverQuota: map[string]string{"default/web-0": "no"}}
	plan := validPlan(t, threeSizes(), req)
	assert.Zero(t, plan.NodeCount())
	assert.Equal(t, []binpack.Unschedulable{{Pod: "default/web-0", Cause: binpack.CauseQuota, Reason: "no"}}, plan.Unschedulable)
	assert.ErrorContains(t, binpack.Verify(threeSizes(), req, placedOn("n", "default/web-0")), "over a quota")
}

func TestAPodNeedsItsFeaturesDeclared(t *testing.T) {
	restartsAll := func(pod *corev1.Pod) {
		pod.Spec.Containers[0].RestartPolicyRules = []corev1.ContainerRestartRule{{Action: corev1.ContainerRestartRuleActionRestartAllContainers}}
	}
	old, current := nodeOf("old", "4", constraints.LabelPool, "p"), fullMember("current", "small")
	req := binpack.Request{Pods: podsOf("train", 1, "1", restartsAll), Nodes: []*corev1.Node{old}}
	assert.Len(t, validPlan(t, threeSizes(), req, poolP).Existing, 1, "before 1.36 the scheduler does not ask")
	current.Status.NodeInfo.KubeletVersion, req.Nodes = "v1.36.1", []*corev1.Node{old, current}
	assert.Len(t, validPlan(t, threeSizes(), req, poolP).Unschedulable, 1, "a new node would lack it too")
	require.ErrorContains(t, binpack.Verify(threeSizes(), req, placedOn("old", "default/train-0"), poolP), "does not declare")
	current.Status.DeclaredFeatures = []string{"RestartAllContainersOnContainerExits"}
	assert.Equal(t, 1, validPlan(t, threeSizes(), req, poolP).NodeCount())
}

func TestAVolumeIsMadeWhereThereIsSpace(t *testing.T) {
	class := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: scenario.LocalClass}, Provisioner: "lvm", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	scratch := func(pod *corev1.Pod) { pod.Spec.Volumes = []corev1.Volume{scenario.Scratch(class.Name)} }
	req := binpack.Request{
		Pods: podsOf("db", 3, "100m", scratch), StorageClasses: []*storagev1.StorageClass{class},
		Nodes: []*corev1.Node{nodeOf("n", "4", corev1.LabelInstanceTypeStable, "medium", corev1.LabelTopologyZone, "a")},
	}
	unaware := validPlan(t, threeSizes(), req)
	local := scenario.SpaceOn("n", resource.MustParse("1500Mi"))
	req.StorageCapacities = []*storagev1.CSIStorageCapacity{local}
	plan := validPlan(t, threeSizes(), req)
	assert.Equal(t, map[string]int{"n": 1}, podsOnExisting(plan))
	assert.Equal(t, map[string]int{"medium": 2}, nodesBy(plan, byType), "only that type is known to have such a disk")
	require.ErrorContains(t, binpack.Verify(threeSizes(), req, unaware), "no space")

	local.NodeTopology.MatchLabels = map[string]string{corev1.LabelTopologyZone: "c"}
	assert.Equal(t, map[string]int{"c": 1}, nodesBy(validPlan(t, threeSizes(), req), byZone))
	assert.ErrorContains(t, binpack.Verify(threeSizes(), req, unaware), "no space")
}

func TestAVolumeWithNoClassGetsTheNewestDefault(t *testing.T) {
	class := func(zone, annotation string, created int64) *storagev1.StorageClass {
		return &storagev1.StorageClass{
			ObjectMeta:  metav1.ObjectMeta{Name: "in-" + zone, Annotations: map[string]string{annotation: "true"}, CreationTimestamp: metav1.Unix(created, 0)},
			Provisioner: scenario.Driver, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
			AllowedTopologies: []corev1.TopologySelectorTerm{{
				MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelTopologyZone, Values: []string{zone}}},
			}},
		}
	}
	volume := scenario.Scratch("")
	volume.Ephemeral.VolumeClaimTemplate.Spec.StorageClassName = nil
	req := binpack.Request{
		Pods: podsOf("db", 1, "100m", func(pod *corev1.Pod) { pod.Spec.Volumes = []corev1.Volume{volume} }),
		StorageClasses: []*storagev1.StorageClass{
			class("a", "storageclass.kubernetes.io/is-default-class", 1), class("c", "storageclass.beta.kubernetes.io/is-default-class", 2), class("b", "other", 3),
		},
	}
	assert.Equal(t, map[string]int{"c": 1}, nodesBy(validPlan(t, threeSizes(), req), byZone))
}

func TestANeuronDeviceTakesItsCores(t *testing.T) {
	catalog := catalogOf(typeOf("inf2", 4, 1))
	maps.Copy(catalog.InstanceTypes[0].Capacity, amounts("aws.amazon.com/neuron", "1", "aws.amazon.com/neuroncore", "2"))
	req := binpack.Request{Pods: slices.Concat(
		podsOf("whole", 1, "1", asking("aws.amazon.com/neuron", "1")), podsOf("part", 2, "1", asking("aws.amazon.com/neuroncore", "1")))}
	plan := validPlan(t, catalog, req)
	assert.Equal(t, 2, plan.NodeCount())
	plan.Packings, plan.Cost, plan.LowerBound = plan.Packings[:1], 1, 0
	plan.Packings[0].Nodes = []binpack.Node{{Pods: plan.Order}}
	assert.ErrorContains(t, binpack.Verify(catalog, req, plan), "Neuron cores")
}

func TestPodsMoveToRunningNodesThatNoPoolCouldLaunch(t *testing.T) {
	member := func(name string, labels ...string) *corev1.Node {
		return nodeOf(name, "8", append(labels, corev1.LabelInstanceTypeStable, "large", constraints.LabelPool, "p", corev1.LabelTopologyZone, "a")...)
	}
	names := []string{"n1", "n2", "n3", "n4"}
	req := binpack.Request{Nodes: []*corev1.Node{member("plain")}, Pods: replicasOn("batch", "500m", names, selecting("role", "batch"))}
	for _, name := range names {
		req.Nodes = append(req.Nodes, member(name, "role", "batch"))
	}
	_, after, err := consolidateAndReplay(t.Context(), threeSizes(), req, binpack.Disruption{}, poolP)
	require.NoError(t, err)
	assert.Len(t, after.Nodes, 2)
}

func TestConsolidationMakesRoomForADaemon(t *testing.T) {
	set := daemonOf("scanner", "1")
	waiting := scenario.DaemonPod(set, "n1")
	waiting.Spec.NodeName = ""
	requiring(corev1.LabelOSStable, corev1.NodeSelectorOpExists)(waiting)
	waiting.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0] = corev1.NodeSelectorTerm{
		MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{"n1"}}},
	}
	req := binpack.Request{
		Nodes:      []*corev1.Node{nodeOf("n1", "4", corev1.LabelInstanceTypeStable, "medium", constraints.LabelPool, "p", corev1.LabelTopologyZone, "a")},
		DaemonSets: []*appsv1.DaemonSet{set},
		Pods:       slices.Concat(replicasOf("web", 2, "1", runningOn("n1")), replicasOf("api", 4, "500m", runningOn("n1")), []*corev1.Pod{waiting}),
	}
	assert.Equal(t, "default/scanner-n1", validPlan(t, threeSizes(), req, poolP).Unschedulable[0].Pod)
	result, after, err := consolidateAndReplay(t.Context(), threeSizes(), req, binpack.Disruption{}, poolP)
	require.NoError(t, err)
	require.NotEmpty(t, result.Steps)
	assert.Equal(t, binpack.StepCrowded, result.Steps[0].Reason)
	assert.Len(t, result.Steps[0].Moves, 1)
	assert.Empty(t, validPlan(t, threeSizes(), after, poolP).Unschedulable)
}
