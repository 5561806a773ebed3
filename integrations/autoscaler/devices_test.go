package autoscaler_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/integrations/autoscaler/autoscalertest"
	"github.com/nodepack/nodepack/integrations/autoscaler/simcloud"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

func TestScalesPodsWithDeviceClaims(t *testing.T) {
	oneAndFour, err := labels.Parse(corev1.LabelInstanceTypeStable + " in (g4dn.xlarge, g4dn.12xlarge)")
	require.NoError(t, err)
	catalog := instancetype.Builtin().Select(oneAndFour)
	c := autoscalertest.Start(t, catalog, binpack.WithObjective(binpack.ObjectiveNodes))
	api, meta := c.Client.ResourceV1(), metav1.ObjectMeta{Name: "gpu"}
	_, err = api.DeviceClasses().Create(t.Context(), &resourcev1.DeviceClass{ObjectMeta: meta}, metav1.CreateOptions{})
	require.NoError(t, err)
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: meta}
	template.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "gpu"}}}
	_, err = api.ResourceClaimTemplates(metav1.NamespaceDefault).Create(t.Context(), template, metav1.CreateOptions{})
	require.NoError(t, err)
	deployment := simcloud.Inflate(4)
	deployment.Spec.Template.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: &template.Name}}
	c.Create([]*appsv1.Deployment{deployment}, nil)

	// startDriver stands in for that of the next node, which comes up some time after its kubelet.
	started := map[string]bool{}
	startDriver := func() {
		var node *corev1.Node
		c.Await("a new node", func() bool {
			for _, listed := range c.Nodes() {
				if !started[listed.Name] {
					node = listed
				}
			}
			return node != nil
		})
		time.Sleep(3 * time.Second)
		assert.Len(t, c.Log.Find("Launched instance"), len(started)+1, "a node was bought twice")
		_, published := scenario.StartDrivers(catalog, binpack.Request{}, node)
		_, err := api.ResourceSlices().Create(t.Context(), published[0], metav1.CreateOptions{})
		require.NoError(t, err)
		started[node.Name] = true
	}

	// Consolidation starts after the scale-in, or it would part the four replicas meanwhile.
	c.Autoscaler.Steered = true
	stop := c.RunAutoscaler(c.Autoscaler)
	startDriver()
	c.AwaitRunning(4)
	assert.InDelta(t, 3.912, c.Cost(), 1e-9)

	stop()
	scale(t, c, 1)
	c.AwaitRunning(1)
	c.Autoscaler.Consolidate = true
	c.RunAutoscaler(c.Autoscaler)
	startDriver()
	c.Await("the large node to be removed", func() bool { return len(c.Log.Find("Removed")) > 0 })
	c.AwaitRunning(1)
	c.AwaitStill(time.Second)
	assert.InDelta(t, 0.526, c.Cost(), 1e-9)
	assert.Len(t, c.Log.Find("Bound 0 pod(s)"), len(c.Log.Find("Bound")), "only the scheduler allocates devices")
	c.AssertNothingLeaked()
}
