package beside

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/binpack"
)

// A renamer gives each node the name of its NodeClaim. The loop must know a machine by one name
// from its launch on, and a Node's own is unknown until it registers.
type renamer struct {
	// claims is by the name of the claim's Node, and nodes the reverse.
	claims map[string]*v1.NodeClaim
	nodes  map[string]string
	// pods keeps the copies, so that an unchanged pod is not copied at each look.
	pods map[*corev1.Pod]*corev1.Pod
}

func (r *renamer) nodeName(name string) string { return lo.ValueOr(r.nodes, name, name) }

func (r *renamer) claimName(node string) string {
	if claim := r.claims[node]; claim != nil {
		return claim.Name
	}
	return node
}

// rename changes the request's lists, and none of the objects in them.
func (r *renamer) rename(req *binpack.Request, claims []*v1.NodeClaim) {
	req.Nodes = r.renameNodes(req.Nodes, claims)
	copies := make(map[*corev1.Pod]*corev1.Pod, len(r.pods))
	for i, pod := range req.Pods {
		node, nominated := r.claimName(pod.Spec.NodeName), r.claimName(pod.Status.NominatedNodeName)
		if node == pod.Spec.NodeName && nominated == pod.Status.NominatedNodeName {
			continue
		}
		renamed := r.pods[pod]
		if renamed == nil {
			renamed = new(*pod)
			renamed.Spec.NodeName, renamed.Status.NominatedNodeName = node, nominated
		}
		req.Pods[i], copies[pod] = renamed, renamed
	}
	r.pods = copies
	replace(req.CSINodes, func(node *storagev1.CSINode) { node.Name = r.claimName(node.Name) })
	replace(req.ResourceSlices, func(slice *resourcev1.ResourceSlice) {
		if node := slice.Spec.NodeName; node != nil {
			slice.Spec.NodeName = new(r.claimName(*node))
		}
	})
	replace(req.ResourceClaims, func(claim *resourcev1.ResourceClaim) {
		if allocation := claim.Status.Allocation; allocation != nil {
			claim.Status.Allocation = new(*allocation)
			claim.Status.Allocation.NodeSelector = r.renameIn(allocation.NodeSelector)
		}
	})
	replace(req.Volumes, func(volume *corev1.PersistentVolume) {
		if affinity := volume.Spec.NodeAffinity; affinity != nil {
			volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: r.renameIn(affinity.Required)}
		}
	})
	replace(req.Claims, func(claim *corev1.PersistentVolumeClaim) {
		const selectedNode = "volume.kubernetes.io/selected-node"
		if node := claim.Annotations[selectedNode]; node != "" {
			claim.ObjectMeta = *claim.ObjectMeta.DeepCopy()
			claim.Annotations[selectedNode] = r.claimName(node)
		}
	})
}

func (r *renamer) renameNodes(nodes []*corev1.Node, claims []*v1.NodeClaim) []*corev1.Node {
	byMachine := make(map[string]*v1.NodeClaim, len(claims))
	for _, claim := range claims {
		byMachine[claim.Status.ProviderID] = claim
	}
	delete(byMachine, "")
	// A Node can be seen before its claim tells its machine, and would then count twice.
	nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool {
		return byMachine[node.Spec.ProviderID] == nil &&
			slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == v1.UnregisteredTaintKey })
	})
	r.claims, r.nodes = map[string]*v1.NodeClaim{}, map[string]string{}
	for i, node := range nodes {
		claim := byMachine[node.Spec.ProviderID]
		if claim == nil || r.nodes[claim.Name] != "" {
			continue
		}
		r.claims[node.Name], r.nodes[claim.Name] = claim, node.Name
		nodes[i] = new(*node)
		if nodes[i].Name = claim.Name; node.DeletionTimestamp == nil {
			nodes[i].DeletionTimestamp = claim.DeletionTimestamp
		}
	}
	return nodes
}

func (r *renamer) renameIn(selector *corev1.NodeSelector) *corev1.NodeSelector {
	if selector = selector.DeepCopy(); selector == nil {
		return nil
	}
	for _, term := range selector.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			for i, value := range field.Values {
				if field.Key == metav1.ObjectNameField {
					field.Values[i] = r.claimName(value)
				}
			}
		}
	}
	return selector
}

// replace puts in each object's place a shallow copy, edited.
func replace[T any](objects []*T, edit func(*T)) {
	for i, object := range objects {
		objects[i] = new(*object)
		edit(objects[i])
	}
}
