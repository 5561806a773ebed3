package solver

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// oneShape returns a problem of one dimension, with one offer at a price of 1.
func oneShape(room int64, classes ...Class) *Problem {
	return &Problem{Offers: 1, Shapes: []Shape{{Price: 1, Room: []int64{room}}}, Classes: classes}
}

func class1D(count int, size int64) Class {
	return Class{Count: count, Size: []int64{size}, Allowed: bitset.Full(1)}
}

// hostnames is the per-node layout of a problem with one site.
var hostnames = Layout{PerNode: true, Domain: []int{0}, Offered: []bool{false}}

func resultOf(nodes []node) *Result {
	result := &Result{}
	for _, n := range nodes {
		result.Nodes = append(result.Nodes, Node{Shape: n.shape, Pods: classCounts(untied(n.loads)), Used: n.used})
	}
	return result
}

// requireSound checks what the judge takes on trust: shapes, sizes, per-node caps, limits, and that no pod is placed twice.
// It returns how many pods are left out.
func requireSound(t *testing.T, p *Problem, result *Result) (left int) {
	t.Helper()
	placed, headroom := make([]int, len(p.Classes)), budget(slices.Clone(p.Headroom))
	for _, n := range result.Nodes {
		used := make([]int64, len(n.Used))
		for _, pods := range n.Pods {
			class := p.Classes[pods.Of]
			placed[pods.Of] += pods.N
			require.True(t, class.Allowed.Has(n.Shape), "a pod is on a shape that it may not use")
			for r, amount := range class.Size {
				used[r] += amount * int64(pods.N)
			}
			for _, k := range class.Owns {
				require.True(t, p.Counters[k].Rule != Cap || pods.N <= p.Counters[k].Max, "a cap is passed")
			}
		}
		require.Equal(t, used, n.Used)
		require.True(t, fitsWithin(used, p.Shapes[n.Shape].Room), "a node is over full")
		require.True(t, headroom.affords(&p.Shapes[n.Shape]), "a limit is passed")
		headroom.spend(&p.Shapes[n.Shape], 1)
	}
	for c, n := range placed {
		require.LessOrEqual(t, n, p.Classes[c].Count)
		left += p.Classes[c].Count - n
	}
	return left
}

// isLevel reports whether the spreads of a [randomProblem] hold, each of which counts one class over three zones.
func isLevel(p *Problem, result *Result) bool {
	byZone := make([][3]int, len(p.Classes))
	for _, n := range result.Nodes {
		for _, pods := range n.Pods {
			byZone[pods.Of][p.Shapes[n.Shape].Site] += pods.N
		}
	}
	for c, class := range p.Classes {
		for _, k := range class.Owns {
			if p.Counters[k].Rule == Spread && slices.Max(byZone[c][:])-slices.Min(byZone[c][:]) > p.Counters[k].Max {
				return false
			}
		}
	}
	return true
}

// withoutLimits returns a random problem in which every pod has a place.
func withoutLimits(seed, classes, pods int) *Problem {
	p := randomProblem(seed, classes, pods)
	for s := range p.Shapes {
		p.Shapes[s].Charges = nil
	}
	p.Headroom = nil
	return p
}
