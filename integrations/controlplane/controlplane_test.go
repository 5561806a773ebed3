package controlplane_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/integrations/controlplane"
)

func TestADeploymentsPodIsCreatedAndBound(t *testing.T) {
	client := controlplane.ForTest(t, controlplane.Options{
		SchedulerConfig: "profiles: [{schedulerName: mine}]", ControllerManager: true,
	}).Client
	_, err := client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "only"},
		Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")},
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	labels := map[string]string{"app": "web"}
	_, err = client.AppsV1().Deployments("default").Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{SchedulerName: "mine", Containers: []corev1.Container{{Name: "web", Image: "web"}}},
			},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	assert.Eventually(t, func() bool {
		pods, err := client.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=only"})
		return err == nil && len(pods.Items) == 1
	}, 2*time.Minute, 100*time.Millisecond)
}

func TestAProgramsComplaintIsPassedOn(t *testing.T) {
	_, err := controlplane.Start(t.Context(), controlplane.Options{SchedulerConfig: "noSuchField: 1"})
	if errors.Is(err, controlplane.ErrNotInstalled) {
		t.Skip(err)
	}
	require.ErrorContains(t, err, "noSuchField")
}

func TestMissingProgramsAreNamed(t *testing.T) {
	t.Setenv("KUBEBUILDER_ASSETS", t.TempDir())
	_, err := controlplane.Start(t.Context(), controlplane.Options{})
	require.ErrorIs(t, err, controlplane.ErrNotInstalled)
	require.ErrorContains(t, err, "etcd")
}
