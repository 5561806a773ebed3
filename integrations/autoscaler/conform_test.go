package autoscaler_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/integrations/autoscaler"
	"github.com/nodepack/nodepack/integrations/autoscaler/autoscalertest"
	"github.com/nodepack/nodepack/integrations/autoscaler/simcloud"
)

func TestTheClusterConforms(t *testing.T) {
	c := autoscalertest.Start(t, instancetype.Builtin())
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: simcloud.Inflate(1).Spec.Template.Spec}
	plan, err := c.Cloud.Packer.Pack(t.Context(), binpack.Request{Pods: []*corev1.Pod{pod}})
	require.NoError(t, err)
	require.Len(t, plan.Packings, 1)

	conformance := simulate.Conformance{Packing: plan.Packings[0], Timeout: 3 * time.Minute}
	assert.NoError(t, simulate.Conform(t.Context(), autoscaler.WatchCluster(t, c.Autoscaler), conformance))
	assert.Empty(t, c.Instances())
}
