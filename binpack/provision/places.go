package provision

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// places holds the pending pods that a batch has let in, by name.
type places map[string]*place

// A place is what the latest plan has in mind for a pending pod. A pending pod without one is waiting for its batch.
type place struct {
	uid types.UID
	// node is empty if the pod is unschedulable, or if toBuy is set: it needs a node that is not launched yet.
	node  string
	toBuy bool
	turn  int
	// reason says why it is unschedulable.
	reason string
	// since is when the pod was given this node.
	since  time.Time
	warned bool
	// refusals counts its failed bindings.
	refusals int
	// blocked is when it was first found not to pass the filters on its node.
	blocked time.Time
}

func (p *place) moveTo(at *clock, node string) {
	if p.node != node {
		p.since, p.warned = at.now, false
	}
	p.node, p.toBuy = node, false
}

func (ps places) byNode() map[string][]string {
	byNode := map[string][]string{}
	for name, p := range ps {
		if p.node != "" {
			byNode[p.node] = append(byNode[p.node], name)
		}
	}
	for _, pods := range byNode {
		slices.Sort(pods)
	}
	return byNode
}

func (ps places) count(matches func(*place) bool) int {
	n := 0
	for _, p := range ps {
		if matches(p) {
			n++
		}
	}
	return n
}

func needsNode(p *place) bool { return p.toBuy }

func (ps places) admit(pods ...podID) {
	for _, id := range pods {
		ps[id.name] = &place{uid: id.uid, toBuy: true}
	}
}

// displace has the pods that were meant for a node packed again at once.
func (ps places) displace(node string) {
	for _, p := range ps {
		if p.node == node {
			p.node, p.toBuy = "", true
		}
	}
}

func (ps places) inOrder() []string {
	return slices.SortedFunc(maps.Keys(ps), func(a, b string) int { return cmp.Or(cmp.Compare(ps[a].turn, ps[b].turn), cmp.Compare(a, b)) })
}
