package binpack_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

func TestRoomKeptForPodsIsBoughtAndNeverListed(t *testing.T) {
	c := newRunningCluster(t)
	c.node("full", "4", 4)
	c.Headroom = []*corev1.Pod{webReplica("room", "", 2)}
	plan := c.pack()
	assert.Equal(t, map[string]int{"2": 1}, nodesBy(plan, byType))
	assert.Zero(t, plan.PodCount()+len(plan.Order)+len(plan.Unschedulable)+len(plan.Relaxed))

	c.node("spare", "2")
	c.node("needless", "4")
	c.Protected = []string{"full"}
	assert.Zero(t, c.pack().NodeCount())
	result := c.consolidate()
	assert.Equal(t, 6.0, result.CostAfter)
	assert.Contains(t, result.Kept[1].Reason, "spare room")

	c.Headroom = []*corev1.Pod{webReplica("vast", "", 99)}
	assert.Len(t, c.pack().Unmet(), 1)

	c.Headroom = append(c.Headroom, webReplica("room", "", 2))
	require.Len(t, c.pack().Relaxed, 1)
	assert.Equal(t, "default/vast", c.pack().Relaxed[0].Pod)
}

func TestSurvivalSharesSlackAndCopiesNoCluster(t *testing.T) {
	req := binpack.Request{Pods: podsOf("web", 48, "1")}
	plain := validPlan(t, threeSizes(), req)
	for domain, most := range map[binpack.Domain]float64{binpack.DomainNode: 1.35, binpack.DomainZone: 1.75} {
		plan := validPlan(t, threeSizes(), req, binpack.WithSurvive(domain))
		assert.Empty(t, plan.Relaxed, domain)
		assert.Greater(t, plan.Cost, plain.Cost, domain)
		assert.LessOrEqual(t, plan.Cost, most*plain.Cost, domain)
		assert.LessOrEqual(t, plan.LowerBound, plain.Cost, domain)
	}
}

func TestRoomBetweenThePodsComesCheaperThanSpareNodes(t *testing.T) {
	catalog := catalogOf(typeOf("medium", 4, 0.5), typeOf("large", 8, 0.8), typeOf("huge", 16, 1.5))
	req := binpack.Request{Pods: slices.Concat(podsOf("web", 30, "1", spreadOver(corev1.LabelTopologyZone, corev1.DoNotSchedule)), podsOf("job", 120, "1"))}
	plan := validPlan(t, catalog, req, binpack.WithSurvive(binpack.DomainNode), binpack.WithEffort(binpack.EffortDefault))
	assert.LessOrEqual(t, plan.Cost, 20*0.8, "150 CPUs, and 8 to lose")
	for _, p := range plan.Packings {
		pods := int64(lo.SumBy(p.Nodes, func(n binpack.Node) int { return len(n.Pods) }))
		assert.Equal(t, []int64{pods, pods, 0}, []int64{p.Resources.Pods.Pods().Value(), p.Resources.Pods.Cpu().Value(), p.Resources.Pods.Memory().Value()})
	}
}

func TestAShareThatCannotHoldStillEvensOutItsGroups(t *testing.T) {
	for _, fraction := range []float64{0.3, 0.2, 0.1, 0.01} {
		plan := validPlan(t, threeSizes(), binpack.Request{Pods: podsOf("web", 96, "1")}, binpack.WithMaxShare(fraction, corev1.LabelTopologyZone))
		assert.Equal(t, map[string]int{"a": 4, "b": 4, "c": 4}, nodesBy(plan, byZone), fraction)
		assert.Len(t, plan.Relaxed, 1, fraction)
	}
}

func TestASpareNodeIsAsSmallAsTheRunningOnesOfItsType(t *testing.T) {
	c := newRunningCluster(t)
	c.node("worn", "2", 0).Status.Allocatable = amounts("cpu", "1", "memory", "1Gi", "pods", "110")
	c.node("large", "4", 2).Status.Allocatable = amounts("cpu", "2", "memory", "1Gi", "pods", "110")
	plan := validPlan(t, c.catalog, c.Request, binpack.WithSurvive(binpack.DomainNode))
	assert.Equal(t, map[string]int{"4": 1}, nodesBy(plan, byType))
}

func TestAShareThatCannotHoldIsListedAndLeavesNoPodOut(t *testing.T) {
	req := binpack.Request{Pods: podsOf("web", 12, "1")}
	plan := validPlan(t, threeSizes(), req, binpack.WithMaxShare(0.1, corev1.LabelTopologyZone))
	assert.Len(t, plan.Order, 12)
	require.Len(t, plan.Relaxed, 1)
	assert.Contains(t, plan.Relaxed[0].Rule, "max-share topology.kubernetes.io/zone=0.1: ")
}

func TestNodesThatNoSpreadTiesEvenOutTheZones(t *testing.T) {
	req := binpack.Request{Pods: slices.Concat(podsOf("spread", 3, "8", spreadOver(corev1.LabelTopologyZone, corev1.DoNotSchedule)), podsOf("free", 9, "8"))}
	assert.ElementsMatch(t, []int{4, 4, 4}, lo.Values(nodesBy(validPlan(t, threeSizes(), req), byZone)))
}

func TestATinyShareIsListedAndBuysNoEmptyNode(t *testing.T) {
	req := binpack.Request{Pods: podsOf("web", 6, "1")}
	for _, fraction := range []float64{1e-300, 1e-6, 0.01} {
		plan := validPlan(t, threeSizes(), req, binpack.WithMaxShare(fraction, corev1.LabelTopologyZone))
		assert.Len(t, plan.Order, 6, fraction)
		assert.Len(t, plan.Relaxed, 1, fraction)
		assert.Equal(t, 0.3, plan.Cost, "a small node in each zone, for %v", fraction)
	}
}

func TestAShareThatCannotHoldLeavesTheOthersInForce(t *testing.T) {
	c := newRunningCluster(t)
	c.node("only", "4", 1)
	plan := validPlan(t, c.catalog, c.Request, binpack.WithMaxShare(0.5, corev1.LabelTopologyZone), binpack.WithMaxShare(0.5, constraints.LabelPool))
	assert.Equal(t, 4.0, plan.Cost)
	assert.Equal(t, []string{"b"}, lo.Keys(nodesBy(plan, byZone)))
	require.Len(t, plan.Relaxed, 1)
	assert.Contains(t, plan.Relaxed[0].Rule, constraints.LabelPool)
}

func TestEachShareThatCannotHoldIsListed(t *testing.T) {
	plan := validPlan(t, threeSizes(), binpack.Request{Pods: podsOf("web", 12, "1")},
		binpack.WithMaxShare(0.1, corev1.LabelTopologyZone, constraints.LabelPool), binpack.WithMaxShare(0.5, constraints.LabelPool))
	assert.Equal(t, []string{"max-share karpenter.sh/nodepool,topology.kubernetes.io/zone=0.1", "max-share karpenter.sh/nodepool=0.5"},
		lo.Map(plan.Relaxed, func(r binpack.Relaxation, _ int) string { return strings.Split(r.Rule, ":")[0] }))
}

func TestADeadNodeMakesUpNoShare(t *testing.T) {
	c := newRunningCluster(t)
	c.node("live", "4", 4)
	aged(c.node("dead", "4"), time.Hour, corev1.ConditionUnknown).Labels[corev1.LabelTopologyZone] = "b"
	plan := validPlan(t, c.catalog, c.Request, binpack.WithMaxShare(0.5, corev1.LabelTopologyZone))
	assert.Equal(t, 4.0, plan.Cost)
	assert.Equal(t, []string{"b"}, lo.Keys(nodesBy(plan, byZone)))
}

func TestWithoutZonesNothingIsBoughtToSurviveOne(t *testing.T) {
	c := newRunningCluster(t)
	for i := range c.catalog.InstanceTypes {
		machine := &c.catalog.InstanceTypes[i]
		machine.Offerings = []instancetype.Offering{{Price: machine.Offerings[0].Price}}
	}
	plan := validPlan(t, c.catalog, binpack.Request{Pods: podsOf("web", 6, "1")}, binpack.WithSurvive(binpack.DomainZone))
	assert.Equal(t, 6.0, plan.Cost)
	require.Len(t, plan.Unmet(), 1)
	assert.Contains(t, plan.Unmet()[0].Rule, "have no zone")
}

func TestPodsOfADrainingNodeCountOnceForGuarantees(t *testing.T) {
	for _, taint := range []string{
		"karpenter.sh/disrupted", "aws-node-termination-handler/asg-lifecycle-termination", "aws-node-termination-handler/scheduled-maintenance",
	} {
		c := newRunningCluster(t)
		aged(c.node("going", "8", 1, 1, 1, 1), time.Hour, corev1.ConditionTrue, taint)
		c.Pods = append(c.Pods, webReplica("x", "", 1), webReplica("y", "", 1))
		plan := validPlan(t, c.catalog, c.Request, binpack.WithSpreadReplicas(binpack.DomainZone))
		assert.Equal(t, map[string]int{"a": 1, "b": 1}, nodesBy(plan, byZone), taint)
		assert.Empty(t, plan.Relaxed, taint)
		assert.Equal(t, 2*6.0, validPlan(t, c.catalog, c.Request, binpack.WithHeadroom(100)).Cost, taint)
	}
}

func TestAtALimitConsolidationKeepsTheSpareRoomThatThereIs(t *testing.T) {
	for _, guarantee := range []binpack.Option{binpack.WithHeadroom(100), binpack.WithSurvive(binpack.DomainNode)} {
		c := newRunningCluster(t, constraints.Pool{Name: "default", Limits: amounts("cpu", "6")})
		c.node("full", "4", 1, 1, 1, 1)
		c.node("spare", "2")
		result, err := fastPacker(t, c.catalog, binpack.WithPools(c.pools...), guarantee).Consolidate(t.Context(), c.Request, c.Disruption)
		require.NoError(t, err)
		assert.Empty(t, result.Steps)
	}
}

func TestAPodThatGoesWithItsNodeNeedsNoSpareRoom(t *testing.T) {
	c := newRunningCluster(t)
	c.node("only", "2", 1)
	c.Pods[0].Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/daemonset-pod": "true"}
	assert.Zero(t, validPlan(t, c.catalog, c.Request, binpack.WithSurvive(binpack.DomainNode)).NodeCount())
}

func TestVerifyWantsSpareRoomInTheZoneOfADiskToCome(t *testing.T) {
	req := binpack.Request{
		Pods: podsOf("db", 1, "1", func(pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"},
			}}}
		}),
		Claims: []*corev1.PersistentVolumeClaim{{
			ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: new("disk")},
		}},
		StorageClasses: []*storagev1.StorageClass{{
			ObjectMeta: metav1.ObjectMeta{Name: "disk"}, Provisioner: "disks", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		}},
	}
	survive := binpack.WithSurvive(binpack.DomainNode)
	assert.Empty(t, validPlan(t, threeSizes(), req, survive).Relaxed)
	assert.NoError(t, binpack.Verify(threeSizes(), req, laidOut("small a db-0", "small a"), survive))
	assert.ErrorContains(t, binpack.Verify(threeSizes(), req, laidOut("small a db-0", "small b"), survive), "survive")
	req.Claims[0].Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	assert.NoError(t, binpack.Verify(threeSizes(), req, laidOut("small a db-0", "small b"), survive))
}

func TestAnExemptionNamesTheRunningPodsThatKeepGrowthOut(t *testing.T) {
	req := binpack.Request{Pods: replicasOn("web", "1", make([]string, 3), apartBy(corev1.LabelTopologyZone))}
	plan := validPlan(t, threeSizes(), req, binpack.WithHeadroom(10))
	require.Len(t, plan.Unmet(), 1)
	assert.Contains(t, plan.Unmet()[0].Rule, "meets its distance from running or DaemonSet pods that have anti-affinity to pods with {app=web}")
}

// Spare nodes that fit the growth exactly hold it in one packing, which the verifier would have to find again.
func TestHeadroomDoesNotHangOnALuckyOrder(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 0))
	var req binpack.Request
	for i := range 20 {
		cpu, names := fmt.Sprint(100+random.IntN(2500), "m"), make([]string, 5+random.IntN(10))
		edits := lo.Ternary(i%2 == 0, []podEdit{spreadOver(corev1.LabelTopologyZone, corev1.DoNotSchedule)}, nil)
		req.Pods = append(req.Pods, replicasOn(fmt.Sprint("app", i), cpu, names, edits...)...)
	}
	for percent := 10.0; percent <= 30; percent += 4 {
		assert.Empty(t, validPlan(t, threeSizes(), req, binpack.WithHeadroom(percent)).Relaxed, percent)
	}
}
