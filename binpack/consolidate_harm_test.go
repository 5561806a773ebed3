package binpack_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

func (c *runningCluster) verifySteps(steps ...binpack.Step) error {
	return binpack.VerifySteps(c.catalog, c.Request, c.Disruption, steps, binpack.WithPools(c.pools...))
}

func waveSizes(step binpack.Step) map[int]int {
	return lo.CountValuesBy(step.Moves, func(m binpack.Move) int { return m.Wave })
}

func TestAWaveHoldsAQuarterOfAService(t *testing.T) {
	c := newRunningCluster(t)
	c.node("a", "old-8", 1, 1, 1, 1)
	c.node("b", "old-8", 1, 1, 1, 1)
	step := c.consolidate().Steps[0]
	assert.Equal(t, map[int]int{0: 2, 1: 2, 2: 2, 3: 2}, waveSizes(step))

	c.AllowDowntime = true
	daring := c.consolidate().Steps[0]
	assert.Equal(t, map[int]int{0: 8}, waveSizes(daring))
	c.AllowDowntime = false
	assert.ErrorContains(t, c.verifySteps(daring), "wave 0 moves over 2 of the 8 replicas")

	c.budget(8)
	assert.Equal(t, map[int]int{0: 7, 1: 1}, waveSizes(c.consolidate().Steps[0]), "a budget has the say, but for the last pod")
}

func TestReplicasUnderASpreadMoveWithinTheirZones(t *testing.T) {
	c := newRunningCluster(t)
	for i := range 6 {
		c.node(fmt.Sprint("old-", i), "old-8", 2).Labels[corev1.LabelTopologyZone] = []string{"b", "a"}[i%2]
		spreadOver(corev1.LabelTopologyZone, corev1.DoNotSchedule)(c.Pods[i])
	}
	result := c.consolidate()
	require.Len(t, result.Steps, 1)
	assert.Equal(t, 12.0, result.CostAfter)
	assert.Len(t, waveSizes(result.Steps[0]), 6)
}

func TestNoStepGathersReplicas(t *testing.T) {
	for name, zone := range map[string]string{"on node": "a", "in zone": "b"} {
		c := newRunningCluster(t)
		c.node("a", "8", 1)
		c.node("b", "8", 1).Labels[corev1.LabelTopologyZone] = zone
		c.node("c", "8")
		c.Protected = []string{"a", "c"}
		assert.Empty(t, lo.FlatMap(c.consolidate().Steps, func(s binpack.Step, _ int) []binpack.Exposure { return s.Gathers }), name)
		assert.Contains(t, removedBy(c.consolidate()), "b", name)

		to := lo.Ternary(zone == "a", "a", "c")
		gathering := binpack.Step{Remove: []string{"b"}, Moves: []binpack.Move{{Pod: "default/b-0", From: "b", To: to}}}
		assert.ErrorContains(t, c.verifySteps(gathering), name)
	}
}

func TestTheLastReadyReplicaStays(t *testing.T) {
	c := newRunningCluster(t)
	c.node("a", "8", 1)
	c.node("b", "2", 2)
	c.Pods[1].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
	c.Outdated = []string{"a"}
	assert.Equal(t, binpack.KeptPod, keptCauses(c.consolidate())["a"])
}

func TestAnOnlyReplicaMovesByARestartOrStays(t *testing.T) {
	rolling := func(surge, unavailable int) func(*runningCluster, *appsv1.Deployment) {
		return func(_ *runningCluster, d *appsv1.Deployment) {
			d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt(surge)), MaxUnavailable: new(intstr.FromInt(unavailable))}
		}
	}
	withDisk := func(mode corev1.PersistentVolumeAccessMode) func(*runningCluster, *appsv1.Deployment) {
		return func(c *runningCluster, _ *appsv1.Deployment) {
			c.Pods[0].Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"},
			}}}
			c.Claims = []*corev1.PersistentVolumeClaim{{
				ObjectMeta: metav1.ObjectMeta{Name: "data", Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"}},
				Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: "pv", AccessModes: []corev1.PersistentVolumeAccessMode{mode}},
			}}
			c.Volumes = []*corev1.PersistentVolume{{ObjectMeta: metav1.ObjectMeta{Name: "pv"}}}
		}
	}
	for name, tc := range map[string]struct {
		edit   func(*runningCluster, *appsv1.Deployment)
		reason string
	}{
		"the default":         {func(*runningCluster, *appsv1.Deployment) {}, ""},
		"not in the input":    {func(c *runningCluster, _ *appsv1.Deployment) { c.Deployments = nil }, ""},
		"a surge":             {rolling(1, 0), ""},
		"a shared disk":       {withDisk(corev1.ReadWriteMany), ""},
		"no surge":            {rolling(0, 1), "stops the old pod first"},
		"one may be down":     {rolling(1, 1), "stops the old pod first"},
		"a disk for one node": {withDisk(corev1.ReadWriteOnce), `volume "data"`},
		"Recreate":            {func(_ *runningCluster, d *appsv1.Deployment) { d.Spec.Strategy.Type = "Recreate" }, "Recreate"},
		"paused":              {func(_ *runningCluster, d *appsv1.Deployment) { d.Spec.Paused = true }, "paused"},
		"rolling":             {func(_ *runningCluster, d *appsv1.Deployment) { d.Status.Replicas = 1 }, "not finished"},
		"a StatefulSet":       {func(c *runningCluster, _ *appsv1.Deployment) { c.Pods[0].OwnerReferences[0].Kind = "StatefulSet" }, "only a Deployment"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newRunningCluster(t)
			c.node("old", "8", 1)
			c.Deployments = []*appsv1.Deployment{{ObjectMeta: metav1.ObjectMeta{Name: "web"}}}
			restart := c.consolidate().Steps[0]
			assert.Equal(t, []binpack.Move{{Pod: "default/old-0", From: "old", To: "new-1", Restart: true, Deployment: "web"}}, restart.Moves)
			tc.edit(c, c.Deployments[0])
			result := c.consolidate()
			if tc.reason == "" {
				assert.Equal(t, restart.Moves, result.Steps[0].Moves)
				return
			}
			require.Empty(t, result.Steps)
			assert.Contains(t, result.Kept[0].Reason, tc.reason)
			assert.ErrorContains(t, c.verifySteps(restart), "cannot move by a restart")

			c.Outdated = []string{"old"}
			eviction := c.consolidate().Steps[0]
			require.Len(t, eviction.Harms, 1)
			assert.Equal(t, binpack.HarmService, eviction.Harms[0].Kind)
			eviction.Reason = binpack.StepCheaper
			assert.ErrorContains(t, c.verifySteps(eviction), "no ready replica")
		})
	}
}

func TestARestartedPodFindsAPlaceBesideTheOldOne(t *testing.T) {
	c := newRunningCluster(t)
	c.node("old", "8", 1)
	apartBy(corev1.LabelTopologyZone)(c.Pods[0])
	assert.Equal(t, "b", c.consolidate().Steps[0].Launch[0].Zone)
}

func TestAPodThatWouldNotComeBackStays(t *testing.T) {
	onEviction := func(action batchv1.PodFailurePolicyAction) *batchv1.PodFailurePolicy {
		return &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action: action, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget}},
		}}}
	}
	inJob := func(spec batchv1.JobSpec, failed int32) func(*runningCluster) {
		return func(c *runningCluster) {
			c.Pods[0].OwnerReferences[0].Kind, c.Pods[0].Spec.RestartPolicy = "Job", corev1.RestartPolicyNever
			c.Jobs = []*batchv1.Job{{ObjectMeta: metav1.ObjectMeta{Name: "web-v1"}, Spec: spec, Status: batchv1.JobStatus{Failed: failed}}}
		}
	}
	none := new(int32(0))
	for name, tc := range map[string]struct {
		edit   func(*runningCluster)
		reason string
	}{
		"retries left":          {inJob(batchv1.JobSpec{}, 5), ""},
		"evictions are ignored": {inJob(batchv1.JobSpec{BackoffLimit: none, PodFailurePolicy: onEviction("Ignore")}, 0), ""},
		"no retries":            {inJob(batchv1.JobSpec{BackoffLimit: none}, 0), "last try"},
		"retries used up":       {inJob(batchv1.JobSpec{}, 6), "last try"},
		"none for the index":    {inJob(batchv1.JobSpec{BackoffLimitPerIndex: none}, 0), "last try"},
		"evictions fail it":     {inJob(batchv1.JobSpec{PodFailurePolicy: onEviction("FailJob")}, 0), "podFailurePolicy"},
		"no Job":                {func(c *runningCluster) { c.Pods[0].OwnerReferences[0].Kind = "Job" }, "not in the input"},
		"a workflow's step": {func(c *runningCluster) {
			c.Pods[0].OwnerReferences[0].Kind, c.Pods[0].Spec.RestartPolicy = "Workflow", corev1.RestartPolicyNever
		}, "runs once"},
		"a named node": {func(c *runningCluster) {
			c.ReplicaSets = []*appsv1.ReplicaSet{{ObjectMeta: metav1.ObjectMeta{Name: "web-v1"}}}
			c.ReplicaSets[0].Spec.Template.Spec.NodeName = "old"
		}, "names its node"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newRunningCluster(t)
			c.node("old", "8", 1)
			c.AllowDowntime = true
			move := c.consolidate().Steps[0]
			tc.edit(c)
			result := c.consolidate()
			if tc.reason == "" {
				assert.Len(t, result.Steps, 1)
				return
			}
			require.Empty(t, result.Steps)
			assert.Contains(t, result.Kept[0].Reason, tc.reason)
			assert.ErrorContains(t, c.verifySteps(move), "would not come back")

			c.MustGo = []string{"old"}
			assert.Equal(t, binpack.HarmPod, c.consolidate().Steps[0].Harms[0].Kind)
		})
	}
}

func TestAControlPlaneNodeStays(t *testing.T) {
	for _, role := range []string{"control-plane", "master", "etcd"} {
		c := newRunningCluster(t)
		c.node("head", "8").Labels["node-role.kubernetes.io/"+role] = ""
		c.MustGo, c.AllowDowntime = []string{"head"}, true
		result := c.consolidate()
		assert.Empty(t, result.Steps)
		assert.Equal(t, []float64{8, 8}, []float64{result.CostBefore, result.CostAfter})
		assert.ErrorContains(t, c.verifySteps(binpack.Step{Remove: []string{"head"}}), "control plane")
	}
}

func TestAMovedPodKeepsWhatItRunsOn(t *testing.T) {
	for key, other := range map[string]string{corev1.LabelArchStable: "arm64", corev1.LabelOSStable: "windows", constraints.LabelCapacityType: "spot"} {
		c := newRunningCluster(t)
		for i := range c.catalog.InstanceTypes {
			c.catalog.InstanceTypes[i].Labels = map[string]string{corev1.LabelArchStable: "amd64"}
		}
		c.catalog.InstanceTypes[0].Labels[key] = other
		c.pools = c.catalog.Pools()
		c.node("old", "8", 1)
		c.node("unlike", "2")
		c.Protected = []string{"unlike"}
		assert.Equal(t, []string{"4"}, optionsOf(c.consolidate().Steps[0].Launch[0]), key)

		move := binpack.Move{Pod: "default/old-0", From: "old", To: "unlike", Restart: true, Deployment: "web"}
		assert.ErrorContains(t, c.verifySteps(binpack.Step{Remove: []string{"old"}, Moves: []binpack.Move{move}}), key)
		c.pools = []constraints.Pool{{Name: "default"}}
		assert.Equal(t, key == corev1.LabelOSStable, c.consolidate().Steps[0].Moves[0].To != "unlike", "a pool of one's own says what may run")
	}
}

func TestAnArmPodStaysOnArmUnderTheBuiltInPool(t *testing.T) {
	c, node := builtinCluster(t)
	node("old", "m7g.4xlarge", webReplica("web", "old", 1))
	for _, option := range optionsOf(c.consolidate().Steps[0].Launch[0]) {
		sold, _ := lo.Find(c.catalog.InstanceTypes, func(t instancetype.InstanceType) bool { return t.Name == option })
		assert.Equal(t, "arm64", sold.Labels[corev1.LabelArchStable])
	}
}

func TestAPendingPodGoesOnlyToItsSystem(t *testing.T) {
	c := newRunningCluster(t)
	c.node("windows", "8").Labels[corev1.LabelOSStable] = "windows"
	c.Pods = []*corev1.Pod{webReplica("web", "", 1)}
	c.Pods[0].Spec.OS = &corev1.PodOS{Name: corev1.Linux}
	assert.Equal(t, 1, c.pack().NodeCount())
	onWindows := &binpack.Plan{Existing: []binpack.Assignment{{Node: "windows", Pods: []string{"default/web"}}}, Order: []string{"default/web"}}
	assert.ErrorContains(t, binpack.Verify(c.catalog, c.Request, onWindows), `needs kubernetes.io/os="linux"`)
}

func TestSpotIsTradedForSpotOnlyWithEnoughCheaperTypes(t *testing.T) {
	for cheaper, steps := range map[int]int{14: 0, 15: 1} {
		c := newRunningCluster(t)
		sold := c.catalog.InstanceTypes[0]
		c.catalog.InstanceTypes = nil
		for i := range 18 {
			sold.Name, sold.Offerings = fmt.Sprint(i), []instancetype.Offering{{Zone: "a", CapacityType: instancetype.Spot, Price: float64(1 + i)}}
			c.catalog.InstanceTypes = append(c.catalog.InstanceTypes, sold)
		}
		node, err := fastPacker(t, c.catalog).Template("old", binpack.NodeSpec{
			Pool: "default", OfferingKey: binpack.OfferingKey{InstanceType: fmt.Sprint(cheaper), Zone: "a", CapacityType: instancetype.Spot},
		})
		require.NoError(t, err)
		c.Nodes, c.Pods = []*corev1.Node{node}, []*corev1.Pod{webReplica("web", "old", 1)}
		assert.Len(t, c.consolidate().Steps, steps, cheaper)
	}
}

// Services of one to eight replicas lie at random on thinly used nodes. Replaying the steps holds each to the rules.
func TestPropertyStepsSpareThinlySpreadServices(t *testing.T) {
	t.Parallel()
	for seed := range uint64(20) {
		c, dice := newRunningCluster(t), rand.New(rand.NewPCG(seed, 0))
		for i := range 4 + dice.IntN(8) {
			c.node(fmt.Sprint("node-", i), "8").Labels[corev1.LabelTopologyZone] = []string{"a", "b"}[i%2]
		}
		places := slices.Repeat(c.Nodes, 2)
		dice.Shuffle(len(places), func(i, j int) { places[i], places[j] = places[j], places[i] })
		for app := 0; len(places) > 0; app++ {
			replicas := lo.Slice(places, 0, []int{1, 2, 2, 3, 8}[dice.IntN(5)])
			for i, node := range replicas {
				c.Pods = append(c.Pods, ownedBy(fmt.Sprint("app", app), webReplica(fmt.Sprint("app", app, "-", i), node.Name, 1)))
			}
			places = places[len(replicas):]
		}
		c.PartReplicas = seed%2 == 0
		result := c.consolidate()
		assert.Less(t, result.CostAfter, 0.5*result.CostBefore, "seed %d", seed)
	}
}

func TestNoSavingMovesAgainAPodThatHadToLeaveItsNode(t *testing.T) {
	c := newRunningCluster(t)
	c.node("failing", "2", 1)
	c.node("roomy", "8", 1)
	c.Pods[0].OwnerReferences[0] = metav1.OwnerReference{Kind: "StatefulSet", Name: "db", Controller: new(true)}
	c.MustGo = []string{"failing"}
	result := c.consolidate()
	assert.Equal(t, []string{"failing"}, removedBy(result))
	assert.Equal(t, binpack.KeptPod, keptCauses(result)["roomy"])
}
