package prices

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

const labelAKSPriority = "kubernetes.azure.com/scalesetpriority"

// A cloudsTaint is one that a service puts, unasked, on each node that has the label of the same key and value.
type cloudsTaint struct {
	corev1.Taint
	// onNodesWith is a label key that tells the service's nodes.
	onNodesWith string
	// inPlaceOf is the default that a pod gives up by tolerating the taint.
	inPlaceOf string
}

var cloudsTaints = []cloudsTaint{
	{corev1.Taint{Key: labelAKSPriority, Value: "spot", Effect: corev1.TaintEffectNoSchedule}, labelAKSPriority, constraints.LabelCapacityType},
	{corev1.Taint{Key: corev1.LabelArchStable, Value: "arm64", Effect: corev1.TaintEffectNoSchedule}, labelGKEMachineFamily, corev1.LabelArchStable},
}

func isCloudsTaint(taint corev1.Taint) bool {
	return slices.ContainsFunc(cloudsTaints, func(known cloudsTaint) bool { return known.Taint == taint })
}

// defaultPools returns pools as careful as the built-in catalog's: no burstable or very old types on AWS, and amd64 on demand
// unless a pod asks otherwise. The offerings that the cloud taints are set apart. A catalog is for one cloud, and each has one such taint.
func defaultPools(catalog *instancetype.Catalog) []instancetype.DefaultPool {
	offers := func(selector string) bool {
		parsed, err := labels.Parse(selector)
		return err == nil && len(catalog.Select(parsed).InstanceTypes) > 0
	}
	// A default is needed only where there is a choice.
	defaults := lo.PickBy(map[string]string{corev1.LabelArchStable: "amd64", constraints.LabelCapacityType: instancetype.OnDemand},
		func(key, value string) bool { return offers(key+"="+value) && offers(key+","+key+"!="+value) })
	requirements := lo.Filter(constraints.DefaultAWSPool().Requirements, func(r constraints.Requirement, _ int) bool { return offers(r.Key) })
	for _, taint := range cloudsTaints {
		if !offers(taint.onNodesWith + "," + taint.Key + "=" + taint.Value) {
			continue
		}
		whose := func(operator corev1.NodeSelectorOperator) []constraints.Requirement {
			return []constraints.Requirement{{Key: taint.Key, Operator: operator, Values: []string{taint.Value}}}
		}
		return []instancetype.DefaultPool{
			{Name: "default", Requirements: whose(corev1.NodeSelectorOpNotIn), Defaults: defaults},
			{
				Name: taint.Value, Requirements: whose(corev1.NodeSelectorOpIn), Taints: []corev1.Taint{taint.Taint},
				Defaults: lo.OmitByKeys(defaults, []string{taint.inPlaceOf}),
			},
		}
	}
	if len(defaults)+len(requirements) == 0 {
		return nil
	}
	return []instancetype.DefaultPool{{Name: "default", Requirements: requirements, Defaults: defaults}}
}
