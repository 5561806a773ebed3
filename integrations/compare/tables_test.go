package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/integrations/compare/internal/peer"
)

func TestMeansCoverLargeBatchesThatBothPlaced(t *testing.T) {
	against := func(pods int, karpenter peer.Plan) *batch {
		return &batch{pods: pods, karpenter: karpenter, nodepack: peer.Plan{Cost: 1, Took: time.Second}}
	}
	var out strings.Builder
	writeBatches(&out, []*batch{
		against(1000, peer.Plan{Cost: 1, Took: 2 * time.Second}),
		against(5000, peer.Plan{Cost: 4, Took: 8 * time.Second}),
		against(999, peer.Plan{Cost: 9, Took: time.Hour}),
		against(1000, peer.Plan{Cost: 9, Took: time.Hour, LeftOut: 1}),
	})
	assert.Contains(t, out.String(), "| Geometric mean of the 2 with 1000 pods or more |  |  | -50.0% |  |  |  |  |  | 4.0 |")
}

func TestMishapsOfADayAreShown(t *testing.T) {
	var out strings.Builder
	writeDays(&out, []*day{{name: "bad", players: players, reports: []*simulate.Report{
		{LongestWait: 1200}, {Killed: 3}, {Faults: 2, FirstFaults: []string{"at 1s, a rule broke", "at 2s, another"}},
	}}})
	assert.Contains(t, out.String(), "- `bad` under Karpenter: a pod was left without a node for 20 minutes.")
	assert.Contains(t, out.String(), "- `bad` under nodepack, unsteered: lost nodes killed 3 of its pods.")
	assert.Contains(t, out.String(), "- `bad` under nodepack, steered: 2 faults, the first at 1s, a rule broke.")
}
