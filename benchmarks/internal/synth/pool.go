package synth

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// Labels of the built-in catalog's types.
const (
	LabelCategory   = "karpenter.k8s.aws/instance-category"
	LabelFamily     = "karpenter.k8s.aws/instance-family"
	LabelGeneration = "karpenter.k8s.aws/instance-generation"
	LabelCPU        = "karpenter.k8s.aws/instance-cpu"
	LabelSize       = "karpenter.k8s.aws/instance-size"
	LabelGPUMaker   = "karpenter.k8s.aws/instance-gpu-manufacturer"
)

// In asks for one of a label's values.
func In(key string, values ...string) constraints.Requirement {
	return constraints.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

// Pool returns the one that Karpenter's users tend to start from: amd64 nodes of the c, m and r categories, on demand.
// Each change replaces the requirement on its key, or is added.
func Pool(name string, changes ...constraints.Requirement) constraints.Pool {
	usual := []constraints.Requirement{
		In(corev1.LabelArchStable, "amd64"),
		In(constraints.LabelCapacityType, instancetype.OnDemand),
		In(LabelCategory, "c", "m", "r"),
		{Key: LabelGeneration, Operator: corev1.NodeSelectorOpGt, Values: []string{"2"}},
	}
	return constraints.Pool{Name: name, Requirements: lo.UniqBy(slices.Concat(changes, usual), func(r constraints.Requirement) string { return r.Key })}
}
