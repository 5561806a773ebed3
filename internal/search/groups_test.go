package search

import (
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

func TestAGangThatSharesANodeGetsOne(t *testing.T) {
	pods := replicas("job", 3, 2000)
	e := engineOf(t, typeOf("small", 2, 0.1), typeOf("large", 8, 0.9))
	plan := packed(t, e, cluster.Snapshot{Pods: pods, Groups: []model.Group{{Name: "job", Pods: keys(pods), TopologyKey: corev1.LabelHostname}}})
	require.Len(t, plan.Packings, 1)
	assert.Equal(t, [][]string{keys(pods)}, plan.Packings[0].Nodes)
}

func TestGuaranteesKeepTheGangsThatWereChosen(t *testing.T) {
	train, vast := replicas("train", 6, 2000), append(replicas("vast", 2, 1000), replicas("driver", 1, 99_000)...)
	s := cluster.Snapshot{Pods: slices.Concat(train, vast, replicas("web", 6, 1000)), Groups: []model.Group{
		{Name: "train", Pods: keys(train), TopologyKey: zoneKey}, {Name: "vast", Pods: keys(vast)},
	}}
	e := engineOf(t)
	plain := packed(t, e, s)
	e.Survive, e.Shares = corev1.LabelHostname, []model.Share{{Keys: []string{zoneKey}, Fraction: 0.5}}
	plan := packed(t, e, s)

	assert.Empty(t, plan.Relaxed)
	assert.Greater(t, plan.Cost, plain.Cost)
	assert.Len(t, plan.Left, len(vast))
	assert.Equal(t, plain.Left, plan.Left)
	zones := sets.New[string]()
	for _, packing := range plan.Packings {
		if lo.Some(slices.Concat(packing.Nodes...), keys(train)) {
			zones.Insert(packing.Zone)
		}
	}
	assert.Len(t, zones, 1)
}
