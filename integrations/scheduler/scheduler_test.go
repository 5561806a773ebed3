package scheduler

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/manifest"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first random request")
	requests  = flag.Int("seeds", usualRequests, "how many random requests to play; one whose plan places no pod does not count")
)

const usualRequests = 200

func pack(t *testing.T, in *scenario.Scenario) *binpack.Plan {
	t.Helper()
	packer, err := binpack.New(in.Catalog, in.Options()...)
	require.NoError(t, err)
	plan, err := packer.Pack(t.Context(), in.Request)
	require.NoError(t, err)
	// The plan places the pods of draining nodes too. The stage starts once those have been evicted.
	evicted := cluster.Snapshot{
		Nodes: in.Nodes, Pods: in.Pods, Claims: in.Claims, StorageClasses: in.StorageClasses, ReplicaSets: in.ReplicaSets, StatefulSets: in.StatefulSets,
	}.Evacuated(cluster.IsDraining)
	in.Pods, in.Claims = evicted.Pods, evicted.Claims
	return plan
}

func TestSchedulerBindsRandomRequests(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	used := map[scenario.Feature]int{}
	pods, relaxed := 0, 0
	for seed, played := *firstSeed, 0; played < *requests; seed++ {
		in := scenario.Generate(seed, 10)
		plan := pack(t, in)
		if len(plan.Order) == 0 {
			continue
		}
		require.NoError(t, s.play(in, plan, patience), "-seed %d -seeds 1\n%s", seed, in)
		s.clear()

		played, pods = played+1, pods+len(plan.Order)
		for _, name := range append([]string{""}, plan.Order...) {
			for _, feature := range in.Uses[name] {
				used[feature]++
			}
		}
		if slices.ContainsFunc(plan.Relaxed, func(r binpack.Relaxation) bool { return r.Kind == binpack.RelaxedSpread }) {
			relaxed++
		}
	}
	t.Logf("bound %d pods of %d requests, %d of which needed relaxed spread", pods, *requests, relaxed)
	if *requests < usualRequests {
		return
	}
	assert.Positive(t, relaxed, "no plan needed relaxed spread")
	for _, feature := range scenario.Features() {
		assert.Equal(t, feature != scenario.Unplaceable, used[feature] > 0, "whether a bound pod or its cluster had %s", feature)
	}
}

func TestSchedulerBindsLargeCases(t *testing.T) {
	t.Parallel()
	corpus := os.Getenv("NODEPACK_CORPUS")
	if corpus == "" {
		t.Skip("NODEPACK_CORPUS does not name the folder with cases/ and catalogs/")
	}
	file, err := os.Open(filepath.Join(corpus, "catalogs", "aws.json"))
	require.NoError(t, err)
	catalog, err := instancetype.Read(file)
	require.NoError(t, err)
	require.NoError(t, file.Close())

	for _, name := range []string{"web-300", "pools-3000", "diverse-1000"} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			cluster, err := manifest.Read([]string{filepath.Join(corpus, "cases", name+".json")}, manifest.Options{})
			require.NoError(t, err)
			in := &scenario.Scenario{Catalog: catalog, Pools: cluster.Pools, Request: cluster.Request, Settled: cluster.Request.Nodes}
			plan := pack(t, in)
			require.Empty(t, plan.Unschedulable)
			require.NoError(t, binpack.Verify(catalog, in.Request, plan, in.Options()...))
			require.NoError(t, s.play(in, plan, patience))
			t.Logf("bound %d pods on %d new nodes", len(plan.Order), plan.NodeCount())
		})
	}
}

// Each plan here is bound as packed, and refused, for the right reason, once spoilt.
func TestSchedulerRefusesPlantedFaults(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	crowd := func(plan *binpack.Plan) {
		plan.Packings = plan.Packings[:1]
		plan.Packings[0].Nodes, plan.Cost, plan.LowerBound = []binpack.Node{{Pods: plan.Order}}, plan.Packings[0].Price, 0
	}
	near := func(labels map[string]string) []corev1.PodAffinityTerm {
		return []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: labels}}}
	}
	for _, fault := range []struct {
		refusal string
		prepare func(a, b *corev1.Pod)
		spoil   func(*binpack.Plan)
	}{
		{"Insufficient cpu", func(a, _ *corev1.Pod) {
			a.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse("1001m")
		}, crowd},
		{"didn't have free ports", func(a, b *corev1.Pod) {
			a.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
			b.Spec.Containers[0].Ports = a.Spec.Containers[0].Ports
		}, crowd},
		{"anti-affinity", func(a, b *corev1.Pod) {
			a.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: near(b.Labels)}}
		}, crowd},
		{"topology spread", func(a, b *corev1.Pod) {
			b.Labels = a.Labels
			a.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				TopologyKey: corev1.LabelHostname, MaxSkew: 1, MinDomains: new(int32(2)),
				WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: &metav1.LabelSelector{MatchLabels: a.Labels},
			}}
			b.Spec.TopologySpreadConstraints = a.Spec.TopologySpreadConstraints
		}, crowd},
		{"pod affinity", func(a, b *corev1.Pod) {
			a.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: near(b.Labels)}}
		}, func(plan *binpack.Plan) { slices.Reverse(plan.Order) }},
	} {
		in := twoPodsThatFillANode()
		fault.prepare(in.Pods[0], in.Pods[1])
		plan := pack(t, in)
		require.Len(t, plan.Order, 2, fault.refusal)
		require.NoError(t, s.play(in, plan, patience))
		s.clear()

		fault.spoil(plan)
		require.ErrorContains(t, s.play(in, plan, time.Second), fault.refusal)
		require.Error(t, binpack.Verify(in.Catalog, in.Request, plan), fault.refusal)
		s.clear()
	}
}

func twoPodsThatFillANode() *scenario.Scenario {
	in := &scenario.Scenario{Catalog: &instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{{
		Name:      "only",
		Capacity:  corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourceMemory: resource.MustParse("4Gi")},
		Offerings: []instancetype.Offering{{Price: 1}},
	}}}}
	for i := range 2 {
		name := fmt.Sprint("pod", i)
		in.Pods = append(in.Pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{"name": name}},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app", Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")},
			}}}},
		})
	}
	return in
}
