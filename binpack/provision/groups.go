package provision

import (
	"context"
	"maps"
	"slices"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// A whole plan is not a whole launch. When part of a group's launch fails, its pods are packed again like any others,
// and the plan puts all of them on another type or in another zone, or leaves all of them out. This file sees to the rest:
// no member is bound before enough have a node that is ready, and the nodes that the group has left behind go back.

// members returns the names of the pods that are in a group.
func (v *view) members() map[string]bool {
	members := map[string]bool{}
	for _, group := range v.state.Groups {
		for _, pod := range group.Pods {
			members[pod] = true
		}
	}
	return members
}

// holdsAny reports whether a packing has any of the pods.
func holdsAny(packing binpack.Packing, pods map[string]bool) bool {
	return len(pods) > 0 && slices.ContainsFunc(packing.Nodes, func(node binpack.Node) bool {
		return slices.ContainsFunc(node.Pods, func(pod string) bool { return pods[pod] })
	})
}

// unreadyMembers returns the pods of the groups that would fall short if all were bound that can be.
func (b *binder) unreadyMembers(v *view) map[string]bool {
	if len(v.state.Groups) == 0 {
		return nil
	}
	gangs, _ := cluster.Snapshot{Groups: groupsOf(v.state), Pods: slices.AppendSeq(slices.Clone(v.bound), maps.Values(v.pending))}.Gangs()
	unready := map[string]bool{}
	for _, g := range gangs {
		ready := 0
		for _, pod := range g.Pending {
			if p := b.places[cluster.Key(pod)]; p != nil && p.node != "" && !b.targets[p.node].isComing() && b.isOpen(v, p.node) {
				ready++
			}
		}
		for _, pod := range g.Pending {
			unready[cluster.Key(pod)] = ready < g.Lacks()
		}
	}
	return unready
}

func groupsOf(state binpack.Request) []model.Group {
	groups := make([]model.Group, len(state.Groups))
	for i, group := range state.Groups {
		groups[i] = model.Group(group)
	}
	return groups
}

// giveBack ends the nodes that were bought for a group, have never had a pod, and are in no plan any more.
func (l *launcher) giveBack(ctx context.Context, v *view, at *clock) {
	if len(l.forGroups) == 0 || l.places.count(needsNode) > 0 {
		return
	}
	planned, workloads := l.places.byNode(), v.workloads()
	for _, name := range slices.Sorted(maps.Keys(l.forGroups)) {
		t := l.targets[name]
		switch gone := t == nil && v.nodes[name] == nil; {
		case gone || l.isEnding(name) || v.leaving[name] || len(workloads[name]) > 0:
			delete(l.forGroups, name)
		case len(planned[name]) == 0 && (t == nil || t.phase != ordered) && !l.guard.protects(ctx, name):
			if t == nil {
				t = l.targets.add(at, l.openRound(at), name)
			}
			l.log.givingBack(ctx, t)
			l.giveUp(v, t)
			t.end("GivenBack")
			delete(l.forGroups, name)
			at.wakeBy(at.now)
		}
	}
}
