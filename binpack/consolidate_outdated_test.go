package binpack_test

import (
	"fmt"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
)

func TestOutdatedNodesGoInOrderAndWithinBudgets(t *testing.T) {
	drift := func(nodes string) constraints.PoolDisruption {
		return constraints.PoolDisruption{Budgets: []constraints.NodeBudget{{Nodes: nodes, Reasons: []string{constraints.ReasonDrifted}}}}
	}
	for name, tc := range map[string]struct {
		pool constraints.PoolDisruption
		edit func(*runningCluster)
		want [][]string
	}{
		"a tenth at a time": {want: [][]string{{"n3"}, {"n1"}, {"n2"}}},
		"a budget of two":   {pool: drift("2"), want: [][]string{{"n1", "n3"}, {"n2"}}},
		"a budget of none":  {pool: drift("0")},
		"a pool that never consolidates": {
			pool: constraints.PoolDisruption{Policy: constraints.ConsolidateNever}, want: [][]string{{"n3"}, {"n1"}, {"n2"}},
		},
		"a type that is no longer sold": {
			edit: func(c *runningCluster) { c.Nodes[3].Labels[corev1.LabelInstanceTypeStable] = "retired" },
			want: [][]string{{"n3"}, {"n1"}, {"n2"}},
		},
		"an annotated pod and a protected node": {
			edit: func(c *runningCluster) {
				c.Pods[3].Annotations, c.Protected = map[string]string{"karpenter.sh/do-not-disrupt": "true"}, []string{"n2"}
			},
			want: [][]string{{"n1"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newRunningCluster(t, constraints.Pool{Name: "default", Disruption: tc.pool})
			for i := range 4 {
				c.node(fmt.Sprint("n", i), "8", 8)
			}
			if c.Outdated = []string{"n3", "gone", "n1", "n2"}; tc.edit != nil {
				tc.edit(c)
			}
			packer, err := binpack.New(c.catalog, binpack.WithPools(c.pools...))
			require.NoError(t, err)
			result, err := packer.Consolidate(t.Context(), c.Request, c.Disruption)
			require.NoError(t, err)
			var removed [][]string
			for _, step := range result.Steps {
				removed = append(removed, step.Remove)
				assert.Equal(t, binpack.StepOutdated, step.Reason)
				assert.False(t, lo.SomeBy(step.Moves, func(m binpack.Move) bool { return lo.Contains(c.Outdated, m.To) }))
			}
			assert.Equal(t, tc.want, removed)
		})
	}
}
