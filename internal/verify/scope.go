package verify

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
)

// A scope is the set of nodes that a spread constraint looks at.
type scope struct {
	// pod stands for all pods with the same node selection and tolerations.
	pod *pod
	// keys are those of all the pod's required spread constraints. A node needs every one.
	keys                       []string
	honorAffinity, honorTaints bool
	offered                    map[string][]string
}

func (c *Cluster) scopeOf(p *pod, constraint corev1.TopologySpreadConstraint, keys []string) *scope {
	s := &scope{
		pod: p, keys: keys, offered: map[string][]string{},
		honorAffinity: constraint.NodeAffinityPolicy == nil || *constraint.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor,
		honorTaints:   constraint.NodeTaintsPolicy != nil && *constraint.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor,
	}
	spec := &p.object.Spec
	var tolerations []string
	for _, t := range spec.Tolerations {
		tolerations = append(tolerations, t.Key, string(t.Operator), t.Value, string(t.Effect))
	}
	description := fmt.Sprintf("%q %t %t %q %q %q", keys, s.honorAffinity, s.honorTaints, spec.NodeSelector, p.nodeTerms(), tolerations)
	return c.rules.scopes.get(description, func() *scope { return s })
}

func (s *scope) hasKeys(labels map[string]string) bool {
	return !slices.ContainsFunc(s.keys, func(key string) bool { _, ok := labels[key]; return !ok })
}

// includes reports whether a node is eligible. No scope includes all nodes.
func (s *scope) includes(n *node) bool {
	if s == nil {
		return true
	}
	// A plain node selector is quicker to test than its result is to remember.
	for key, value := range s.pod.object.Spec.NodeSelector {
		if s.honorAffinity && n.Labels[key] != value {
			return false
		}
	}
	included, known := n.inScope[s]
	if !known {
		included = s.hasKeys(n.Labels) &&
			(!s.honorAffinity || s.pod.selects(n.Node)) &&
			(!s.honorTaints || s.pod.untolerated(n.Spec.Taints) == nil)
		if n.inScope == nil {
			n.inScope = map[*scope]bool{}
		}
		n.inScope[s] = included
	}
	return included
}

// domainsOnOffer returns the values of a key that pools could launch for the scope's pod, whatever their limits and sizes.
func (c *Cluster) domainsOnOffer(s *scope, key string) []string {
	if domains, known := s.offered[key]; known {
		return domains
	}
	found := map[string]bool{}
	for _, pool := range c.pools {
		madeUp := slices.Contains(c.ownKeys(pool), stableKey(key)) && len(listedValues(pool, key)) == 0
		if madeUp || s.pod.untolerated(pool.Taints) != nil || s.pod.selectsOtherThan(pool) {
			continue
		}
		for _, own := range c.ownLabelChoices(pool, s.pod.nodeTests()) {
			for _, n := range c.nodesOnOffer(pool, own) {
				if !found[n.Labels[key]] && s.hasKeys(n.Labels) && s.pod.selects(n) {
					found[n.Labels[key]] = true
				}
			}
		}
	}
	s.offered[key] = slices.Collect(maps.Keys(found))
	return s.offered[key]
}

// selectsOtherThan reports whether the pod's node selector contradicts a label that all of a pool's nodes have.
func (p *pod) selectsOtherThan(pool *constraints.Pool) bool {
	for key, value := range p.object.Spec.NodeSelector {
		if given, has := pool.Labels[key]; has && given != value || key == constraints.LabelPool && pool.Name != value {
			return true
		}
	}
	return false
}

// nodesOnOffer returns a node, with all its old label names, for each offering that the pool can launch.
func (c *Cluster) nodesOnOffer(pool *constraints.Pool, own map[string]string) []*corev1.Node {
	description := fmt.Sprintf("%q %q", pool.Name, own)
	nodes, known := c.offers[description]
	if known {
		return nodes
	}
	for _, spec := range c.specsOnOffer(pool, own) {
		labels := c.fixedLabels(pool, spec.Offering)
		maps.Copy(labels, own)
		labels[corev1.LabelHostname] = unnamed
		addOldNames(labels)
		nodes = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: unnamed, Labels: labels}})
	}
	c.offers[description] = nodes
	return nodes
}

func (c *Cluster) specsOnOffer(pool *constraints.Pool, own map[string]string) []model.Spec {
	var specs []model.Spec
	for _, t := range c.in.Catalog.InstanceTypes {
		for _, o := range t.Offerings {
			if spec := (model.Spec{Pool: pool.Name, Offering: model.Offering{InstanceType: t.Name, Zone: o.Zone, CapacityType: o.CapacityType}, Labels: own}); c.allowed(spec) == nil {
				specs = append(specs, spec)
			}
		}
	}
	return specs
}
