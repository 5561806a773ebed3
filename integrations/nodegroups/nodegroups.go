// Package nodegroups is an example that answers Cluster Autoscaler's question:
// given pending pods and each node group's template node, how many nodes of which groups?
//
// Cluster Autoscaler estimates each group alone and then grows one. [Estimate] finds the cheapest mix.
package nodegroups

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// A Group is a set of equal nodes that can grow.
type Group struct {
	ID string
	// Template is what a new node looks like once it is ready.
	Template *corev1.Node
	// Price is per node and hour. Groups of one instance type, zone and capacity type take the highest of their prices.
	Price float64
	// Room is the number of nodes that may be added: the group's maximum size less its target size.
	Room int64
}

// Estimate returns how many nodes to add to each group, by its ID, and the plan behind that.
// Groups of one instance type are all given the least allocatable among them.
func Estimate(ctx context.Context, groups []Group, request binpack.Request, options ...binpack.Option) (map[string]int, *binpack.Plan, error) {
	types := map[string]instancetype.InstanceType{}
	var pools []constraints.Pool
	groupOf := map[string]string{}
	for i, group := range groups {
		t, pool, err := group.convert()
		if len(validation.IsValidLabelValue(group.ID)) > 0 {
			pool.Name = fmt.Sprint("group.", i) // An ID can be a URL, and a pool's name is a label.
		}
		groupOf[pool.Name] = group.ID
		if held, ok := types[t.Name]; err == nil && ok {
			if !maps.Equal(held.Labels, t.Labels) {
				err = errors.New("has the instance type of another group, but another operating system")
			}
			t = instancetype.Merge(held, t)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("group %q: %w", group.ID, err)
		}
		types[t.Name], pools = t, append(pools, pool)
	}
	catalog := &instancetype.Catalog{}
	for _, name := range slices.Sorted(maps.Keys(types)) {
		catalog.InstanceTypes = append(catalog.InstanceTypes, types[name])
	}
	packer, err := binpack.New(catalog, append([]binpack.Option{binpack.WithPools(pools...)}, options...)...)
	if err != nil {
		return nil, nil, err
	}
	plan, err := packer.Pack(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	added := map[string]int{}
	for _, packing := range plan.Packings {
		added[groupOf[packing.Pool]] += packing.NodeCount()
	}
	return added, plan, nil
}

// convert makes a pool that allows just the template's offering. The pool carries the labels,
// since groups of one instance type differ in them.
func (g Group) convert() (instancetype.InstanceType, constraints.Pool, error) {
	t, err := instancetype.FromNode(g.Template, g.Price)
	if err != nil {
		return t, constraints.Pool{}, err
	}
	offering := &t.Offerings[0]
	pool := constraints.Pool{
		Name: g.ID, Labels: map[string]string{}, Taints: g.Template.Spec.Taints,
		Limits: corev1.ResourceList{constraints.ResourceNodes: *resource.NewQuantity(max(g.Room, 0), resource.DecimalSI)},
		Requirements: []constraints.Requirement{
			exactly(corev1.LabelInstanceTypeStable, t.Name),
			exactly(corev1.LabelTopologyZone, offering.Zone),
			exactly(constraints.LabelCapacityType, offering.CapacityType),
		},
	}
	maps.Copy(pool.Labels, t.Labels)
	maps.Copy(pool.Labels, offering.Labels)
	delete(pool.Labels, corev1.LabelOSStable)
	t.Labels, offering.Labels = nil, nil
	if system := g.Template.Labels[corev1.LabelOSStable]; system != "" && system != string(corev1.Linux) {
		t.Labels = map[string]string{corev1.LabelOSStable: system}
	}
	return t, pool, nil
}

func exactly(key, value string) constraints.Requirement {
	if value == "" {
		return constraints.Requirement{Key: key, Operator: corev1.NodeSelectorOpDoesNotExist}
	}
	return constraints.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}
}
