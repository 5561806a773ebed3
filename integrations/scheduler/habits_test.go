package scheduler

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

// Here new nodes come up as their pool's running ones did, and not as the catalog says.
func TestSchedulerBindsWhatWasLearned(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	var pools, injected, preempted, spaces int
	for seed, played := *firstSeed, 0; played < *requests/3; seed++ {
		in := scenario.Generate(seed, 10).WithHabits(seed)
		habits := in.Habits
		if len(habits.Pools)+len(habits.Injected)+len(habits.Preempted)+len(in.StorageCapacities) == 0 {
			continue
		}
		plan := pack(t, in)
		if len(plan.Order) == 0 {
			continue
		}
		require.NoError(t, s.play(in, plan, patience), "-seed %d -seeds 3\n%s", seed, in)
		s.clear()
		played++
		pools, injected = pools+len(habits.Pools), injected+len(habits.Injected)
		preempted, spaces = preempted+len(habits.Preempted), spaces+len(in.StorageCapacities)
	}
	if *requests >= usualRequests {
		assert.Positive(t, min(pools, injected, preempted, spaces))
	}
}

func TestSchedulerRefusesAVolumeWithNoSpace(t *testing.T) {
	t.Parallel()
	s, in := newStage(t), twoPodsThatFillANode()
	packer, err := binpack.New(in.Catalog)
	require.NoError(t, err)
	for _, name := range []string{"full", "roomy"} {
		node, err := packer.Template(name, binpack.NodeSpec{Pool: "default", OfferingKey: binpack.OfferingKey{InstanceType: "only"}})
		require.NoError(t, err)
		in.Nodes = append(in.Nodes, node)
	}
	in.Settled, in.Pods = in.Nodes, in.Pods[:1]
	in.StorageClasses = []*storagev1.StorageClass{{
		ObjectMeta: metav1.ObjectMeta{Name: scenario.LocalClass}, Provisioner: scenario.Driver,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}}
	in.StorageCapacities = []*storagev1.CSIStorageCapacity{
		scenario.SpaceOn("full", resource.MustParse("1Mi")), scenario.SpaceOn("roomy", resource.MustParse("1Gi")),
	}
	in.Pods[0].Spec.Volumes = []corev1.Volume{scenario.Scratch(scenario.LocalClass)}
	plan := pack(t, in)
	require.NoError(t, s.play(in, plan, patience))
	s.clear()
	plan.Existing[0].Node = "full"
	require.ErrorContains(t, s.play(in, plan, patience), "enough free storage")
	assert.ErrorContains(t, binpack.Verify(in.Catalog, in.Request, plan), "no space")
}
