package verify_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/nodepack/nodepack/internal/testing/scenario"
	"github.com/nodepack/nodepack/internal/verify"
)

func TestVolumes(t *testing.T) {
	const once, many = corev1.ReadWriteOnce, corev1.ReadWriteMany
	oneSlot := map[string]int32{scenario.Driver: 1}
	inlineDisk := func(readOnly bool) func(*fixture) {
		return func(f *fixture) {
			for _, p := range f.Pods {
				mount(p, corev1.VolumeSource{GCEPersistentDisk: &corev1.GCEPersistentDiskVolumeSource{PDName: "disk", ReadOnly: readOnly}})
			}
		}
	}
	tryChanges(t, []change{
		{"missing claim", verify.RuleUnplaceable, func(f *fixture) { f.claim("data", once, f.a); f.Claims = nil }},
		{"missing volume", verify.RuleUnplaceable, func(f *fixture) { f.volume("data", once, f.a); f.Volumes = nil }},
		{"binding not complete", verify.RuleUnplaceable, func(f *fixture) { f.volume("data", once, f.a); f.Claims[0].Annotations = nil }},
		{"immediate class", verify.RuleUnplaceable, func(f *fixture) { f.claim("data", once, f.a); f.StorageClasses[0].VolumeBindingMode = nil }},
		{"no provisioner", verify.RuleUnplaceable, func(f *fixture) {
			f.claim("data", once, f.a)
			f.StorageClasses[0].Provisioner = "kubernetes.io/no-provisioner"
		}},
		{"volume's affinity", verify.RuleVolumes, func(f *fixture) {
			f.volume("data", once, f.a).Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: nodeSelector(zone, corev1.NodeSelectorOpIn, "2")}
		}},
		{"volume's zone label", verify.RuleVolumes, func(f *fixture) { f.volume("data", once, f.a).Labels = pairs(zone + "=2__3") }},
		{"volume's old zone label", valid, func(f *fixture) {
			f.volume("data", once, f.a).Labels = pairs(corev1.LabelFailureDomainBetaZone + "=3__1")
		}},
		{"allowed topologies", verify.RuleVolumes, func(f *fixture) {
			f.claim("data", once, f.a)
			f.StorageClasses[0].AllowedTopologies = []corev1.TopologySelectorTerm{{
				MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: zone, Values: []string{"2"}}},
			}}
		}},
		{"selected node", verify.RuleVolumes, func(f *fixture) {
			f.claim("data", once, f.a).Annotations = pairs("volume.kubernetes.io/selected-node=old")
		}},
		{"ReadWriteOnce on one node", valid, func(f *fixture) { f.volume("data", once, f.a, f.b); f.small.VolumeLimits = oneSlot }},
		{"ReadWriteOnce on two", verify.RuleVolumes, func(f *fixture) { f.volume("data", once, f.a, f.c) }},
		{"ReadWriteOnce away from its bound user", verify.RuleVolumes, func(f *fixture) { f.volume("data", once, f.a, f.bind("d", "")) }},
		{"ReadWriteMany on two", valid, func(f *fixture) { f.volume("data", many, f.a, f.c) }},
		{"unbound on two", verify.RuleVolumes, func(f *fixture) { f.claim("data", many, f.a, f.c) }},
		{"ReadWriteOncePod", verify.RuleVolumes, func(f *fixture) { f.volume("data", corev1.ReadWriteOncePod, f.a, f.b) }},
		{"attach limit of a new node", verify.RuleVolumes, func(f *fixture) {
			claim := f.claim("data", once, f.a)
			mount(f.b, corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claim.Spec}}})
			f.small.VolumeLimits = oneSlot
		}},
		{"attach limit of a running node", verify.RuleVolumes, func(f *fixture) {
			f.volume("first", once, f.bind("d", ""))
			f.volume("second", once, f.c)
			f.CSINodes = []*storagev1.CSINode{scenario.CSINode("old", oneSlot)}
		}},
		{"inline disk", verify.RuleVolumes, inlineDisk(false)},
		{"inline disk, read only", valid, inlineDisk(true)},
	})
}
