package scenario

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Driver is the CSI driver of all volumes.
const Driver = "disk.example.com"

var classes = []string{LocalClass, "zonal"}

func (g *generator) hasVolumes() bool {
	return g.enabled[BoundVolumes] || g.enabled[UnboundClaims] || g.enabled[EphemeralVolumes] || g.enabled[SharedClaims]
}

func (g *generator) addStorageClasses() {
	if !g.enabled[UnboundClaims] && !g.enabled[EphemeralVolumes] {
		return
	}
	for _, name := range classes {
		g.StorageClasses = append(g.StorageClasses, &storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: Driver, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		})
	}
	g.StorageClasses[1].AllowedTopologies = []corev1.TopologySelectorTerm{{
		MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelTopologyZone, Values: some(g, g.zones...)}},
	}}
}

func (g *generator) addVolumes(pod *corev1.Pod) {
	if g.use(SharedClaims, .6) {
		mount(pod, g.sharedClaim(pod.Namespace))
	}
	if g.use(UnboundClaims, .5) {
		g.Claims = append(g.Claims, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, Spec: claimSpec(pick(g, classes...), corev1.ReadWriteOnce),
		})
		mount(pod, pod.Name)
	}
	if g.use(EphemeralVolumes, .6) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, Scratch(pick(g, classes...)))
	}
}

// Scratch returns an ephemeral volume of 1Gi.
func Scratch(class string) corev1.Volume {
	template := &corev1.PersistentVolumeClaimTemplate{Spec: claimSpec(class, corev1.ReadWriteOnce)}
	return corev1.Volume{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}}}
}

// sharedClaim returns the name of one of the namespace's three claims that any pod may mount.
func (g *generator) sharedClaim(namespace string) string {
	mode := pick(g, corev1.ReadWriteOnce, corev1.ReadWriteOnce, corev1.ReadWriteMany, corev1.ReadWriteOncePod)
	name := strings.ToLower(string(mode))
	if slices.ContainsFunc(g.Claims, func(c *corev1.PersistentVolumeClaim) bool { return c.Namespace == namespace && c.Name == name }) {
		return name
	}
	return g.boundClaim(namespace, name, mode, g.chance(.5))
}

// boundClaim adds a claim with its volume, and returns its name.
func (g *generator) boundClaim(namespace, name string, mode corev1.PersistentVolumeAccessMode, zonal bool) string {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: claimSpec("", mode)}
	volume := Provision(claim)
	switch {
	case !zonal:
	case g.chance(.25):
		key := pick(g, corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone)
		volume.Labels = map[string]string{key: strings.Join(some(g, g.zones...), "__")}
	default:
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{pick(g, g.zones...)}}},
		}}}}
	}
	g.Claims, g.Volumes = append(g.Claims, claim), append(g.Volumes, volume)
	return name
}

// Provision returns a volume for the claim, and marks the claim as bound to it.
func Provision(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	name := claim.Namespace + "-" + claim.Name
	claim.Spec.VolumeName = name
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, "pv.kubernetes.io/bind-completed", "yes")
	return &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes,
		ClaimRef:               &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: Driver, VolumeHandle: name}},
	}}
}

func claimSpec(class string, mode corev1.PersistentVolumeAccessMode) corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{mode},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: gibibytes(1)}},
	}
}

func mount(pod *corev1.Pod, claim string) {
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
		Name:         fmt.Sprint("disk", len(pod.Spec.Volumes)),
		VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}},
	})
}
