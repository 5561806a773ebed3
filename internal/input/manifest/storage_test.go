package manifest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

const zonalClass = `---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: disk.example.com,
 metadata: {name: fast, annotations: {storageclass.kubernetes.io/is-default-class: "true"}},
 allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [a]}]}]}
`

// waitingClass returns the named class, which must wait for its first consumer.
func waitingClass(t *testing.T, c *Cluster, name *string) *storagev1.StorageClass {
	t.Helper()
	require.NotNil(t, name)
	i := slices.IndexFunc(c.Request.StorageClasses, func(class *storagev1.StorageClass) bool { return class.Name == *name })
	require.GreaterOrEqual(t, i, 0)
	assert.Equal(t, new(storagev1.VolumeBindingWaitForFirstConsumer), c.Request.StorageClasses[i].VolumeBindingMode)
	return c.Request.StorageClasses[i]
}

func TestStatefulSetClaims(t *testing.T) {
	c := read(t, zonalClass, doc("apps/v1", "StatefulSet", "name: db", `spec: {replicas: 2,
		template: {spec: {volumes: [{name: data, emptyDir: {}}, {name: tmp, emptyDir: {}}]}},
		volumeClaimTemplates: [{metadata: {name: data, annotations: {volume.beta.kubernetes.io/storage-class: fast}}, spec: {storageClassName: other}}]}`))
	require.Len(t, c.Request.Claims, 2)
	for i, name := range []string{"data-db-0", "data-db-1"} {
		claim, volumes := c.Request.Claims[i], c.Request.Pods[i].Spec.Volumes
		assert.Equal(t, name, claim.Name)
		assert.Empty(t, claim.Annotations)
		require.Len(t, volumes, 2)
		assert.Equal(t, name, volumes[1].PersistentVolumeClaim.ClaimName)
		class := waitingClass(t, c, claim.Spec.StorageClassName)
		assert.Equal(t, "disk.example.com", class.Provisioner)
		assert.Len(t, class.AllowedTopologies, 1)
	}
}

func TestClaims(t *testing.T) {
	user := pod("name: p", "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]")
	claim := func(metadata, spec string) string {
		return doc("v1", "PersistentVolumeClaim", "name: data, "+metadata, "spec: {"+spec+"}")
	}

	t.Run("absent", func(t *testing.T) {
		c := read(t, user, zonalClass)
		assert.Empty(t, waitingClass(t, c, c.Request.Claims[0].Spec.StorageClassName).AllowedTopologies)
		assert.Equal(t, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}, c.Request.Claims[0].Spec.AccessModes)
		assert.Equal(t, []string{"default/data"}, warned(c)["missingClaim"])
	})
	t.Run("of the default class", func(t *testing.T) {
		c := read(t, user, zonalClass, claim("", ""))
		assert.Len(t, waitingClass(t, c, c.Request.Claims[0].Spec.StorageClassName).AllowedTopologies, 1)
	})
	t.Run("for many nodes", func(t *testing.T) {
		c := read(t, user, zonalClass, claim("", "accessModes: [ReadWriteMany]"))
		require.Len(t, c.Request.Volumes, 1)
		volume := c.Request.Volumes[0]
		assert.Equal(t, volume.Name, c.Request.Claims[0].Spec.VolumeName)
		assert.Equal(t, []string{"a"}, volume.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values)
	})
	t.Run("of an absent class", func(t *testing.T) {
		c := read(t, user, claim("", "storageClassName: gp3"))
		assert.Equal(t, "gp3", waitingClass(t, c, c.Request.Claims[0].Spec.StorageClassName).Name)
	})
	t.Run("live and stuck", func(t *testing.T) {
		c := read(t, user, zonalClass, claim("uid: u", "storageClassName: fast"))
		assert.Equal(t, "fast", *c.Request.Claims[0].Spec.StorageClassName)
	})
	t.Run("reserved by a volume", func(t *testing.T) {
		c := read(t, user, claim("", ""), doc("v1", "PersistentVolume", "name: disk", "spec: {claimRef: {name: data}}"))
		assert.Equal(t, "disk", c.Request.Claims[0].Spec.VolumeName)
		assert.Contains(t, c.Request.Claims[0].Annotations, annotationBindCompleted)
	})
	t.Run("bound to an absent volume", func(t *testing.T) {
		c := read(t, user, claim("uid: u", "volumeName: disk"))
		assert.Empty(t, c.Request.Claims[0].Spec.VolumeName)
		waitingClass(t, c, c.Request.Claims[0].Spec.StorageClassName)
		assert.Equal(t, []string{"disk"}, warned(c)["missingVolume"])
	})
	t.Run("ephemeral", func(t *testing.T) {
		c := read(t, zonalClass, pod("name: p", "volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {}}}}]"))
		class := waitingClass(t, c, c.Request.Pods[0].Spec.Volumes[0].Ephemeral.VolumeClaimTemplate.Spec.StorageClassName)
		assert.Equal(t, "disk.example.com", class.Provisioner)
	})
}
