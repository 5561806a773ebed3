package binpack_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/benchmarks/workloads"
	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

// renamed returns a request in which each name has a random prefix, so that the names sort in another order.
// The pattern's one group is the name.
func renamed(t *testing.T, req binpack.Request, names *regexp.Regexp, seed uint64) (out binpack.Request) {
	t.Helper()
	data, err := json.Marshal(req)
	require.NoError(t, err)
	random, prefixes := rand.New(rand.NewPCG(seed, 0)), map[string]string{}
	var edited []byte
	done := 0
	for _, match := range names.FindAllSubmatchIndex(data, -1) {
		name := string(data[match[2]:match[3]])
		if prefixes[name] == "" {
			prefixes[name] = fmt.Sprintf("%c%d", 'a'+random.IntN(26), random.IntN(100))
		}
		edited = append(append(edited, data[done:match[2]]...), prefixes[name]...)
		done = match[2]
	}
	require.NotEmpty(t, prefixes)
	require.NoError(t, json.Unmarshal(append(edited, data[done:]...), &out))
	return out
}

// nodesOf describes each node of a plan, without the names of its pods.
func nodesOf(plan *binpack.Plan) []string {
	var nodes []string
	for _, p := range plan.Packings {
		for _, n := range p.Nodes {
			nodes = append(nodes, fmt.Sprint(p.NodeSpec, p.Price, len(n.Pods)))
		}
	}
	for _, n := range plan.Existing {
		nodes = append(nodes, fmt.Sprint(n.Node, " ", len(n.Pods)))
	}
	slices.Sort(nodes)
	return nodes
}

func assertNamesDoNotMatter(t *testing.T, packer *binpack.Packer, req binpack.Request, names *regexp.Regexp, seed uint64) {
	t.Helper()
	before, err := packer.Pack(t.Context(), req)
	require.NoError(t, err)
	after, err := packer.Pack(t.Context(), renamed(t, req, names, seed))
	require.NoError(t, err)
	assert.Equal(t, nodesOf(before), nodesOf(after), "seed %d", seed)
}

func TestPropertyRenamingKeepsTheNodesUnderAnyRules(t *testing.T) {
	t.Parallel()
	// These are the workloads, the values of the label "app", and the second namespace.
	names := regexp.MustCompile(`["/](w\d+|[xyz]|other)["/-]`)
	for seed := range uint64(seedsOf(150)) {
		s := scenario.Generate(*firstSeed+seed, 30)
		packer, err := binpack.New(s.Catalog, s.Options(binpack.WithEffort(binpack.EffortFast))...)
		require.NoError(t, err)
		assertNamesDoNotMatter(t, packer, s.Request, names, *firstSeed+seed)
	}
}

func TestPropertyRenamingKeepsTheNodesOfABatch(t *testing.T) {
	t.Parallel()
	names := regexp.MustCompile(`"(app-[a-z0-9]+)`)
	for _, name := range []string{"web-30", "web-300", "pools-300", "diverse-100"} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(4) {
				batch, err := workloads.NewBatch(name, *firstSeed+seed)
				require.NoError(t, err)
				packer, err := binpack.New(batch.Catalog, binpack.WithPools(batch.Pools...))
				require.NoError(t, err)
				assertNamesDoNotMatter(t, packer, batch.Request, names, *firstSeed+seed)
			}
		})
	}
}
