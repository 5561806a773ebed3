package beside_test

import (
	"context"
	"sync"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/integrations/autoscaler/simcloud"
	"github.com/nodepack/nodepack/integrations/beside/deploy"
	"github.com/nodepack/nodepack/integrations/kubeact"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// The controller runs as it is shipped: unsteered, with its own costs and intervals. No service has a budget.
func TestNoServiceIsDownDuringADriftOrAConsolidation(t *testing.T) {
	t.Parallel()
	r := startRun(t)
	r.await("Karpenter to take the pool up", func() bool { return r.pool().StatusConditions().Root().IsTrue() && len(r.pool().Annotations) > 0 })
	require.NoError(t, r.Apply(t.Context(), deploy.Active))
	r.stopKarpenter()

	// Large nodes are bought for pods that then leave.
	replicas := map[string]int{"one": 1, "two": 2, "eight": 8}
	for name, count := range replicas {
		require.NoError(t, r.Objects.Create(t.Context(), slowService(name, count)))
	}
	r.patchPool(types.JSONPatchType, []byte(`[{"op": "add", "path": "/spec/template/spec/requirements/-",
		"value": {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["c5a.8xlarge", "c5a.2xlarge"]}}]`))
	r.scale(44)
	controller := startReplica(t, "the leader", r.active())
	r.awaitSettled(55)
	fewestReady := r.watchReady()

	for _, cause := range []struct {
		name  string
		bring func()
	}{
		{"a consolidation", func() { r.scale(0) }},
		{"a drift", func() {
			r.patchPool(types.MergePatchType, []byte(`{"spec": {"template": {"metadata": {"labels": {"image": "new"}}}}}`))
		}},
	} {
		before := lo.GroupBy(r.pods(), func(pod corev1.Pod) string { return pod.Labels["app"] })
		cause.bring()
		r.await(cause.name+" to end", func() bool {
			return lo.EveryBy(r.claims(), func(c v1.NodeClaim) bool {
				return c.Labels["image"] == r.pool().Spec.Template.Labels["image"] && c.Labels[corev1.LabelInstanceTypeStable] == "c5a.2xlarge"
			})
		})
		r.awaitSettled(11)
		after := lo.KeyBy(r.pods(), func(pod corev1.Pod) types.UID { return pod.UID })
		for name := range replicas {
			assert.False(t, lo.EveryBy(before[name], func(pod corev1.Pod) bool { return lo.HasKey(after, pod.UID) }), "%s moves %s", cause.name, name)
		}
	}
	assert.Equal(t, map[string]int{"one": 1, "two": 1, "eight": 6}, lo.OmitByKeys(fewestReady(), []string{"inflate"}))
	assert.Contains(t, controller.written(), "PATCH deployments")
	assert.Contains(t, r.eventReasons(), "Restarted")
	assert.NotContains(t, controller.logged(), "evictingOnlyReplicas")
	r.assertMayOnlyRestart()
}

// slowService returns a Deployment whose pods take 20 seconds to be ready.
func slowService(name string, replicas int) *appsv1.Deployment {
	d := simcloud.Inflate(int32(replicas))
	d.Name, d.Spec.Template.Labels["app"] = name, name
	d.Spec.Template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
		InitialDelaySeconds: 20, ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}},
	}
	return d
}

// watchReady follows each change to the pods. Its result stops that, and gives the fewest ready pods that each app has had.
func (r *run) watchReady() func() map[string]int {
	ctx, stop := context.WithCancel(r.t.Context())
	api := r.Client.CoreV1().Pods(metav1.NamespaceDefault)
	list, err := api.List(ctx, metav1.ListOptions{})
	require.NoError(r.t, err)
	changes, err := api.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	require.NoError(r.t, err)

	serves := func(pod *corev1.Pod) bool { return cluster.PodReady(pod) && pod.DeletionTimestamp == nil }
	pods := lo.KeyBy(lo.ToSlicePtr(list.Items), func(pod *corev1.Pod) string { return pod.Name })
	ready := func() map[string]int {
		return lo.CountValuesBy(lo.Filter(lo.Values(pods), func(pod *corev1.Pod, _ int) bool { return serves(pod) }),
			func(pod *corev1.Pod) string { return pod.Labels["app"] })
	}
	fewest := ready()
	var watching sync.WaitGroup
	watching.Go(func() {
		for change := range changes.ResultChan() {
			pod, isPod := change.Object.(*corev1.Pod)
			if !isPod {
				break
			}
			if pods[pod.Name] = pod; change.Type == watch.Deleted {
				delete(pods, pod.Name)
			}
			for app, now := range fewest {
				fewest[app] = min(now, ready()[app])
			}
		}
		assert.Error(r.t, ctx.Err(), "the watch has ended early")
	})
	r.t.Cleanup(watching.Wait)
	return func() map[string]int {
		stop()
		watching.Wait()
		return fewest
	}
}

func (r *run) assertMayOnlyRestart() {
	client := kubernetes.NewForConfigOrDie(r.Controller().Kube)
	for _, patch := range []string{
		`{"spec": {"replicas": 0}}`,
		`{"spec": {"paused": true}}`,
		`{"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "example.invalid/other"}]}}}}`,
		`{"spec": {"template": {"metadata": {"annotations": {"other": "value"}}}}}`,
		`{"metadata": {"labels": {"other": "value"}}}`,
	} {
		_, err := client.AppsV1().Deployments(metav1.NamespaceDefault).Patch(r.t.Context(), "two", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		assert.ErrorContains(r.t, err, "may only restart", patch)
	}
	assert.NoError(r.t, kubeact.Hooks{Client: client}.Restart(r.t.Context(), &r.pods()[0]))
}
