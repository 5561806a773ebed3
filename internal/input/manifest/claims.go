package manifest

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// nodeClaim is a NodeClaim, or the Machine that came before it.
type nodeClaim struct {
	customResource
	Spec struct {
		Taints []corev1.Taint `json:"taints"`
	} `json:"spec"`
	Status struct {
		NodeName    string              `json:"nodeName"`
		ProviderID  string              `json:"providerID"`
		Capacity    corev1.ResourceList `json:"capacity"`
		Allocatable corev1.ResourceList `json:"allocatable"`
	} `json:"status"`
}

// addLaunches counts as capacity the claims that have an instance and no Node yet.
func (r *reader) addLaunches(c *Cluster) {
	claims := all[*nodeClaim](r)
	if len(claims) == 0 || r.FromScratch {
		return
	}
	now, joined := cluster.Clock(c.Nodes, c.Request.Pods), sets.New[string]()
	for _, node := range c.Nodes {
		joined.Insert(node.Name, node.Spec.ProviderID)
	}
	joined.Delete("")
	for _, claim := range claims {
		now = lo.Latest(now, claim.CreationTimestamp.Time)
	}
	for _, claim := range claims {
		if claim.DeletionTimestamp != nil || joined.HasAny(claim.Name, claim.Status.NodeName, claim.Status.ProviderID) {
			continue
		}
		overdue := !claim.CreationTimestamp.IsZero() && now.Sub(claim.CreationTimestamp.Time) >= cluster.StartTimeout
		switch launch := claim.launch(); {
		case claim.Status.ProviderID == "" || overdue:
			r.warnings.add(warnIdleClaim, claim.Name)
		case isOffered(c, launch.NodeSpec):
			c.Request.Launching = append(c.Request.Launching, launch)
			// The claim's taints are its node's, whatever the pool has said since. Its size is an estimate, as the catalog's is.
			if len(claim.Spec.Taints) > 0 {
				node := claim.node(now)
				node.Status = corev1.NodeStatus{}
				c.Request.Nodes = append(slices.Clip(c.Request.Nodes), node)
			}
		case len(claim.Status.Allocatable) > 0:
			c.Request.Nodes = append(slices.Clip(c.Request.Nodes), claim.node(now))
		default:
			r.warnings.add(warnIdleClaim, claim.Name)
		}
	}
}

func (c *nodeClaim) launch() binpack.Launch {
	labels := maps.Clone(c.Labels)
	delete(labels, corev1.LabelHostname)
	return binpack.Launch{Name: c.Name, NodeSpec: binpack.NodeSpec{
		Pool: cmp.Or(labels[constraints.LabelPool], labels[labelProvisioner]), Labels: labels,
		OfferingKey: binpack.OfferingKey(cluster.OfferingOf(labels)),
	}}
}

// node returns the starting node that a claim promises, for one that the pools and the catalog cannot describe.
func (c *nodeClaim) node(now time.Time) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: c.Name, CreationTimestamp: metav1.NewTime(cmp.Or(c.CreationTimestamp.Time, now)),
			Labels: labels.Merge(c.Labels, labels.Set{corev1.LabelHostname: c.Name, cluster.LabelRegistered: "true"}),
		},
		Spec:   corev1.NodeSpec{Taints: c.Spec.Taints},
		Status: corev1.NodeStatus{Capacity: c.Status.Capacity, Allocatable: c.Status.Allocatable},
	}
}

func isOffered(c *Cluster, spec binpack.NodeSpec) bool {
	offered := func(o instancetype.Offering) bool { return o.Zone == spec.Zone && o.CapacityType == spec.CapacityType }
	return slices.ContainsFunc(c.Pools, func(p constraints.Pool) bool { return p.Name == spec.Pool }) &&
		slices.ContainsFunc(c.Catalog.InstanceTypes, func(t instancetype.InstanceType) bool {
			return t.Name == spec.InstanceType && slices.ContainsFunc(t.Offerings, offered)
		})
}
