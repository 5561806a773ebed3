package prices

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

const labelAKSPriority = "kubernetes.azure.com/scalesetpriority"

// A cloudsTaint is one that a service puts, unasked, on each node that has the label of the same key and value.
type cloudsTaint struct {
	corev1.Taint
	// onNodesWith is a label key that tells the service's nodes.
	onNodesWith string
}

var cloudsTaints = []cloudsTaint{
	{corev1.Taint{Key: labelAKSPriority, Value: "spot", Effect: corev1.TaintEffectNoSchedule}, labelAKSPriority},
	{corev1.Taint{Key: corev1.LabelArchStable, Value: "arm64", Effect: corev1.TaintEffectNoSchedule}, labelGKEMachineFamily},
}

func isCloudsTaint(taint corev1.Taint) bool {
	return slices.ContainsFunc(cloudsTaints, func(known cloudsTaint) bool { return known.Taint == taint })
}

// defaultPools sets apart the offerings that the catalog's cloud taints. A catalog is for one cloud, and each has one such taint.
func defaultPools(catalog *instancetype.Catalog) []instancetype.DefaultPool {
	for _, taint := range cloudsTaints {
		tainted, err := labels.Parse(taint.onNodesWith + "," + taint.Key + "=" + taint.Value)
		if err != nil || len(catalog.Select(tainted).InstanceTypes) == 0 {
			continue
		}
		whose := func(operator corev1.NodeSelectorOperator) []constraints.Requirement {
			return []constraints.Requirement{{Key: taint.Key, Operator: operator, Values: []string{taint.Value}}}
		}
		return []instancetype.DefaultPool{
			{Name: "default", Requirements: whose(corev1.NodeSelectorOpNotIn)},
			{Name: taint.Value, Requirements: whose(corev1.NodeSelectorOpIn), Taints: []corev1.Taint{taint.Taint}},
		}
	}
	return nil
}
