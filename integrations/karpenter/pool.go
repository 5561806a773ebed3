package karpenter

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	provisioning "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// A pool is a NodePool, Karpenter's reading of it, and the provider's types that it admits.
type pool struct {
	*v1.NodePool
	template *provisioning.NodeClaimTemplate
	types    map[string]*cloudprovider.InstanceType
	choices  choices
}

// activePools returns the pools that launch nodes for pods, the heaviest first.
func activePools(nodePools []*v1.NodePool) ([]*pool, error) {
	var pools []*pool
	for i, nodePool := range nodePools {
		if nodePool == nil {
			return nil, fmt.Errorf("NodePools[%d]: is nil", i)
		}
		notReady := slices.ContainsFunc(nodePool.Status.Conditions, func(c status.Condition) bool {
			return c.Type == status.ConditionReady && !c.IsTrue()
		})
		if notReady || nodePool.Spec.Replicas != nil || nodePool.DeletionTimestamp != nil {
			continue
		}
		if err := validate(nodePool.Spec.Template.Spec); err != nil {
			return nil, fmt.Errorf("NodePool %q: spec.template.spec.%w", nodePool.Name, err)
		}
		own := nodePool.DeepCopy() // Karpenter normalises a requirement's values in place.
		pools = append(pools, &pool{NodePool: own, template: provisioning.NewNodeClaimTemplate(own), types: map[string]*cloudprovider.InstanceType{}})
	}
	if len(pools) == 0 {
		return nil, errors.New("NodePools: none can launch nodes")
	}
	slices.SortFunc(pools, func(a, b *pool) int {
		return cmp.Or(cmp.Compare(b.template.NodePoolWeight, a.template.NodePoolWeight), cmp.Compare(a.Name, b.Name))
	})
	return pools, nil
}

// validate checks what Karpenter's own code takes for granted.
func validate(spec v1.NodeClaimTemplateSpec) error {
	if spec.NodeClassRef == nil {
		return errors.New("nodeClassRef: is missing")
	}
	for i, r := range spec.Requirements {
		if err := requirementOf(r).Validate(); err != nil {
			return fmt.Errorf("requirements[%d].%w", i, err)
		}
	}
	return nil
}

func requirementOf(r v1.NodeSelectorRequirementWithMinValues) constraints.Requirement {
	return constraints.Requirement{
		Key: cmp.Or(v1.NormalizedLabels[r.Key], r.Key), Operator: r.Operator, Values: r.Values, MinValues: lo.FromPtr(r.MinValues),
	}
}

// withheldKey is a label on the offerings that a pool cannot use. One catalog serves all pools,
// while each pool's NodeClass has its own zones, images and reservations. No real node gets the label.
func (p *pool) withheldKey() string { return "withheld.nodepack/" + p.Name }

func (m *market) constraints(catalog *instancetype.Catalog) []constraints.Pool {
	keys := sets.New(corev1.LabelInstanceTypeStable, corev1.LabelTopologyZone, corev1.LabelOSStable, v1.CapacityTypeLabelKey)
	for _, t := range catalog.InstanceTypes {
		keys.Insert(lo.Keys(t.Labels)...)
		for _, o := range t.Offerings {
			keys.Insert(lo.Keys(o.Labels)...)
		}
	}
	return lo.Map(m.pools, func(p *pool, _ int) constraints.Pool { return p.constraints(keys) })
}

func (p *pool) constraints(catalogKeys sets.Set[string]) constraints.Pool {
	spec := p.Spec.Template.Spec
	converted := constraints.Pool{
		Name:   p.Name,
		Weight: p.template.NodePoolWeight,
		// DaemonSets may select the labels that Karpenter adds once a node is up.
		Labels:        lo.Assign(p.template.Labels, map[string]string{v1.NodeRegisteredLabelKey: "true", v1.NodeInitializedLabelKey: "true"}),
		Taints:        spec.Taints,
		StartupTaints: slices.Concat(spec.StartupTaints, []corev1.Taint{v1.UnregisteredNoExecuteTaint}),
		Limits:        corev1.ResourceList(p.Spec.Limits),
	}
	delete(converted.Labels, v1.NodePoolLabelKey)
	for _, key := range slices.Sorted(maps.Keys(p.choices)) {
		if values := p.admitted(key, p.choices[key]); len(values) > 0 {
			converted.Requirements = append(converted.Requirements, constraints.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values})
		}
	}
	for _, r := range spec.Requirements {
		// Karpenter has already judged reservations, and those of the provider's keys that no type has,
		// which the packer would take for labels of the pool's own.
		r := requirementOf(r)
		if judged := r.Key == cloudprovider.ReservationIDLabel || v1.WellKnownLabels.Has(r.Key) && !catalogKeys.Has(r.Key); !judged {
			converted.Requirements = append(converted.Requirements, r)
		}
	}
	if catalogKeys.Has(p.withheldKey()) {
		converted.Requirements = append(converted.Requirements, constraints.Requirement{Key: p.withheldKey(), Operator: corev1.NodeSelectorOpDoesNotExist})
	}
	return converted
}
