package compile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// A volume is what one claim or inline disk asks of a node.
type volume struct {
	name string
	// driver is the CSI driver whose attach limit it counts against, if any.
	driver string
	// terms, unless nil, are alternatives of which the node must match one.
	terms []corev1.NodeSelectorTerm
	// zoneLabels are the volume's own zone and region labels.
	zoneLabels map[string]string
	// together keeps all users on one node, and exclusive allows only one user.
	together, exclusive bool
	// space, if set, is the node's resource of which it takes size bytes.
	space corev1.ResourceName
	size  int64
	// roomyTerms, unless nil, are the places that have space for it. The node must match one.
	roomyTerms []corev1.NodeSelectorTerm
	fault      *fault
	// users counts the pods that mount it. Pods that share no volume can fall into one class.
	users int
	// private is set if it stands for a volume of each user's own.
	private bool
	key     []byte
}

// storage resolves pods' volumes.
type storage struct {
	claims   map[objectName]*corev1.PersistentVolumeClaim
	volumes  map[string]*corev1.PersistentVolume
	classes  map[string]*storagev1.StorageClass
	capacity *cluster.StorageCapacity
	known    map[objectName]*volume
	// planned holds the ephemeral volumes whose claims are yet to be made. Replicas that share their spec share the entry.
	planned map[*corev1.Volume]*volume
}

type objectName struct{ namespace, name string }

func nameOf(meta *metav1.ObjectMeta) objectName {
	return objectName{cluster.Namespace(meta), meta.Name}
}

func (n objectName) String() string { return n.namespace + "/" + n.name }

const (
	annotationBound        = "pv.kubernetes.io/bind-completed"
	annotationSelectedNode = "volume.kubernetes.io/selected-node"
	noProvisioner          = "kubernetes.io/no-provisioner"
	driverEBS              = "ebs.csi.aws.com"
	driverPD               = "pd.csi.storage.gke.io"
	driverAzureDisk        = "disk.csi.azure.com"
	driverCinder           = "cinder.csi.openstack.org"
)

// migratedDrivers maps in-tree provisioners to the CSI drivers that have replaced them.
var migratedDrivers = map[string]string{
	"kubernetes.io/aws-ebs": driverEBS, "kubernetes.io/gce-pd": driverPD, "kubernetes.io/azure-disk": driverAzureDisk, "kubernetes.io/cinder": driverCinder,
}

var zoneKeys = []string{corev1.LabelFailureDomainBetaRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyRegion, corev1.LabelTopologyZone}

func newStorage(in *Input, capacity *cluster.StorageCapacity) (*storage, error) {
	claims, claimErr := indexed("claims", in.Claims, func(c *corev1.PersistentVolumeClaim) objectName { return nameOf(&c.ObjectMeta) })
	volumes, volumeErr := indexed("volumes", in.Volumes, (*corev1.PersistentVolume).GetName)
	classes, classErr := indexed("storageClasses", in.StorageClasses, (*storagev1.StorageClass).GetName)
	s := &storage{
		claims: claims, volumes: volumes, classes: classes, capacity: capacity,
		known: map[objectName]*volume{}, planned: map[*corev1.Volume]*volume{},
	}
	return s, cmp.Or(claimErr, volumeErr, classErr)
}

func indexed[K comparable, T any](field string, objects []*T, keyOf func(*T) K) (map[K]*T, error) {
	index := make(map[K]*T, len(objects))
	for i, object := range objects {
		if object == nil {
			return nil, fmt.Errorf("%s[%d]: is nil", field, i)
		}
		if index[keyOf(object)] = object; len(index) <= i {
			return nil, fmt.Errorf("%s: metadata.name: %q is used twice", field, fmt.Sprint(keyOf(object)))
		}
	}
	return index, nil
}

// appendVolumes appends the pod's volumes that bear on scheduling, each once.
func (s *storage) appendVolumes(volumes []*volume, pod *corev1.Pod) []*volume {
	for i := range pod.Spec.Volumes {
		if v := s.volumeOf(pod, &pod.Spec.Volumes[i]); v != nil && !slices.Contains(volumes, v) {
			volumes = append(volumes, v)
		}
	}
	return volumes
}

func (s *storage) volumeOf(pod *corev1.Pod, source *corev1.Volume) *volume {
	name := nameOf(&pod.ObjectMeta)
	switch {
	case source.PersistentVolumeClaim != nil:
		name.name = source.PersistentVolumeClaim.ClaimName
	case source.Ephemeral != nil:
		name.name = ephemeral.VolumeClaimName(pod, source)
	case source.AWSElasticBlockStore != nil:
		name = objectName{"\x00" + driverEBS, source.AWSElasticBlockStore.VolumeID}
	case source.GCEPersistentDisk != nil:
		name = objectName{"\x00" + driverPD, source.GCEPersistentDisk.PDName}
	case source.AzureDisk != nil:
		name = objectName{"\x00" + driverAzureDisk, source.AzureDisk.DataDiskURI}
	case source.Cinder != nil:
		name = objectName{"\x00" + driverCinder, source.Cinder.VolumeID}
	default:
		return nil
	}
	claim := s.claims[name]
	if source.Ephemeral != nil && claim != nil && ephemeral.VolumeIsForPod(pod, claim) != nil {
		return &volume{name: name.String(), fault: &fault{cause: model.CauseVolumes, reason: fmt.Sprintf("claim %s exists and does not belong to the pod", name)}}
	}
	if source.Ephemeral != nil && claim == nil && source.Ephemeral.VolumeClaimTemplate != nil {
		return s.plan(source)
	}
	if v := s.known[name]; v != nil {
		return v
	}
	v := &volume{name: "claim " + name.String()}
	driver, inline := strings.CutPrefix(name.namespace, "\x00")
	switch {
	case inline:
		v.name, v.driver = "disk "+name.name, driver
	case claim != nil:
		s.resolve(v, claim)
	default:
		v.fault = &fault{cause: model.CauseVolumes, reason: fmt.Sprintf("%s does not exist", v.name)}
	}
	s.known[name] = v
	return v
}

func (s *storage) plan(source *corev1.Volume) *volume {
	if s.planned[source] == nil {
		template := source.Ephemeral.VolumeClaimTemplate
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		if claim.Spec.StorageClassName == nil {
			claim.Spec.StorageClassName = new(cluster.DefaultClass(lo.Values(s.classes)))
		}
		s.planned[source] = &volume{name: "the claim of ephemeral volume " + source.Name, private: true}
		s.resolve(s.planned[source], claim)
	}
	return s.planned[source]
}

func (s *storage) resolve(v *volume, claim *corev1.PersistentVolumeClaim) {
	modes := claim.Spec.AccessModes
	v.exclusive = slices.Contains(modes, corev1.ReadWriteOncePod)
	_, bound := claim.Annotations[annotationBound]
	if bound = bound && claim.Spec.VolumeName != ""; bound {
		v.together = slices.Contains(modes, corev1.ReadWriteOnce) && !cluster.IsForManyNodes(claim)
		s.resolveBound(v, claim.Spec.VolumeName)
	} else {
		// The first user's node decides where the volume is made.
		v.together = true
		s.resolveUnbound(v, claim)
	}
	if claim.DeletionTimestamp != nil || claim.Status.Phase == corev1.ClaimLost {
		v.fault = &fault{cause: model.CauseVolumes, reason: fmt.Sprintf("%s is lost or being deleted", v.name)}
	}
}

func (s *storage) resolveBound(v *volume, name string) {
	pv := s.volumes[name]
	if pv == nil {
		v.fault = &fault{cause: model.CauseVolumes, reason: fmt.Sprintf("%s is bound to volume %q, which does not exist", v.name, name)}
		return
	}
	switch source := &pv.Spec; {
	case source.CSI != nil:
		v.driver = source.CSI.Driver
	case source.AWSElasticBlockStore != nil:
		v.driver = driverEBS
	case source.GCEPersistentDisk != nil:
		v.driver = driverPD
	case source.AzureDisk != nil:
		v.driver = driverAzureDisk
	case source.Cinder != nil:
		v.driver = driverCinder
	}
	if affinity := pv.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		v.terms = []corev1.NodeSelectorTerm{}
		for _, term := range affinity.Required.NodeSelectorTerms {
			// The scheduler shows a volume only the node's labels, so a field always passes.
			if len(term.MatchExpressions) == 0 && len(term.MatchFields) > 0 {
				v.terms = nil
				break
			}
			v.terms = append(v.terms, corev1.NodeSelectorTerm{MatchExpressions: term.MatchExpressions})
		}
	}
	for _, key := range zoneKeys {
		if value, has := pv.Labels[key]; has {
			if v.zoneLabels == nil {
				v.zoneLabels = map[string]string{}
			}
			v.zoneLabels[key] = value
		}
	}
}

func (s *storage) resolveUnbound(v *volume, claim *corev1.PersistentVolumeClaim) {
	name, annotated := claim.Annotations[corev1.BetaStorageClassAnnotation]
	if !annotated && claim.Spec.StorageClassName != nil {
		name = *claim.Spec.StorageClassName
	}
	class := s.classes[name]
	if class == nil || claim.Spec.VolumeName != "" || class.VolumeBindingMode == nil || *class.VolumeBindingMode != storagev1.VolumeBindingWaitForFirstConsumer {
		v.fault = &fault{cause: model.CauseVolumes, reason: fmt.Sprintf("%s is not bound, and its storage class %q does not wait for the first consumer", v.name, name)}
		return
	}
	if class.Provisioner == noProvisioner {
		v.fault = &fault{cause: model.CauseUnsupported, reason: fmt.Sprintf("%s is not bound, and matching it to a static volume of class %q is not modelled", v.name, name)}
	}
	v.driver = cmp.Or(migratedDrivers[class.Provisioner], class.Provisioner)
	s.readSpace(v, name, claim)
	for _, allowed := range class.AllowedTopologies {
		var term corev1.NodeSelectorTerm
		for _, e := range allowed.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: e.Key, Operator: corev1.NodeSelectorOpIn, Values: e.Values})
		}
		v.terms = append(v.terms, term)
	}
	if node, selected := claim.Annotations[annotationSelectedNode]; selected {
		if v.terms == nil {
			v.terms = make([]corev1.NodeSelectorTerm, 1)
		}
		for i := range v.terms {
			v.terms[i].MatchFields = []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{node}}}
		}
	}
}

func (v *volume) isShared() bool { return v.users > 1 && !v.private }

// appendKey names the volume only where that matters: if it is shared or at fault.
func (v *volume) appendKey(key []byte) []byte {
	if v.key == nil {
		v.key = appendMap(appendBool(appendStrings(nil, v.driver), v.terms == nil), v.zoneLabels)
		for i := range v.terms {
			v.key = appendMessage(v.key, &v.terms[i])
		}
		v.key = appendInts(appendStrings(appendBool(v.key, v.roomyTerms == nil), string(v.space), describeTerms(v.roomyTerms...)), v.size)
		if v.isShared() || v.fault != nil {
			v.key = appendStrings(v.key, v.name)
		}
	}
	return append(appendInts(key, len(v.key)), v.key...)
}
