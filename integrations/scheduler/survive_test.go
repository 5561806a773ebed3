package scheduler

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/samber/lo/mutable"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/integrations/autoscaler/autoscalertest"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

var measure = flag.Bool("measure", false, "also run the measurements whose outcome has an element of chance")

// Each zone of a bound plan is deleted in turn, and its pods are made again with nobody steering them.
func TestTheSchedulerRefillsAfterTheLossOfAZone(t *testing.T) {
	if !*measure {
		t.Skip("the scheduler breaks ties at random; pass -measure")
	}
	workload := autoscalertest.LoadCase(t, "web-300")
	in := &scenario.Scenario{Catalog: workload.Catalog, Pools: workload.Pools, Request: workload.Request}
	s := newStage(t)
	for _, unsteered := range []bool{false, true} {
		options := in.Options(binpack.WithSurvive(binpack.DomainZone))
		if unsteered {
			options = append(options, binpack.WithUnsteered())
		}
		packer, err := binpack.New(in.Catalog, options...)
		require.NoError(t, err)
		plan, err := packer.Pack(t.Context(), in.Request)
		require.NoError(t, err)
		require.Empty(t, plan.Relaxed)

		bound, lost := 0, 0
		for _, zone := range lo.Uniq(lo.Map(plan.Packings, func(p binpack.Packing, _ int) string { return p.Zone })) {
			require.NoError(t, s.play(in, plan, patience))
			again := s.loseZone(in, zone)
			found := s.awaitRest(again)
			t.Logf("unsteered %v, at %.4f an hour: without %s, %d of %d pods bind", unsteered, plan.Cost, zone, found, len(again))
			bound, lost = bound+found, lost+len(again)
			s.clear()
		}
		if unsteered {
			assert.GreaterOrEqual(t, float64(bound), 0.99*float64(lost))
		}
	}
}

// loseZone deletes a zone's nodes with their pods, makes those of the request again, and returns their names.
func (s *stage) loseZone(in *scenario.Scenario, zone string) []string {
	ctx, core, now := s.t.Context(), s.client.CoreV1(), *metav1.NewDeleteOptions(0)
	inZone := metav1.ListOptions{LabelSelector: corev1.LabelTopologyZone + "=" + zone}
	nodes, err := core.Nodes().List(ctx, inZone)
	require.NoError(s.t, err)
	require.NoError(s.t, core.Nodes().DeleteCollection(ctx, now, inZone))
	requested := lo.KeyBy(in.Pods, func(pod *corev1.Pod) string { return pod.Name })
	var again []*corev1.Pod
	for _, node := range nodes.Items {
		pods, err := core.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name})
		require.NoError(s.t, err)
		for _, pod := range pods.Items {
			require.NoError(s.t, core.Pods(pod.Namespace).Delete(ctx, pod.Name, now))
			again = append(again, requested[pod.Name])
		}
	}
	again = lo.Compact(again) // DaemonSets' pods do not come back
	mutable.Shuffle(again)
	return lo.Map(again, func(pod *corev1.Pod, _ int) string { return s.createPod(pod).Name })
}

// awaitRest returns how many of the pods are bound once all are, or once the scheduler has bound no more for a while.
func (s *stage) awaitRest(names []string) (bound int) {
	for changed := time.Now(); bound < len(names) && time.Since(changed) < patience; time.Sleep(250 * time.Millisecond) {
		pods, err := s.client.CoreV1().Pods(metav1.NamespaceAll).List(s.t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!="})
		require.NoError(s.t, err)
		if now := lo.CountBy(pods.Items, func(pod corev1.Pod) bool { return slices.Contains(names, pod.Name) }); now > bound {
			bound, changed = now, time.Now()
		}
	}
	return bound
}
