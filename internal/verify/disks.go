package verify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/ephemeral"
)

const (
	annotationBound        = "pv.kubernetes.io/bind-completed"
	annotationSelectedNode = "volume.kubernetes.io/selected-node"
	noProvisioner          = "kubernetes.io/no-provisioner"

	driverEBS    = "ebs.csi.aws.com"
	driverGCE    = "pd.csi.storage.gke.io"
	driverAzure  = "disk.csi.azure.com"
	driverCinder = "cinder.csi.openstack.org"
)

// migratedProvisioners maps in-tree provisioners to the CSI drivers that took over from them.
var migratedProvisioners = map[string]string{
	"kubernetes.io/aws-ebs": driverEBS, "kubernetes.io/gce-pd": driverGCE,
	"kubernetes.io/azure-disk": driverAzure, "kubernetes.io/cinder": driverCinder,
}

// A disk is one of a pod's volumes that bears on scheduling.
type disk struct {
	attachment
	// claim is "namespace/name", and empty for a volume that is written into the pod.
	claim string
	// oneNode and onePod limit who may share the claim.
	oneNode, onePod bool
	// volume is set for a bound claim, and class for one that is still to be provisioned.
	volume *corev1.PersistentVolume
	// affinity is the volume's, if it has one.
	affinity     *nodeaffinity.LazyErrorNodeSelector
	class        *storagev1.StorageClass
	selectedNode string
	size         int64
	inline       *corev1.VolumeSource
}

// An attachment takes one of a node's slots for a driver.
type attachment struct{ driver, handle string }

func (c *Cluster) readDisks(p *pod) {
	for i := range p.object.Spec.Volumes {
		v := &p.object.Spec.Volumes[i]
		switch {
		case v.PersistentVolumeClaim != nil:
			name := p.namespace + "/" + v.PersistentVolumeClaim.ClaimName
			c.readClaim(p, name, c.claims[name])
		case v.Ephemeral != nil:
			name := p.namespace + "/" + ephemeral.VolumeClaimName(p.object, v)
			claim := c.claims[name]
			if claim != nil && !metav1.IsControlledBy(claim, p.object) {
				p.refuse(fmt.Sprintf("it does not own claim %q", name))
			}
			if template := v.Ephemeral.VolumeClaimTemplate; claim == nil && template != nil {
				claim = &corev1.PersistentVolumeClaim{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
			}
			c.readClaim(p, name, claim)
		default:
			d := disk{inline: &v.VolumeSource, attachment: attachmentOf(&corev1.PersistentVolumeSource{
				AWSElasticBlockStore: v.AWSElasticBlockStore, GCEPersistentDisk: v.GCEPersistentDisk, AzureDisk: v.AzureDisk,
			})}
			if v.Cinder != nil {
				d.attachment = attachment{driverCinder, v.Cinder.VolumeID}
			}
			if d.driver != "" || v.ISCSI != nil || v.RBD != nil {
				p.disks = append(p.disks, d)
			}
		}
	}
}

func (c *Cluster) readClaim(p *pod, name string, claim *corev1.PersistentVolumeClaim) {
	refuse := func(why string) { p.refuse(fmt.Sprintf("its claim %q %s", name, why)) }
	if claim == nil {
		refuse("is missing")
		return
	}
	if claim.DeletionTimestamp != nil || claim.Status.Phase == corev1.ClaimLost {
		refuse("is lost or being deleted")
	}
	has := func(mode corev1.PersistentVolumeAccessMode) bool {
		return slices.Contains(claim.Spec.AccessModes, mode)
	}
	d := disk{
		claim:   name,
		onePod:  has(corev1.ReadWriteOncePod),
		oneNode: claim.Spec.VolumeName == "" || has(corev1.ReadWriteOnce) && !has(corev1.ReadWriteMany) && !has(corev1.ReadOnlyMany),
	}
	if claim.Spec.VolumeName != "" {
		if !metav1.HasAnnotation(claim.ObjectMeta, annotationBound) {
			refuse("is not yet bound to the volume that it names")
		}
		if d.volume = c.volumes[claim.Spec.VolumeName]; d.volume == nil {
			refuse("is bound to a volume that is missing")
		} else {
			d.attachment = attachmentOf(&d.volume.Spec.PersistentVolumeSource)
			if affinity := d.volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
				d.affinity = nodeaffinity.NewLazyErrorNodeSelector(affinity.Required)
			}
		}
		p.disks = append(p.disks, d)
		return
	}
	d.class, d.selectedNode = c.classOf(claim), claim.Annotations[annotationSelectedNode]
	d.size = bytesOf(*claim.Spec.Resources.Requests.Storage())
	if d.class != nil {
		d.attachment = attachment{cmp.Or(migratedProvisioners[d.class.Provisioner], d.class.Provisioner), "claim " + name}
	}
	switch {
	case d.class == nil || d.class.VolumeBindingMode == nil || *d.class.VolumeBindingMode != storagev1.VolumeBindingWaitForFirstConsumer:
		refuse("is not bound, and has no WaitForFirstConsumer class")
	case d.class.Provisioner == noProvisioner:
		refuse("is not bound, and its class cannot provision")
	}
	p.disks = append(p.disks, d)
}

// classOf gives a claim that names no class the newest default one, as Kubernetes does.
func (c *Cluster) classOf(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	if name, ok := claim.Annotations[corev1.BetaStorageClassAnnotation]; ok {
		return c.classes[name]
	}
	if claim.Spec.StorageClassName != nil {
		return c.classes[*claim.Spec.StorageClassName]
	}
	var newest *storagev1.StorageClass
	for _, name := range slices.Sorted(maps.Keys(c.classes)) {
		class := c.classes[name]
		marks := []string{class.Annotations["storageclass.kubernetes.io/is-default-class"], class.Annotations["storageclass.beta.kubernetes.io/is-default-class"]}
		if slices.Contains(marks, "true") && (newest == nil || class.CreationTimestamp.After(newest.CreationTimestamp.Time)) {
			newest = class
		}
	}
	return newest
}

func attachmentOf(source *corev1.PersistentVolumeSource) attachment {
	switch {
	case source.CSI != nil:
		return attachment{source.CSI.Driver, source.CSI.VolumeHandle}
	case source.AWSElasticBlockStore != nil:
		return attachment{driverEBS, source.AWSElasticBlockStore.VolumeID}
	case source.GCEPersistentDisk != nil:
		return attachment{driverGCE, source.GCEPersistentDisk.PDName}
	case source.AzureDisk != nil:
		return attachment{driverAzure, source.AzureDisk.DataDiskURI}
	case source.Cinder != nil:
		return attachment{driverCinder, source.Cinder.VolumeID}
	default:
		return attachment{}
	}
}
