package verify

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
)

// RuleGroups is broken by a group that is placed in part, or in more than one domain.
const RuleGroups Rule = "groups"

// checkGroups judges the groups of which the plan places a member. Those that are only running are as they are.
func (c *Cluster) checkGroups(nodes []*node, report reporter) {
	if len(c.in.Groups) == 0 {
		return
	}
	placed, running, byName := map[string]*node{}, map[string]string{}, nodesByName(nodes)
	for _, n := range nodes {
		for _, p := range n.placed {
			placed[p.name] = n
		}
	}
	for _, object := range c.in.Pods {
		if object.Spec.NodeName != "" && !isFinished(object) && object.DeletionTimestamp == nil {
			running[namespaceOf(object)+"/"+object.Name] = object.Spec.NodeName
		}
	}
	for _, group := range c.in.Groups {
		var newHomes, oldHomes []*node
		members := slices.Compact(slices.Sorted(slices.Values(group.Pods)))
		for _, name := range members {
			if placed[name] != nil {
				newHomes = append(newHomes, placed[name])
			} else if home, isRunning := running[name]; isRunning {
				oldHomes = append(oldHomes, byName[home])
			}
		}
		least := group.Min
		if least == 0 {
			least = len(members)
		}
		switch has := len(newHomes) + len(oldHomes); {
		case len(newHomes) == 0:
			continue
		case group.Undefined:
			report(RuleGroups, "group %q has no definition, but %d of its pods are placed", group.Name, len(newHomes))
		case has < least:
			report(RuleGroups, "group %q needs %d pods, and has %d with the %d that are placed", group.Name, least, has, len(newHomes))
		}
		if group.TopologyKey != "" {
			checkGroupDomain(group, newHomes, oldHomes, report)
		}
	}
}

func checkGroupDomain(group model.Group, newHomes, oldHomes []*node, report reporter) {
	valuesOf := func(nodes []*node) (values []string, unlabelled bool) {
		seen := map[string]bool{}
		for _, n := range nodes {
			if n == nil {
				continue
			}
			if value, has := n.Labels[group.TopologyKey]; has {
				seen[value] = true
			} else if group.TopologyKey == corev1.LabelHostname {
				seen[n.Name] = true
			} else {
				unlabelled = true
			}
		}
		return slices.Sorted(maps.Keys(seen)), unlabelled
	}
	chosen, unlabelled := valuesOf(newHomes)
	held, _ := valuesOf(oldHomes)
	switch {
	case unlabelled:
		report(RuleGroups, "group %q has a pod on a node without the label %q", group.Name, group.TopologyKey)
	case len(chosen) > 1:
		report(RuleGroups, "group %q must agree on %q, and is placed in %q", group.Name, group.TopologyKey, chosen)
	case len(held) > 0 && !slices.Contains(held, chosen[0]):
		report(RuleGroups, "group %q runs in %q of %q, and is placed in %q", group.Name, held, group.TopologyKey, chosen[0])
	}
}
