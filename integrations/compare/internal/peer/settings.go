package peer

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/awslabs/operatorpkg/object"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/nodepack/nodepack/constraints"
)

const labelCPU = "karpenter.k8s.aws/instance-cpu"

// Settings are what an operator would tune. All else has Karpenter's defaults.
type Settings struct {
	Policy           v1.ConsolidationPolicy
	ConsolidateAfter time.Duration
	// MaxCPU, above 0, keeps larger nodes out of every pool.
	MaxCPU     int
	SpotToSpot bool
}

// Validate returns an error that names the first setting at fault.
func (s Settings) Validate() error {
	policies := []v1.ConsolidationPolicy{v1.ConsolidationPolicyWhenEmptyOrUnderutilized, v1.ConsolidationPolicyBalanced, v1.ConsolidationPolicyWhenEmpty}
	switch {
	case !slices.Contains(policies, s.Policy):
		return fmt.Errorf("the policy %q is none of %v", s.Policy, policies)
	case s.ConsolidateAfter < 0:
		return fmt.Errorf("consolidateAfter, %v, is negative", s.ConsolidateAfter)
	case s.MaxCPU < 0:
		return fmt.Errorf("the cap on CPUs, %d, is negative", s.MaxCPU)
	}
	return nil
}

func (s Settings) String() string {
	return fmt.Sprintf("consolidationPolicy %s, consolidateAfter %v, %s, and spot-to-spot consolidation %s", s.Policy, s.ConsolidateAfter,
		lo.Ternary(s.MaxCPU > 0, fmt.Sprintf("nodes of up to %d CPUs", s.MaxCPU), "no cap on node CPUs"), lo.Ternary(s.SpotToSpot, "on", "off"))
}

// withOptions adds the options of Karpenter's process, which its code reads from the context.
func (s Settings) withOptions(ctx context.Context) (context.Context, error) {
	o, flags := &options.Options{}, &options.FlagSet{FlagSet: flag.NewFlagSet("karpenter", flag.ContinueOnError)}
	o.AddFlags(flags)
	if err := o.Parse(flags); err != nil {
		return nil, err
	}
	o.FeatureGates.SpotToSpotConsolidation = s.SpotToSpot
	return o.ToContext(ctx), nil
}

// nodePool converts a pool's requirements, labels, taints and weight. It is ready, and has the defaults of the CRD.
func (s Settings) nodePool(pool constraints.Pool) *v1.NodePool {
	requirements := lo.Map(pool.Requirements, func(r constraints.Requirement, _ int) v1.NodeSelectorRequirementWithMinValues {
		return v1.NodeSelectorRequirementWithMinValues{Key: r.Key, Operator: r.Operator, Values: slices.Clone(r.Values), MinValues: lo.EmptyableToPtr(r.MinValues)}
	})
	if s.MaxCPU > 0 {
		requirements = append(requirements,
			v1.NodeSelectorRequirementWithMinValues{Key: labelCPU, Operator: v1.NodeSelectorOpLte, Values: []string{strconv.Itoa(s.MaxCPU)}})
	}
	class := object.GVK(&v1alpha1.KWOKNodeClass{})
	converted := &v1.NodePool{
		ObjectMeta: metav1.ObjectMeta{Name: pool.Name, UID: types.UID("pool-" + pool.Name)},
		Spec: v1.NodePoolSpec{
			Weight: lo.EmptyableToPtr(pool.Weight),
			Template: v1.NodeClaimTemplate{ObjectMeta: v1.ObjectMeta{Labels: pool.Labels}, Spec: v1.NodeClaimTemplateSpec{
				Requirements: requirements, Taints: pool.Taints,
				NodeClassRef: &v1.NodeClassReference{Group: class.Group, Kind: class.Kind, Name: "default"},
				ExpireAfter:  v1.MustParseNillableDuration("720h"),
			}},
			Disruption: v1.Disruption{
				ConsolidationPolicy: s.Policy, ConsolidateAfter: v1.NillableDuration{Duration: &s.ConsolidateAfter}, Budgets: []v1.Budget{{Nodes: "10%"}},
			},
		},
	}
	converted.StatusConditions().SetTrue(v1.ConditionTypeValidationSucceeded)
	converted.StatusConditions().SetTrue(v1.ConditionTypeNodeClassReady)
	return converted
}
