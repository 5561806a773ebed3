package beside

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/binpack"
)

// machines joins NodeClaims and their Nodes, by provider ID.
type machines struct {
	claims []*v1.NodeClaim
	// nodes leaves out those that are seen before their claim tells its machine, and would count twice. One whose claim is going is going too.
	nodes []*corev1.Node
	// claimOf is by the Node's name, and nodeOf by the claim's.
	claimOf map[string]*v1.NodeClaim
	nodeOf  map[string]*corev1.Node
}

func newMachines(claims []*v1.NodeClaim, nodes []*corev1.Node) machines {
	m := machines{claims: claims, claimOf: map[string]*v1.NodeClaim{}, nodeOf: map[string]*corev1.Node{}}
	byID := lo.KeyBy(claims, func(claim *v1.NodeClaim) string { return claim.Status.ProviderID })
	delete(byID, "")
	for _, node := range nodes {
		switch claim := byID[node.Spec.ProviderID]; {
		case claim != nil:
			if node.DeletionTimestamp == nil && claim.DeletionTimestamp != nil {
				node = new(*node)
				node.DeletionTimestamp = claim.DeletionTimestamp
			}
			m.claimOf[node.Name], m.nodeOf[claim.Name] = claim, node
		case slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == v1.UnregisteredTaintKey }):
			continue
		}
		m.nodes = append(m.nodes, node)
	}
	return m
}

func (o *objects) machines() machines { return newMachines(o.claims.all(), o.nodes.all()) }

// nodeName returns the claim's own name while it has no Node.
func (m machines) nodeName(claim string) string {
	return cmp.Or(lo.FromPtr(m.nodeOf[claim]).Name, claim)
}

// starting describes, by their Nodes' names, the claims that are not in service yet and that the packer could have planned.
func (m machines) starting(packer *binpack.Packer) (launches []binpack.Launch) {
	for _, claim := range m.claims {
		launch, known := launchOf(claim)
		if !known || claim.DeletionTimestamp != nil || holds(claim.Status.Conditions, v1.ConditionTypeInitialized) {
			continue
		}
		launch.Name = m.nodeName(claim.Name)
		if _, err := packer.Template(launch.Name, launch.NodeSpec); err == nil {
			launches = append(launches, launch)
		}
	}
	return launches
}
