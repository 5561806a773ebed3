package consolidate

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/internal/model"
)

const neuron = "aws.amazon.com/neuron"

// hostWith returns a node of 8 cores, whose pods each cost 1 a core in a fresh plan.
func hostWith(name string, price float64, cores ...float64) *host {
	h := &host{node: &corev1.Node{}, price: price, pool: &poolSize{allowance: map[string]int{"Underutilized": 100}}}
	h.node.Name, h.node.Status.Allocatable = name, corev1.ResourceList{"cpu": resource.MustParse("8")}
	for i, size := range cores {
		h.tenants = append(h.tenants, &tenant{key: fmt.Sprint(name, i), host: h, value: size, requests: []request{{"cpu", size}}})
	}
	return h
}

func searcherOf(evictionCost float64, hosts ...*host) *searcher {
	s := &searcher{state: &state{nodes: hosts, rules: Rules{EvictionCost: evictionCost}, tenants: map[string]*tenant{}}}
	for _, h := range hosts {
		for _, pod := range h.tenants {
			s.tenants[pod.key] = pod
		}
	}
	return s
}

func TestAPodIsValuedByTheResourceThatRunsOut(t *testing.T) {
	model, web := &tenant{requests: []request{{"cpu", 1}, {neuron, 1}}}, &tenant{requests: []request{{"cpu", 1}}}
	divide(100, []*tenant{model, web}, corev1.ResourceList{"cpu": resource.MustParse("8"), neuron: resource.MustParse("1")})
	assert.InDelta(t, 100, model.value+web.value, 1e-9)
	assert.Less(t, web.value, 5.0)
}

func TestTheSurplusIsTheNodesThatThePodsDoNotNeed(t *testing.T) {
	s := searcherOf(0.1, hostWith("many", 8, 1, 1, 1, 1), hostWith("few", 8, 4), hostWith("dear", 12, 8), hostWith("idle", 8, 1))
	assert.Equal(t, []string{"dear", "idle"}, namesOf(s.surplus(s.candidates()).nodes))

	s.rules.EvictionCost = 7.5
	assert.Equal(t, []string{"dear"}, namesOf(s.surplus(s.candidates()).nodes), "the other no longer pays for its move")
}

func TestThePartsOfAStepAreJudgedByThemselves(t *testing.T) {
	s := searcherOf(0.1, hostWith("a", 8, 4), hostWith("b", 8, 4), hostWith("alike", 8, 8), hostWith("idle", 8, 1))
	trial := s.newTrial(s.nodes)
	trial.plan = &model.Plan{Packings: []model.Packing{{Price: 8, Nodes: [][]string{{"a0", "b0"}, {"alike0"}}}}}
	assert.Equal(t, []string{"alike"}, namesOf(s.losingParts(trial)))
}

func TestNodesLikeOneThatFailedMoveBack(t *testing.T) {
	first, alike, other := hostWith("first", 8, 1), hostWith("alike", 8, 1), hostWith("other", 4, 1)
	alike.pool = first.pool
	proposals := []proposal{{[]*host{first}, 7}, {[]*host{alike}, 7}, {[]*host{other}, 4}}
	left := afterTrial(proposals, proposals[0], &trial{blocked: map[*host]objection{first: {cause: keptNoRoom}}})
	assert.Equal(t, []proposal{{[]*host{other}, 4}, {[]*host{alike}, 3.5}}, left)
}

func TestManyAlikeDoNotHideTheirPartner(t *testing.T) {
	hosts := []*host{hostWith("partner", 8, 6)}
	for i := range 2 * worstTogether {
		hosts = append(hosts, hostWith(fmt.Sprint(i), 8, 1))
		hosts[i+1].pool = hosts[1].pool
	}
	hosts[0].price = 7
	s := searcherOf(0.1, hosts...)
	assert.Contains(t, namesOf(s.worstBuys(s.candidates())[0]), "partner")
}
