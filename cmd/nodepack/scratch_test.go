package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/report"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

var dumps = flag.Uint64("dumps", 40, "how many random dumps to pack from scratch")

func TestEveryRunningPodHasAPlaceFromScratchOrStays(t *testing.T) {
	t.Parallel()
	staying, grouped := 0, 0
	for seed := range *dumps {
		objects := scenario.Dump(seed)
		dump := string(lo.Must(json.Marshal(objects)))
		packed := nodepackContext(t.Context(), dump, "pack", "-f", "-", "--from-scratch", "--effort", "fast", "-o", "json")
		plan, err := report.ReadFile(strings.NewReader(packed.stdout))
		require.NoError(t, err, "seed %d: %s", seed, packed.stderr)
		require.Empty(t, plan.Unschedulable, "seed %d", seed)
		listed := slices.Concat(plan.Order, lo.FlatMap(plan.Today.Staying, func(s report.Stay, _ int) []string { return s.Pods }))
		for _, object := range objects {
			if pod, isPod := object.(*corev1.Pod); isPod && cluster.NeedsPlace(pod) {
				require.Contains(t, listed, cluster.Key(pod), "seed %d", seed)
			}
		}
		verified := nodepackContext(t.Context(), dump, "verify", tempFile(t, packed.stdout), "-f", "-", "--from-scratch")
		require.Equal(t, exitOK, verified.status, "seed %d: %s", seed, verified.stderr)
		staying += len(listed) - len(plan.Order)
		grouped += lo.SumBy(plan.Packings, func(p binpack.Packing) int { return lo.Ternary(p.Pool == "default", 0, p.PodCount()) })
	}
	assert.Greater(t, grouped, staying/2, "node groups hold pods, and not all just stay")
}

func TestTheOutputListsNodeGroupsAndWhatStays(t *testing.T) {
	node := func(name, labels string) string {
		return fmt.Sprintf(`---
{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {node.kubernetes.io/instance-type: large, topology.kubernetes.io/zone: a, %s}},
 status: {capacity: {cpu: 8, memory: 32Gi, pods: 110}}}
`, name, labels)
	}
	dump := node("n1", "eks.amazonaws.com/nodegroup: batch") + node("api", "node-role.kubernetes.io/master: ''") + deploymentYAML("web", 1, "1")
	packed := onTwoTypes(t, dump, "pack", "--from-scratch").stdout
	assert.Regexp(t, `NODE GROUP.*\nbatch +1 +large`, packed)
	assert.Regexp(t, `api +0 +it is part of the control plane`, packed)
	assert.Contains(t, packed, "Today     5.0000 an hour")
	assert.Regexp(t, `NODE GROUP.*\nbatch +1 +large`, onTwoTypes(t, dump, "consolidate").stdout)
	assert.Contains(t, onTwoTypes(t, dump, "consolidate", "--min-nodes", "default=1").stderr, `name a node group, such as "batch"`)
}
