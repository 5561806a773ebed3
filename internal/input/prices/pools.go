package prices

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

const labelAKSPriority = "kubernetes.azure.com/scalesetpriority"

// A cloudsTaint is one that a service puts on some nodes, unasked.
type cloudsTaint struct {
	corev1.Taint
	// pool names the default pool of those nodes.
	pool string
	// onNodesWith is a label key that tells the service's nodes, and label picks those that get the taint. With no values, any value does.
	onNodesWith, label string
	values             []string
	// inPlaceOf is the default that a pod gives up by tolerating the taint.
	inPlaceOf string
}

var cloudsTaints = []cloudsTaint{
	{noSchedule(labelAKSPriority, "spot"), "spot", labelAKSPriority, labelAKSPriority, []string{"spot"}, constraints.LabelCapacityType},
	{noSchedule(corev1.LabelArchStable, "arm64"), "arm64", labelGKEMachineFamily, corev1.LabelArchStable, []string{"arm64"}, corev1.LabelArchStable},
	{noSchedule(string(nvidiaGPU), "present"), "gpu", labelGKEMachineFamily, labelGKEAccelerator, nil, ""},
}

func noSchedule(key, value string) corev1.Taint {
	return corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffectNoSchedule}
}

// sides returns what holds of the nodes that have the taint, and of the others.
func (t cloudsTaint) sides() (with, without constraints.Requirement) {
	if t.values == nil {
		return constraints.Requirement{Key: t.label, Operator: corev1.NodeSelectorOpExists},
			constraints.Requirement{Key: t.label, Operator: corev1.NodeSelectorOpDoesNotExist}
	}
	return constraints.Requirement{Key: t.label, Operator: corev1.NodeSelectorOpIn, Values: t.values},
		constraints.Requirement{Key: t.label, Operator: corev1.NodeSelectorOpNotIn, Values: t.values}
}

func isCloudsTaint(taint corev1.Taint) bool {
	return slices.ContainsFunc(cloudsTaints, func(known cloudsTaint) bool { return known.Taint == taint })
}

// defaultPools returns pools as careful as the built-in catalog's: no burstable or very old types on AWS, and amd64 on demand
// unless a pod asks otherwise. The offerings that the cloud taints are set apart.
func defaultPools(catalog *instancetype.Catalog) []instancetype.DefaultPool {
	offers := func(requirements ...constraints.Requirement) bool {
		selector := labels.NewSelector()
		for _, r := range requirements {
			selector = selector.Add(*lo.Must(labels.NewRequirement(r.Key, operators[r.Operator], r.Values)))
		}
		return len(catalog.Select(selector).InstanceTypes) > 0
	}
	is := func(key string, operator corev1.NodeSelectorOperator, values ...string) constraints.Requirement {
		return constraints.Requirement{Key: key, Operator: operator, Values: values}
	}
	// A default is needed only where there is a choice.
	defaults := lo.PickBy(map[string]string{corev1.LabelArchStable: "amd64", constraints.LabelCapacityType: instancetype.OnDemand},
		func(key, value string) bool {
			return offers(is(key, corev1.NodeSelectorOpIn, value)) && offers(is(key, corev1.NodeSelectorOpExists), is(key, corev1.NodeSelectorOpNotIn, value))
		})
	careful := lo.Filter(constraints.DefaultAWSPool().Requirements, func(r constraints.Requirement, _ int) bool {
		return offers(is(r.Key, corev1.NodeSelectorOpExists))
	})
	pools := []instancetype.DefaultPool{{Name: "default", Requirements: careful, Defaults: defaults}}
	for _, taint := range cloudsTaints {
		with, without := taint.sides()
		if !offers(with, is(taint.onNodesWith, corev1.NodeSelectorOpExists)) {
			continue
		}
		for i, pool := range pools {
			tainted := instancetype.DefaultPool{
				Name:         strings.TrimPrefix(pool.Name+"-"+taint.pool, "default-"),
				Requirements: append(slices.Clip(pool.Requirements), with),
				Taints:       append(slices.Clip(pool.Taints), taint.Taint),
				Defaults:     lo.OmitByKeys(pool.Defaults, []string{taint.inPlaceOf}),
			}
			if offers(tainted.Requirements[len(careful):]...) {
				pools[i].Requirements = append(slices.Clip(pool.Requirements), without)
				pools = append(pools, tainted)
			}
		}
	}
	if len(pools) == 1 && len(defaults)+len(careful) == 0 {
		return nil
	}
	return pools
}

var operators = map[corev1.NodeSelectorOperator]selection.Operator{
	corev1.NodeSelectorOpIn: selection.In, corev1.NodeSelectorOpNotIn: selection.NotIn,
	corev1.NodeSelectorOpExists: selection.Exists, corev1.NodeSelectorOpDoesNotExist: selection.DoesNotExist,
}
