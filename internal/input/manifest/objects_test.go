package manifest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

func nodePoolObject(t *testing.T, spec string) (text string, object *unstructured.Unstructured) {
	text, object = doc("karpenter.sh/v1", "NodePool", "name: p", "spec: {"+spec+"}"), &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(text), object))
	return text, object
}

func TestObjectsAreReadAsTheirManifestsAre(t *testing.T) {
	text, pool := nodePoolObject(t, "weight: 3, limits: {cpu: 8}, template: {spec: {requirements: [{key: a, operator: Exists, minValues: 2}]}}")
	typed := &corev1.Pod{}
	typed.Kind, typed.Name = kindPod, "web"

	got, err := ReadObjects([]runtime.Object{pool, typed}, Options{})
	require.NoError(t, err)
	assert.Equal(t, read(t, text).Pools, got.Pools)
	require.Len(t, got.Request.Pods, 1)
	assert.Equal(t, "default", got.Request.Pods[0].Namespace)
	assert.Empty(t, typed.Namespace, "the caller's object is not changed")
}

func TestObjectsFaultsAreNamed(t *testing.T) {
	_, good := nodePoolObject(t, "")
	_, bad := nodePoolObject(t, "limits: {cpu: -1}")
	for want, objects := range map[string][]runtime.Object{
		"objects[0]: kind: is missing":                             {&corev1.Pod{}},
		"objects[1]: kind: is missing":                             {good, nil},
		"NodePool p: spec.limits.cpu: is negative":                 {bad},
		"NodePool p: metadata.name: is already used at objects[0]": {good, bad},
	} {
		_, err := ReadObjects(objects, Options{})
		assert.EqualError(t, err, want)
	}
}
