package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/nodeclass"
)

// A statedGroup is what a file says of a node group.
type statedGroup struct {
	min   int32
	max   *int32
	types []string
	// pool is nil if the file gives only the sizes.
	pool *constraints.Pool
}

// machineDeployment is Cluster API's. Cluster Autoscaler reads its sizes from annotations.
type machineDeployment struct{ customResource }

// clusterConfig is eksctl's.
type clusterConfig struct {
	customResource
	ManagedNodeGroups []eksctlGroup `json:"managedNodeGroups"`
	NodeGroups        []eksctlGroup `json:"nodeGroups"`
}

type eksctlGroup struct {
	Name                  string   `json:"name"`
	InstanceType          string   `json:"instanceType"`
	InstanceTypes         []string `json:"instanceTypes"`
	InstanceSelector      *present `json:"instanceSelector"`
	Spot                  bool     `json:"spot"`
	InstancesDistribution struct {
		InstanceTypes      []string `json:"instanceTypes"`
		OnDemandPercentage *int     `json:"onDemandPercentageAboveBaseCapacity"`
	} `json:"instancesDistribution"`
	AMIFamily         string            `json:"amiFamily"`
	AvailabilityZones []string          `json:"availabilityZones"`
	MaxPodsPerNode    int32             `json:"maxPodsPerNode"`
	MinSize           *int32            `json:"minSize"`
	DesiredCapacity   *int32            `json:"desiredCapacity"`
	MaxSize           *int32            `json:"maxSize"`
	Labels            map[string]string `json:"labels"`
	Taints            eksctlTaints      `json:"taints"`
}

// eksctlTaints are a list, or a mapping from each key to "value:effect".
type eksctlTaints []corev1.Taint

func (t *eksctlTaints) UnmarshalJSON(text []byte) error {
	var byKey map[string]string
	if json.Unmarshal(text, &byKey) != nil {
		return json.Unmarshal(text, (*[]corev1.Taint)(t))
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		value, effect, found := strings.Cut(byKey[key], ":")
		if !found {
			value, effect = "", value
		}
		*t = append(*t, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
	return nil
}

// statedGroups returns them by name.
func (s *supply) statedGroups() (map[string]*statedGroup, error) {
	groups := map[string]*statedGroup{}
	for _, e := range s.entries {
		switch o := e.value.(type) {
		case *machineDeployment:
			group, err := o.sizes()
			if err != nil {
				return nil, e.errorf("%w", err)
			}
			groups[o.Name] = group
		case *clusterConfig:
			for i, g := range slices.Concat(o.ManagedNodeGroups, o.NodeGroups) {
				managed := i < len(o.ManagedNodeGroups)
				path := lo.Ternary(managed, fmt.Sprintf("managedNodeGroups[%d]", i), fmt.Sprintf("nodeGroups[%d]", i-len(o.ManagedNodeGroups)))
				group, err := s.fromEksctl(&g, managed)
				if err == nil && groups[g.Name] != nil {
					err = fmt.Errorf("name: %q is used twice", g.Name)
				}
				if err != nil {
					return nil, e.errorf("%s.%w", path, err)
				}
				groups[g.Name] = group
			}
		}
	}
	return groups, nil
}

func (m *machineDeployment) sizes() (*statedGroup, error) {
	const prefix = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-"
	least, leastErr := countIn(m, prefix+"min-size")
	most, mostErr := countIn(m, prefix+"max-size")
	group := &statedGroup{min: int32(least)}
	if mark(m, prefix+"max-size") != "" {
		group.max = new(int32(most))
	}
	return group, cmp.Or(leastErr, mostErr)
}

// machineGroupOf returns the MachineDeployment of a node of Cluster API or, if that is not given, its MachineSet.
func machineGroupOf(node *corev1.Node, stated map[string]*statedGroup) string {
	set := node.Annotations["cluster.x-k8s.io/owner-name"]
	if i := strings.LastIndex(set, "-"); i > 0 && stated[set[:i]] != nil {
		return set[:i]
	}
	return set
}

// fromEksctl applies eksctl's defaults. An error starts with the field at fault.
func (s *supply) fromEksctl(g *eksctlGroup, managed bool) (*statedGroup, error) {
	const defaultSize, defaultType = 2, "m5.large"
	desired := lo.FromPtrOr(cmp.Or(g.DesiredCapacity, g.MinSize), min(defaultSize, lo.FromPtrOr(g.MaxSize, defaultSize)))
	group := &statedGroup{min: lo.FromPtrOr(g.MinSize, desired), max: cmp.Or(g.MaxSize, &desired)}
	switch {
	case !isPoolName(g.Name):
		return nil, fmt.Errorf("name: %.70q is not a name of up to 63 letters, digits and dashes", g.Name)
	case group.min < 0 || g.MaxPodsPerNode < 0:
		return nil, errors.New("minSize, desiredCapacity or maxPodsPerNode: is negative")
	case *group.max < group.min:
		return nil, fmt.Errorf("maxSize: %d is below minSize, %d", *group.max, group.min)
	}
	pool := &constraints.Pool{Name: g.Name, Taints: g.Taints, MaxPods: g.MaxPodsPerNode}
	group.pool, group.types = pool, slices.Concat(g.InstanceTypes, g.InstancesDistribution.InstanceTypes)
	switch {
	case len(group.types) > 0:
	case g.InstanceSelector != nil:
		s.warnings.add(warnNotModelled, "node group "+g.Name+" (instanceSelector)")
	default:
		group.types = []string{cmp.Or(g.InstanceType, defaultType)}
	}
	spot := g.Spot || lo.FromPtrOr(g.InstancesDistribution.OnDemandPercentage, 100) == 0
	pool.Requirements = []constraints.Requirement{nodeclass.In(constraints.LabelCapacityType, lo.Ternary(spot, instancetype.Spot, instancetype.OnDemand))}
	if len(group.types) > 0 {
		pool.Requirements = append(pool.Requirements, nodeclass.In(corev1.LabelInstanceTypeStable, group.types...))
	}
	if len(g.AvailabilityZones) > 0 {
		pool.Requirements = append(pool.Requirements, nodeclass.In(corev1.LabelTopologyZone, g.AvailabilityZones...))
	}
	pool.Labels = labels.Merge(g.Labels, labels.Set{"alpha.eksctl.io/nodegroup-name": g.Name})
	if managed {
		pool.Labels["eks.amazonaws.com/nodegroup"], pool.Labels["eks.amazonaws.com/capacityType"] = g.Name, lo.Ternary(spot, "SPOT", "ON_DEMAND")
	}
	if strings.HasPrefix(g.AMIFamily, "Windows") {
		pool.OS = string(corev1.Windows)
		s.warnings.add(warnWindowsPrices, g.Name)
	}
	return group, checkTaints("taints", g.Taints)
}
