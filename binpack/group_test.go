package binpack_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
)

const zoneKey = corev1.LabelTopologyZone

func groupOf(name string, least int, key string, pods []*corev1.Pod) binpack.Group {
	group := binpack.Group{Name: name, Min: least, TopologyKey: key}
	for _, pod := range pods {
		group.Pods = append(group.Pods, "default/"+pod.Name)
	}
	return group
}

func atMostNodes(n int) binpack.Option {
	return binpack.WithPools(constraints.Pool{Name: "p", Limits: amounts("nodes", fmt.Sprint(n))})
}

func placedBy(plan *binpack.Plan) map[string]int {
	counts := map[string]int{}
	for _, pod := range plan.Order {
		counts[pod[len("default/"):][:1]]++
	}
	return counts
}

func TestGroupsShareALimit(t *testing.T) {
	one := catalogOf(typeOf("only", 4, 1))
	a, b, w := podsOf("a", 8, "3"), podsOf("b", 5, "3100m"), podsOf("w", 2, "2500m")
	vip := podsOf("v", 2, "3", atPriority(1))
	for name, tc := range map[string]struct {
		limit  int
		pods   []*corev1.Pod
		groups []binpack.Group
		want   map[string]int
	}{
		"too large":                 {6, slices.Concat(a, w), []binpack.Group{groupOf("a", 8, "", a)}, map[string]int{"w": 2}},
		"its minimum is enough":     {6, a, []binpack.Group{groupOf("a", 5, "", a)}, map[string]int{"a": 6}},
		"more pods than it ousts":   {8, slices.Concat(a, w), []binpack.Group{groupOf("a", 0, "", a)}, map[string]int{"a": 8}},
		"never a higher priority's": {8, slices.Concat(a, vip), []binpack.Group{groupOf("a", 0, "", a)}, map[string]int{"v": 2}},
		"one of two":                {12, slices.Concat(a, b), []binpack.Group{groupOf("a", 0, "", a), groupOf("b", 0, "", b)}, map[string]int{"a": 8}},
		"the one that fits":         {7, slices.Concat(a, b), []binpack.Group{groupOf("a", 0, "", a), groupOf("b", 0, "", b)}, map[string]int{"b": 5}},
		"both at their minimum":     {9, slices.Concat(a, b), []binpack.Group{groupOf("a", 4, "", a), groupOf("b", 5, "", b)}, map[string]int{"a": 4, "b": 5}},
	} {
		plan := validPlan(t, one, binpack.Request{Pods: tc.pods, Groups: tc.groups}, atMostNodes(tc.limit))
		assert.Equal(t, tc.want, placedBy(plan), name)
	}
}

func TestManyGroupsFillALimit(t *testing.T) {
	var req binpack.Request
	for i := range 60 {
		pods := podsOf(fmt.Sprint("g", i), 8, fmt.Sprint(2100+i%7*200, "m"))
		req.Pods, req.Groups = append(req.Pods, pods...), append(req.Groups, groupOf(fmt.Sprint(i), 0, zoneKey, pods))
	}
	assert.Len(t, validPlan(t, catalogOf(typeOf("only", 4, 1)), req, atMostNodes(243)).Order, 240)
}

func TestARefusedGroupHasOneReason(t *testing.T) {
	pods := podsOf("a", 8, "3")
	for want, group := range map[string]binpack.Group{
		"its group a needs 8 pods, and only 6 can be placed; pod default/a-6 has no place: ": groupOf("a", 8, "", pods),
		"needs 8 pods in one topology.kubernetes.io/zone, and only 6 can be placed, in ":     groupOf("a", 8, zoneKey, pods),
		"its group a needs 9 pods, and only 8 exist":                                         groupOf("a", 9, "", pods),
		"needs 2 pods in one rack, but no node on offer has that label":                      groupOf("a", 2, "rack", pods),
		"its group a has no definition":                                                      {Name: "a", Pods: groupOf("a", 0, "", pods).Pods, Undefined: true},
	} {
		plan := validPlan(t, catalogOf(typeOf("only", 4, 1)), binpack.Request{Pods: pods, Groups: []binpack.Group{group}}, atMostNodes(6))
		require.Len(t, plan.Unschedulable, 8, want)
		assert.Zero(t, plan.Cost)
		assert.Contains(t, plan.Unschedulable[0].Reason, want)
		for _, left := range plan.Unschedulable {
			assert.Equal(t, binpack.Unschedulable{Pod: left.Pod, Cause: binpack.CauseGroup, Reason: plan.Unschedulable[0].Reason}, left)
		}
	}
}

func TestAGroupTakesTheBestDomain(t *testing.T) {
	pods := podsOf("a", 6, "3")
	request := func() binpack.Request {
		return binpack.Request{Pods: slices.Clone(pods), Groups: []binpack.Group{groupOf("a", 0, zoneKey, pods)}}
	}
	catalog := catalogOf(typeOf("only", 4, 1))
	assert.Equal(t, map[string]int{"a": 6}, nodesBy(validPlan(t, catalog, request()), byZone))

	req := request()
	req.Nodes = []*corev1.Node{nodeOf("idle", "7", zoneKey, "c")}
	assert.Equal(t, map[string]int{"c": 4}, nodesBy(validPlan(t, catalog, req), byZone), "room that is paid for")

	req.Pods[0] = podsOf("a", 1, "3", runningOn("home"))[0]
	req.Nodes = append(req.Nodes, nodeOf("home", "3", zoneKey, "b"))
	assert.Equal(t, map[string]int{"b": 5}, nodesBy(validPlan(t, catalog, req), byZone), "a bound member fixes it")

	req = request()
	req.Pods[5] = podsOf("a", 6, "3", selecting(zoneKey, "c"))[5]
	assert.Equal(t, map[string]int{"c": 6}, nodesBy(validPlan(t, catalog, req), byZone), "one member can go only there")

	// The cheapest zone has room for five.
	catalog.InstanceTypes[0].Offerings[0].Price, catalog.InstanceTypes[0].Offerings[2].Price = 0.1, 0.5
	quota := binpack.WithLimits(constraints.Limit{Name: "a", Selector: oneOf(zoneKey, "a"), Resources: amounts("nodes", "5")})
	plan := validPlan(t, catalog, request(), quota)
	assert.Equal(t, map[string]int{"c": 6}, nodesBy(plan, byZone))
	assert.Positive(t, plan.LowerBound)
}

func TestAGroupFindsTheOneRackWithRoom(t *testing.T) {
	pods := podsOf("a", 4, "8")
	req := binpack.Request{Pods: pods, Groups: []binpack.Group{groupOf("a", 0, "rack", pods)}}
	for i := range 300*3 + 1 {
		req.Nodes = append(req.Nodes, nodeOf(fmt.Sprint("n", i), "8", "rack", fmt.Sprint((i+277)%300)))
	}
	plan := validPlan(t, threeSizes(), req)
	assert.Len(t, plan.Order, 4)
	assert.Zero(t, plan.Cost)
}

func TestAGroupOnOneNode(t *testing.T) {
	pods := podsOf("a", 3, "2")
	catalog := catalogOf(typeOf("small", 2, 0.1), typeOf("large", 8, 0.9))
	plan := validPlan(t, catalog, binpack.Request{Pods: pods, Groups: []binpack.Group{groupOf("a", 0, corev1.LabelHostname, pods)}})
	assert.Equal(t, map[string]int{"large": 1}, nodesBy(plan, byType))
}

func TestGroupsUnderGuarantees(t *testing.T) {
	pods := podsOf("a", 4, "3")
	req := binpack.Request{Pods: pods, Groups: []binpack.Group{groupOf("a", 0, zoneKey, pods)}}
	catalog := catalogOf(typeOf("only", 4, 1))
	assert.Equal(t, map[string]int{"a": 5}, nodesBy(validPlan(t, catalog, req, binpack.WithSurvive(binpack.DomainNode)), byZone))
	assert.Len(t, validPlan(t, catalog, req, binpack.WithSurvive(binpack.DomainZone)).Order, 4)
}

func TestVerifyJudgesGroups(t *testing.T) {
	pods, catalog := podsOf("a", 6, "3"), catalogOf(typeOf("only", 4, 1))
	blind := validPlan(t, catalog, binpack.Request{Pods: pods}, atMostNodes(4))
	for want, group := range map[string]binpack.Group{
		`group "a" needs 6 pods, and has 4`: groupOf("a", 0, "", pods),
		`group "a" must agree on`:           groupOf("a", 4, zoneKey, pods),
		`without the label "rack"`:          groupOf("a", 4, "rack", pods),
	} {
		assert.ErrorContains(t, binpack.Verify(catalog, binpack.Request{Pods: pods, Groups: []binpack.Group{group}}, blind, atMostNodes(4)), want)
	}
}

func TestMalformedGroups(t *testing.T) {
	pods := podsOf("a", 2, "1")
	for want, groups := range map[string][]binpack.Group{
		"groups[0]: name: is empty":             {groupOf("", 0, "", pods)},
		`group "a": min: -1 is negative`:        {groupOf("a", -1, "", pods)},
		`"default/a-0" is already in group "a"`: {groupOf("a", 0, "", pods), groupOf("b", 0, "", pods)},
		"is not of the form namespace/name":     {{Name: "a", Pods: []string{"a-0"}}},
		"topologyKey: ":                         {groupOf("a", 0, "a b", pods)},
	} {
		_, err := fastPacker(t, threeSizes()).Pack(t.Context(), binpack.Request{Pods: pods, Groups: groups})
		assert.ErrorContains(t, err, want)
	}
}
