package manifest

import (
	"cmp"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

const (
	kindClaim = "PersistentVolumeClaim"

	annotationBindCompleted = "pv.kubernetes.io/bind-completed"
	annotationSelectedNode  = "volume.kubernetes.io/selected-node"

	// assumedClass serves claims that name no class, and provisions for classes that are not in the input.
	assumedClass = "assumed.nodepack"
)

// storage provides the claims of pending pods. The packer leaves out a pod whose claim is missing or waits to be bound,
// so a claim that is not created yet gets a class that provisions where its pod lands.
type storage struct {
	*reader
	claims       map[Workload]*corev1.PersistentVolumeClaim
	provided     map[Workload]bool
	classes      map[string]*storagev1.StorageClass
	defaultClass string
	// reserved names the volume whose claimRef points at a claim.
	reserved map[Workload]string
	// sharedVolumes stand in for those of claims that many nodes can use.
	sharedVolumes map[string]*corev1.PersistentVolume
}

func newStorage(r *reader) storage {
	s := storage{
		reader: r, claims: map[Workload]*corev1.PersistentVolumeClaim{}, provided: map[Workload]bool{},
		classes: map[string]*storagev1.StorageClass{}, reserved: map[Workload]string{}, sharedVolumes: map[string]*corev1.PersistentVolume{},
	}
	for _, claim := range all[*corev1.PersistentVolumeClaim](r) {
		s.claims[Workload{kindClaim, claim.Namespace, claim.Name}] = claim
	}
	for _, class := range all[*storagev1.StorageClass](r) {
		s.classes[class.Name] = class
	}
	s.defaultClass = cluster.DefaultClass(lo.Values(s.classes))
	for _, volume := range all[*corev1.PersistentVolume](r) {
		if ref := volume.Spec.ClaimRef; ref != nil && volume.Status.Phase != corev1.VolumeReleased {
			s.reserved[Workload{kindClaim, cmp.Or(ref.Namespace, r.Namespace), ref.Name}] = volume.Name
		}
	}
	return s
}

// provide sees to the volumes of a pod or, with no name, a template.
func (s storage) provide(namespace, pod string, spec *corev1.PodSpec) {
	for _, volume := range spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			s.provideClaim(namespace, source.ClaimName, nil)
		}
		if volume.Ephemeral == nil || volume.Ephemeral.VolumeClaimTemplate == nil {
			continue
		}
		if name := pod + "-" + volume.Name; s.claims[Workload{kindClaim, namespace, name}] != nil {
			s.provideClaim(namespace, name, nil)
			continue
		}
		// The packer makes this claim from the template itself.
		template := volume.Ephemeral.VolumeClaimTemplate
		s.provisionOnLanding(&template.ObjectMeta, &template.Spec)
	}
}

// provideClaim makes a claim usable. If it is not in the input, it is made from template, which may be nil.
func (s storage) provideClaim(namespace, name string, template *corev1.PersistentVolumeClaim) {
	id := Workload{kindClaim, namespace, name}
	if s.provided[id] {
		return
	}
	s.provided[id] = true
	claim := s.claims[id]
	if claim == nil {
		claim = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		if template != nil {
			claim.Annotations, claim.Spec = maps.Clone(template.Annotations), template.Spec
		} else {
			s.warnings.add(warnNoClaim, namespace+"/"+name)
			claim.Spec.AccessModes, claim.Spec.StorageClassName = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}, new("")
		}
		s.claims[id] = claim
	}
	if s.FromScratch {
		delete(claim.Annotations, annotationSelectedNode)
	}

	switch volume := cmp.Or(claim.Spec.VolumeName, s.reserved[id]); {
	case s.byName[Workload{Kind: "PersistentVolume", Name: volume}] != nil:
		bind(claim, volume)
	case claim.Status.Phase == corev1.ClaimLost:
	case volume != "":
		s.warnings.add(warnNoVolume, volume)
		claim.Spec.VolumeName, claim.Status = "", corev1.PersistentVolumeClaimStatus{}
		delete(claim.Annotations, annotationBindCompleted)
		delete(claim.Annotations, annotationSelectedNode)
		s.assume(claim)
	case isLive(claim) && s.isGiven(s.className(&claim.ObjectMeta, &claim.Spec)):
		// It exists, and so does its class: the packer can tell whether it is stuck.
	default:
		s.assume(claim)
	}
}

// assume provisions a claim. The packer keeps the users of an unbound claim on one node,
// so one that is meant for many nodes is bound to a volume that reaches all that its class allows.
func (s storage) assume(claim *corev1.PersistentVolumeClaim) {
	s.provisionOnLanding(&claim.ObjectMeta, &claim.Spec)
	modes, class := claim.Spec.AccessModes, s.classes[*claim.Spec.StorageClassName]
	if !cluster.IsForManyNodes(claim) {
		return
	}
	name := claim.Name + "." + claim.Namespace + "." + assumedClass
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		AccessModes: modes, NodeAffinity: affinityFor(class.AllowedTopologies),
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: class.Provisioner, VolumeHandle: name}},
	}}
	s.sharedVolumes[name] = volume
	bind(claim, name)
}

func bind(claim *corev1.PersistentVolumeClaim, volume string) {
	claim.Spec.VolumeName = volume
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, annotationBindCompleted, "yes")
}

func affinityFor(topologies []corev1.TopologySelectorTerm) *corev1.VolumeNodeAffinity {
	if len(topologies) == 0 {
		return nil
	}
	terms := make([]corev1.NodeSelectorTerm, len(topologies))
	for i, topology := range topologies {
		for _, e := range topology.MatchLabelExpressions {
			terms[i].MatchExpressions = append(terms[i].MatchExpressions,
				corev1.NodeSelectorRequirement{Key: e.Key, Operator: corev1.NodeSelectorOpIn, Values: e.Values})
		}
	}
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}}
}

func (s storage) isGiven(class string) bool {
	return s.byName[Workload{Kind: "StorageClass", Name: class}] != nil
}

func (s storage) className(meta *metav1.ObjectMeta, spec *corev1.PersistentVolumeClaimSpec) string {
	if name, found := meta.Annotations[corev1.BetaStorageClassAnnotation]; found {
		return name
	}
	if spec.StorageClassName != nil {
		return *spec.StorageClassName
	}
	return s.defaultClass
}

// provisionOnLanding points a claim at a class that waits for its first consumer.
// A class that binds at once gets a twin that waits, with the same provisioner and topologies.
func (s storage) provisionOnLanding(meta *metav1.ObjectMeta, spec *corev1.PersistentVolumeClaimSpec) {
	name := cmp.Or(s.className(meta, spec), assumedClass)
	model := s.classes[name]
	if model == nil {
		model = &storagev1.StorageClass{Provisioner: assumedClass}
	} else if mode := model.VolumeBindingMode; mode == nil || *mode != storagev1.VolumeBindingWaitForFirstConsumer {
		name += "." + assumedClass
	}
	if s.classes[name] == nil {
		s.classes[name] = &storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: model.Provisioner, AllowedTopologies: model.AllowedTopologies,
			VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		}
	}
	delete(meta.Annotations, corev1.BetaStorageClassAnnotation)
	spec.StorageClassName = &s.classes[name].Name
}

func (s storage) fill(req *binpack.Request) {
	req.StorageCapacities = lo.Filter(all[*storagev1.CSIStorageCapacity](s.reader), func(place *storagev1.CSIStorageCapacity, _ int) bool {
		driver := find[*storagev1.CSIDriver](s.reader, Workload{Kind: "CSIDriver", Name: lo.FromPtr(s.classes[place.StorageClassName]).Provisioner})
		return driver == nil || lo.FromPtr(driver.Spec.StorageCapacity)
	})
	req.Volumes = all[*corev1.PersistentVolume](s.reader)
	for _, name := range slices.Sorted(maps.Keys(s.sharedVolumes)) {
		req.Volumes = append(req.Volumes, s.sharedVolumes[name])
	}
	for _, id := range slices.SortedFunc(maps.Keys(s.claims), compareWorkloads) {
		req.Claims = append(req.Claims, s.claims[id])
	}
	for _, name := range slices.Sorted(maps.Keys(s.classes)) {
		req.StorageClasses = append(req.StorageClasses, s.classes[name])
	}
}
