package compile_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/pack/compile"
)

// statefulSet returns twelve pods as an informer has them, each with a bound disk of its own.
func statefulSet() *compile.Input {
	in := &compile.Input{Settings: compile.Settings{KeepPreferences: true, MaxOptions: 20}}
	for i := range 12 {
		name := fmt.Sprint("db-", i)
		in.Pods = append(in.Pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "db", appsv1.StatefulSetPodNameLabel: name, appsv1.PodIndexLabel: fmt.Sprint(i)}},
			Spec: corev1.PodSpec{
				Hostname: name,
				Containers: []corev1.Container{{Name: "db", Env: []corev1.EnvVar{{Name: "ID", Value: name}}, Resources: corev1.ResourceRequirements{
					Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse([]string{"500m", "0.5"}[i%2])},
				}}},
				Volumes: []corev1.Volume{
					{Name: "kube-api-access-" + name, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{}}},
					{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data-" + name}}},
				},
			},
		})
		in.Claims = append(in.Claims, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: "data-" + name, Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"}},
			Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: "pv-" + name, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}},
		})
		in.Volumes = append(in.Volumes, &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: "pv-" + name, Labels: map[string]string{corev1.LabelTopologyZone: "a"}},
			Spec:       corev1.PersistentVolumeSpec{PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "disks", VolumeHandle: name}}},
		})
	}
	return in
}

func spreadAll(key, value string) func(*compile.Input) {
	return func(in *compile.Input) {
		for _, pod := range in.Pods {
			pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: corev1.LabelHostname,
				WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}}}
		}
	}
}

func TestPodsShareAClassUnlessARuleReadsWhatDiffers(t *testing.T) {
	catalog, err := compile.NewCatalog(&instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{{
		Name:         "medium",
		Capacity:     corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("8Gi")},
		VolumeLimits: map[string]int32{"disks": 5},
		Offerings:    []instancetype.Offering{{Zone: "a", Price: 1}, {Zone: "b", Price: 1}},
	}}}, []constraints.Pool{{Name: "default"}}, nil, 0)
	require.NoError(t, err)

	for name, c := range map[string]struct {
		edit   func(*compile.Input)
		counts []int
	}{
		"as they come":                  {func(*compile.Input) {}, []int{12}},
		"spread by a shared label":      {spreadAll("app", "db"), []int{12}},
		"a toleration that is no use":   {func(in *compile.Input) { in.Pods[3].Spec.Tolerations = []corev1.Toleration{{Key: "absent"}} }, []int{12}},
		"a selector picks one by index": {spreadAll(appsv1.PodIndexLabel, "3"), []int{11, 1}},
		"one disk is in another zone":   {func(in *compile.Input) { in.Volumes[3].Labels[corev1.LabelTopologyZone] = "b" }, []int{11, 1}},
		"one has a higher priority":     {func(in *compile.Input) { in.Pods[3].Spec.Priority = new(int32(1)) }, []int{11, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			in := statefulSet()
			c.edit(in)
			compiled, err := catalog.Compile(in)
			require.NoError(t, err)
			var counts []int
			for _, class := range compiled.Problem().Classes {
				counts = append(counts, class.Count)
			}
			assert.ElementsMatch(t, c.counts, counts)
		})
	}
}
