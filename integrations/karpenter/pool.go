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
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	provisioning "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	"github.com/nodepack/nodepack/binpack/manifests"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// A pool is a NodePool, Karpenter's reading of it and nodepack's, and the provider's types that it admits.
type pool struct {
	*v1.NodePool
	template *provisioning.NodeClaimTemplate
	read     constraints.Pool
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
		read, err := readPool(nodePool)
		if err != nil {
			return nil, err
		}
		own := nodePool.DeepCopy() // Karpenter normalises a requirement's values in place.
		pools = append(pools, &pool{NodePool: own, template: provisioning.NewNodeClaimTemplate(own), read: read, types: map[string]*cloudprovider.InstanceType{}})
	}
	if len(pools) == 0 {
		return nil, errors.New("NodePools: none can launch nodes")
	}
	slices.SortFunc(pools, func(a, b *pool) int {
		return cmp.Or(cmp.Compare(b.template.NodePoolWeight, a.template.NodePoolWeight), cmp.Compare(a.Name, b.Name))
	})
	return pools, nil
}

// readPool converts a NodePool as the command does. It thereby checks what Karpenter's own code takes for granted.
func readPool(nodePool *v1.NodePool) (constraints.Pool, error) {
	bare := &v1.NodePool{Spec: nodePool.Spec}
	bare.Kind, bare.Name = "NodePool", nodePool.Name
	if bare.Spec.Template.Spec.NodeClassRef == nil {
		return constraints.Pool{}, fmt.Errorf("NodePool %s: spec.template.spec.nodeClassRef: is missing", bare.Name)
	}
	// The provider's types reflect the class already, and disruption is left to Karpenter.
	bare.Spec.Template.Spec.NodeClassRef, bare.Spec.Disruption = nil, v1.Disruption{}
	read, err := manifests.ReadObjects([]runtime.Object{bare}, manifests.Options{Catalog: &instancetype.Catalog{}})
	if err != nil {
		return constraints.Pool{}, err
	}
	return read.Pools[0], nil
}

// normalized spells a requirement as Karpenter does for the provider's types.
func normalized(r constraints.Requirement) constraints.Requirement {
	r.Key = cmp.Or(v1.NormalizedLabels[r.Key], r.Key)
	r.Values = lo.Map(r.Values, func(value string, _ int) string { return lo.ValueOr(v1.NormalizedLabelValues[r.Key], value, value) })
	return r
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
	converted := p.read
	converted.Requirements = nil
	converted.StartupTaints = slices.Concat(p.read.StartupTaints, []corev1.Taint{v1.UnregisteredNoExecuteTaint})
	// DaemonSets may select the labels that Karpenter adds once a node is up.
	converted.Labels = lo.Assign(p.template.Labels, map[string]string{v1.NodeRegisteredLabelKey: "true", v1.NodeInitializedLabelKey: "true"})
	delete(converted.Labels, v1.NodePoolLabelKey)
	for _, key := range slices.Sorted(maps.Keys(p.choices)) {
		if values := p.admitted(key, p.choices[key]); len(values) > 0 {
			converted.Requirements = append(converted.Requirements, constraints.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values})
		}
	}
	for _, r := range p.read.Requirements {
		// Karpenter has already judged reservations, and those of the provider's keys that no type has,
		// which the packer would take for labels of the pool's own.
		r := normalized(r)
		if judged := r.Key == cloudprovider.ReservationIDLabel || v1.WellKnownLabels.Has(r.Key) && !catalogKeys.Has(r.Key); !judged {
			converted.Requirements = append(converted.Requirements, r)
		}
	}
	if catalogKeys.Has(p.withheldKey()) {
		converted.Requirements = append(converted.Requirements, constraints.Requirement{Key: p.withheldKey(), Operator: corev1.NodeSelectorOpDoesNotExist})
	}
	return converted
}
