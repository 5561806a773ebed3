package binpack_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

func TestConsolidationKeepsAGroupsMinimum(t *testing.T) {
	run := func(least int, disruption binpack.Disruption) *binpack.Consolidation {
		c := newRunningCluster(t)
		for i := range 4 {
			c.node(fmt.Sprint("n", i), "8", 1)
		}
		c.Groups = []binpack.Group{groupOf("a", least, zoneKey, c.Pods)}
		result, _, err := consolidateAndReplay(t.Context(), c.catalog, c.Request, disruption)
		require.NoError(t, err)
		return result
	}
	whole := run(4, binpack.Disruption{})
	assert.Empty(t, whole.Steps)
	assert.Contains(t, whole.Kept[0].Reason, "would take group a below its minimum of 4")
	assert.Len(t, run(4, binpack.Disruption{MustGo: []string{"n0"}}).Steps, 1)
	assert.Empty(t, run(4, binpack.Disruption{Outdated: []string{"n0"}}).Steps)

	spare := run(3, binpack.Disruption{})
	assert.LessOrEqual(t, spare.CostAfter, spare.CostBefore/2)
	for _, step := range slices.Concat(spare.Steps, run(3, binpack.Disruption{Outdated: []string{"n0", "n1", "n2"}}).Steps) {
		assert.LessOrEqual(t, len(step.Moves), 1)
	}
}

func TestPropertyConsolidationTakesNoGroupBelowItsMinimum(t *testing.T) {
	t.Parallel()
	forSeeds(t, 60, func(seed uint64) *scenario.Scenario { return scenario.Generate(seed, 10) }, func(seed uint64, s *scenario.Scenario) error {
		running := *s
		var err error
		if running.Request, err = afterPack(t.Context(), s.Catalog, s.Request, s.Options()...); err != nil {
			return err
		}
		// Half of the pods end, so that there is something to save.
		random := rand.New(rand.NewPCG(seed, 2))
		running.Pods = slices.DeleteFunc(running.Pods, func(pod *corev1.Pod) bool { return cluster.Pending(pod) || random.IntN(2) == 0 })
		req := withGroups(seed, &running).Request
		result, _, err := consolidateAndReplay(t.Context(), s.Catalog, req, binpack.Disruption{}, s.Options()...)
		if err != nil {
			return err
		}
		for _, step := range result.Steps {
			for _, group := range req.Groups {
				moved := lo.CountBy(step.Moves, func(move binpack.Move) bool { return slices.Contains(group.Pods, move.Pod) })
				if moved > 0 && len(group.Pods)-moved < cmp.Or(group.Min, len(group.Pods)) {
					return fmt.Errorf("a group falls below its minimum: %+v in %+v", group, step)
				}
			}
		}
		return nil
	})
}
