package binpack_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
)

// laidOut builds a plan from lines such as "large a web-0 web-1": a new node's type, its zone and its pods.
func laidOut(nodes ...string) *binpack.Plan {
	plan, prices := &binpack.Plan{}, map[string]float64{"small": 0.10, "medium": 0.19, "large": 0.36}
	for _, line := range nodes {
		words := strings.Fields(line)
		var pods []string
		for _, name := range words[2:] {
			pods = append(pods, "default/"+name)
		}
		plan.Packings = append(plan.Packings, binpack.Packing{
			NodeSpec: specOf("default", words[0], words[1]), Price: prices[words[0]],
			Options: []binpack.InstanceTypeOption{{InstanceType: words[0]}}, Nodes: []binpack.Node{{Pods: pods}},
		})
		plan.Cost, plan.Order = plan.Cost+prices[words[0]], append(plan.Order, pods...)
	}
	return plan
}

func TestVerifyChecksEachGuarantee(t *testing.T) {
	const zone = corev1.LabelTopologyZone
	pending := func(app, cpu string, n int, edits ...podEdit) []*corev1.Pod {
		return replicasOn(app, cpu, make([]string, n), edits...)
	}
	web, tied := binpack.Request{Pods: pending("web", "1", 3)}, binpack.Request{Pods: pending("web", "1", 3, selecting(zone, "a"))}
	running := binpack.Request{Nodes: zonedNodes("4", "a1"), Pods: replicasOn("web", "1", []string{"", "a1", "a1", "a1"})}
	spare := binpack.Request{Pods: web.Pods, Headroom: podsOf("spare", 2, "1")}
	beside := binpack.Request{Pods: slices.Concat(web.Pods, pending("api", "1", 3))}
	oneTied := binpack.Request{Pods: slices.Concat(tied.Pods[:1], pending("api", "1", 1))}
	awkward := binpack.Request{Pods: slices.Concat(pending("big", "1600m", 2), pending("web", "1200m", 4))}
	byNode, byZone := binpack.WithSpreadReplicas(binpack.DomainNode), binpack.WithSpreadReplicas(binpack.DomainZone)
	loseNode, loseZone := binpack.WithSurvive(binpack.DomainNode), binpack.WithSurvive(binpack.DomainZone)
	exempt := func(plan *binpack.Plan, guarantee string, pods ...string) *binpack.Plan {
		var from binpack.Guarantee
		require.NoError(t, from.UnmarshalText([]byte(guarantee)))
		for _, pod := range pods {
			plan.Relaxed = append(plan.Relaxed, binpack.Relaxation{Pod: "default/" + pod, Kind: binpack.RelaxedGuarantee, Guarantee: from})
		}
		return plan
	}
	const together, two, third = "medium a web-0 web-1 web-2", "small a web-0 web-1", "small b web-2"

	for _, tc := range []struct {
		req    binpack.Request
		option binpack.Option
		plan   *binpack.Plan
		fault  string
	}{
		{web, byNode, laidOut(together), `spread-replicas: node "packings[0].nodes[0]" holds 3 of the 3 pods`},
		{web, byNode, laidOut(two, "small a web-2"), ""},
		{web, byZone, laidOut(two, "small a web-2"), `spread-replicas: zone "a" holds 3 of the 3 pods`},
		{web, byZone, laidOut(two, third), ""},
		{web, byZone, exempt(laidOut(two, "small a web-2"), "spread-replicas zone", "web-0"), "spread-replicas: it holds for no pod"},
		{beside, byZone, exempt(laidOut(two, "small a web-2", "small b api-0 api-1", "small c api-2"), "spread-replicas zone", "web-0"), ""},
		{web, byZone, exempt(laidOut(together), "spread-replicas zone", "web-0"), "spread-replicas: node"},
		{web, byZone, exempt(laidOut(together), "survive zone", "web-0"), "spread-replicas"},
		{running, byZone, laidOut("small a web-0"), `zone "a" holds 4 of the 4 pods`},
		{running, byZone, laidOut("small b web-0"), ""},

		{web, loseNode, laidOut(two, third), `survive: without node "packings[0].nodes[0]" there is no place for 1 pod(s)`},
		{web, loseNode, laidOut(two, third, "small a"), ""},
		{web, loseZone, laidOut(two, third, "small a"), `survive: without zone "a"`},
		{web, loseZone, laidOut(two, third, "small c"), ""},
		{tied, loseZone, laidOut(together, "large b"), "no place for 3 pod(s)"},
		{tied, loseZone, exempt(laidOut(together, "large b"), "survive zone", "web-0", "web-1"), `1 pod(s), such as ["default/web-2"]`},
		{tied, loseZone, exempt(laidOut(together), "survive zone", "web-0", "web-1", "web-2"), "survive: it holds for no pod"},
		{oneTied, loseZone, exempt(laidOut("small a web-0 api-0", "small b"), "survive zone", "web-0"), ""},
		{web, binpack.WithHeadroom(34), exempt(laidOut(together), "headroom", "web-0"), "headroom: it holds for no pod"},
		{tied, loseNode, exempt(laidOut(together), "survive zone", "web-0", "web-1", "web-2"), "no place for 3 pod(s)"},
		{running, loseZone, laidOut("small b web-0"), `without zone "a" there is no place for 2 pod(s)`},
		{running, loseZone, laidOut("medium b web-0"), ""},
		{awkward, loseZone, laidOut("large a big-0 big-1 web-0 web-1 web-2 web-3", "medium b", "medium c"), ""},

		{web, binpack.WithMaxShare(0.5, zone), laidOut(two, third), ""},
		{web, binpack.WithMaxShare(0.49, zone), laidOut(two, third), `max-share: nodes with "topology.kubernetes.io/zone=a" hold 0.5`},
		{web, binpack.WithMaxShare(0.5, corev1.LabelInstanceTypeStable), laidOut(two, third), "max-share"},
		{web, binpack.WithMaxShare(0.5, corev1.LabelInstanceTypeStable, zone), laidOut(two, third), ""},
		{running, binpack.WithMaxShare(0.5, zone), laidOut("medium b web-0"), ""},
		{running, binpack.WithMaxShare(0.5, zone), laidOut("large b web-0"), "zone=b"},

		{web, binpack.WithHeadroom(33), laidOut(together), ""},
		{web, binpack.WithHeadroom(34), laidOut(together), "headroom: there is no room for 1 pod(s)"},
		{tied, binpack.WithHeadroom(34), laidOut(together, "large b"), "headroom"},
		{running, binpack.WithHeadroom(50), laidOut("small b web-0"), ""},
		{running, binpack.WithHeadroom(51), laidOut("small b web-0"), "headroom"},
		{spare, binpack.WithHeadroom(0), laidOut(together), `no room for 1 pod(s), such as ["default/spare-1"]`},
		{spare, binpack.WithHeadroom(33), laidOut(together, "small b"), ""},
		{spare, binpack.WithHeadroom(34), laidOut(together, "small b"), "headroom"},
		{web, binpack.WithHeadroom(-1), laidOut(together), "-1"},
	} {
		plain := tc.req
		plain.Headroom = nil
		assert.NoError(t, binpack.Verify(threeSizes(), plain, tc.plan), "it is valid without the guarantee")
		if err := binpack.Verify(threeSizes(), tc.req, tc.plan, tc.option); tc.fault == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, tc.fault)
			assert.Equal(t, tc.fault != "-1", errors.Is(err, binpack.ErrGuarantee), tc.fault)
		}
	}
}

func TestVerifySkipsOnlyTheShareThatIsExempt(t *testing.T) {
	const zone, kind = corev1.LabelTopologyZone, corev1.LabelInstanceTypeStable
	req, plan := binpack.Request{Pods: podsOf("web", 2, "1")}, laidOut("small a web-0", "small a web-1")
	plan.Relaxed = []binpack.Relaxation{{Kind: binpack.RelaxedGuarantee, Guarantee: binpack.Guarantee{Kind: binpack.GuaranteeMaxShare, Keys: kind + "," + zone, Fraction: 0.55}}}
	verify := func(others ...binpack.Option) error {
		return binpack.Verify(threeSizes(), req, plan, append(others, binpack.WithMaxShare(0.55, zone, kind))...)
	}
	assert.NoError(t, verify())
	assert.EqualError(t, verify(binpack.WithMaxShare(0.55, zone)), `max-share: nodes with "`+zone+`=a" hold 1 of the CPUs, which is above 0.55`)
	assert.ErrorContains(t, verify(binpack.WithMaxShare(0.5, zone, kind)), "which is above 0.5")

	plan.Relaxed[0].Pod = "default/web-0"
	assert.ErrorContains(t, verify(), "which is above 0.55", "a share is not one pod's to give up")
}
