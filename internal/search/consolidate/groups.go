package consolidate

import (
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// readGroups gives each tenant its group, and pins the nodes that hold more members than their group can spare.
// A moved member is down until its successor runs, so a step may move only the members beyond the minimum.
func (c *state) readGroups(snapshot cluster.Snapshot) error {
	gangs, err := snapshot.Gangs()
	c.rest.Groups = nil
	for _, g := range gangs {
		for _, pod := range g.Bound {
			if t := c.tenants[cluster.Key(pod)]; t != nil {
				t.gang = g
			}
		}
		// A trial has only to keep the domain. A node that must go goes, however few members run.
		if g.TopologyKey != "" {
			c.rest.Groups = append(c.rest.Groups, model.Group{Name: g.Name, Pods: g.Pods, Min: 1, TopologyKey: g.TopologyKey})
		}
	}
	for _, h := range c.nodes {
		if len(gangs) > 0 {
			h.pin(gangsDown{}.take(h))
		}
	}
	return err
}

// gangsDown counts the members of each group that a step moves.
type gangsDown map[*cluster.Gang]int

// take counts a node's members, unless that would take a group below its minimum.
func (down gangsDown) take(h *host) objection {
	more := gangsDown{}
	for _, t := range h.tenants {
		g := t.gang
		if g == nil {
			continue
		}
		if more[g]++; g.Undefined {
			return objectionf(keptBudget, "pod %s is in group %s, which has no definition", t.key, g.Name)
		}
		if down[g]+more[g] > -g.Lacks() {
			return objectionf(keptBudget, "moving pod %s would take group %s below its minimum of %d", t.key, g.Name, g.Minimum())
		}
	}
	for g, n := range more {
		down[g] += n
	}
	return objection{}
}

// blockGangs keeps those of a trial's nodes that the groups cannot spare beside the others.
func (t *trial) blockGangs() {
	down := gangsDown{}
	for _, h := range t.nodes {
		t.block(h, down.take(h))
	}
}
