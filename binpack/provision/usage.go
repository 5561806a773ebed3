package provision

import (
	"cmp"
	"hash/maphash"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/policy"
)

const (
	// reappraiseEvery bounds how long jobs age unnoticed in a cluster that does not change.
	reappraiseEvery = time.Minute
)

// A usage keeps track of the use that is made of each node, and knows what disturbing pods is worth.
type usage struct {
	*ledger
	policy.Fleet
	corePrice, evictionCost, waitCost float64

	// layout stands for which pod is on which node, and appraised is when the fleet last took that in.
	layout    uint64
	appraised time.Time
	// stays says whether a node is beyond the loop's reach, for those that a search has judged or a round has bought.
	stays map[string]bool
}

func (s *usage) configure(corePrice float64) {
	s.corePrice = corePrice
	s.appraised = time.Time{}
	s.evictionCost = cmp.Or(s.loop.EvictionCost, policy.DefaultEvictionCost(corePrice))
	s.waitCost = cmp.Or(s.loop.WaitCost, policy.DefaultWaitCost(corePrice))
}

// observe must see the view before the steps under way change it.
func (s *usage) observe(v *view, at *clock) {
	if s.loop.Evict == nil {
		return
	}
	type seat struct {
		namespace, pod, node string
		ending               bool
		annotations          int
	}
	var layout uint64
	for _, pod := range v.bound {
		layout += maphash.Comparable(s.seed, seat{pod.Namespace, pod.Name, pod.Spec.NodeName, pod.DeletionTimestamp != nil, len(pod.Annotations)})
	}
	for name := range v.nodes {
		layout += maphash.String(s.seed, name)
	}
	if layout == s.layout && at.since(s.appraised) < reappraiseEvery {
		return
	}
	s.layout, s.appraised = layout, at.now
	s.Observe(v.nodes, v.workloads(), s.priceOf, at.now)
	maps.DeleteFunc(s.stays, func(name string, _ bool) bool { return v.nodes[name] == nil })
	for name := range v.nodes {
		if t := s.targets[name]; t != nil && t.launch != nil {
			s.stays[name] = false
		}
	}
}

// priceOf goes by size for a node that the catalog has no price for.
func (s *usage) priceOf(node *corev1.Node) float64 {
	if price, found := s.prices.Of(node); found {
		return price
	}
	return s.corePrice * max(1, policy.LoadOf(node.Status.Allocatable).Size())
}

// learn notes which nodes no saving can remove. It passes over those that the loop itself kept from the search.
func (s *usage) learn(kept []binpack.KeptNode, withheld []string) {
	unjudged := sets.New(withheld...)
	for _, k := range kept {
		if !unjudged.Has(k.Node) {
			s.stays[k.Node] = k.Cause == binpack.KeptProtected || k.Cause == binpack.KeptUnmanaged || k.Cause == binpack.KeptMinNodes
		}
	}
}

func (s *usage) mayGo(node string) bool {
	stays, judged := s.stays[node]
	return judged && !stays
}
