package scenario

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// addRarities bends a finished scenario in ways that few clusters show.
func (g *generator) addRarities() {
	for _, bend := range []func(pending []*corev1.Pod){
		g.holdPlaces, g.shareInlineDisk, g.addOverhead, g.awaitDaemonPod, g.selectNodeForClaims, g.useOldZoneKeys, g.taintCordons,
	} {
		if g.chance(.12) {
			bend(slices.DeleteFunc(slices.Clone(g.Pods), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }))
		}
	}
}

// holdPlaces says that a launch was bought for some pods, whether or not they fit it.
func (g *generator) holdPlaces(pending []*corev1.Pod) {
	if len(g.Launching) > 0 {
		for _, pod := range some(g, pending...) {
			g.Launching[0].Pods = append(g.Launching[0].Pods, pod.Namespace+"/"+pod.Name)
		}
	}
}

func (g *generator) shareInlineDisk([]*corev1.Pod) {
	for _, pod := range some(g, g.Pods...) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "inline", VolumeSource: corev1.VolumeSource{
			ISCSI: &corev1.ISCSIVolumeSource{TargetPortal: "disk.example.com", IQN: "iqn.2001-04.com.example:disk", ReadOnly: g.chance(.6)},
		}})
	}
}

func (g *generator) addOverhead(pending []*corev1.Pod) {
	pick(g, pending...).Spec.Overhead = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("250m")}
}

// awaitDaemonPod turns one pending pod into a DaemonSet's, which the controller has made for a node that lacks it.
func (g *generator) awaitDaemonPod(pending []*corev1.Pod) {
	if len(g.DaemonSets) == 0 || len(g.Nodes) == 0 {
		return
	}
	node := pick(g, g.Nodes...).Name
	pod := DaemonPod(g.DaemonSets[0], node)
	if slices.ContainsFunc(g.Pods, func(other *corev1.Pod) bool { return other.Name == pod.Name }) {
		return
	}
	pod.Spec.NodeName = ""
	affinity(pod).NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
		}}},
	}}
	*pick(g, pending...) = *pod
}

func (g *generator) selectNodeForClaims([]*corev1.Pod) {
	for _, claim := range g.Claims {
		if claim.Spec.VolumeName == "" && len(g.Nodes) > 0 {
			claim.Annotations = map[string]string{"volume.kubernetes.io/selected-node": pick(g, g.Nodes...).Name}
		}
	}
}

// useOldZoneKeys rewrites the zone's key in volumes and spread constraints. Running nodes do not have the old one.
func (g *generator) useOldZoneKeys(pending []*corev1.Pod) {
	for _, volume := range g.Volumes {
		if affinity := volume.Spec.NodeAffinity; affinity != nil {
			affinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Key = "topology.ebs.csi.aws.com/zone"
		}
	}
	for _, pod := range pending {
		for i, constraint := range pod.Spec.TopologySpreadConstraints {
			if constraint.TopologyKey == corev1.LabelTopologyZone {
				pod.Spec.TopologySpreadConstraints[i].TopologyKey = corev1.LabelFailureDomainBetaZone
			}
		}
	}
}

// taintCordons does what the node controller does soon after a cordon.
func (g *generator) taintCordons([]*corev1.Pod) {
	for _, node := range g.Nodes {
		if node.Spec.Unschedulable {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
		}
	}
}
