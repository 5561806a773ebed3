package report

import (
	"fmt"
	"strconv"

	"github.com/samber/lo"
)

// NodeGroups are the pools that were formed of running nodes, or read from an eksctl ClusterConfig.
type NodeGroups []NodeGroup

// A NodeGroup is one of those.
type NodeGroup struct {
	Name string `json:"name"`
	// Nodes counts those that run.
	Nodes         int      `json:"nodes"`
	InstanceTypes []string `json:"instanceTypes"`
	MinNodes      int32    `json:"minNodes,omitempty"`
	MaxNodes      *int32   `json:"maxNodes,omitempty"`
}

func (groups NodeGroups) write(t *text) {
	if len(groups) == 0 {
		return
	}
	g := newGrid("lrll", "NODE GROUP", "NODES", "SIZE", "INSTANCE TYPES")
	for _, group := range groups {
		size := ""
		if group.MaxNodes != nil {
			size = fmt.Sprintf("%d to %d", group.MinNodes, *group.MaxNodes)
		}
		g.add(group.Name, strconv.Itoa(group.Nodes), size, some(group.InstanceTypes))
	}
	t.table(g)
}

// A Stay is a node that a plan from scratch does not replace. It is in neither sum.
type Stay struct {
	Node   string   `json:"node"`
	Reason string   `json:"reason"`
	Pods   []string `json:"pods"`
}

func (today *Today) writeStaying(t *text) {
	if today == nil || len(today.Staying) == 0 {
		return
	}
	g := newGrid("lrl", "STAYS, IN NEITHER SUM", "PODS", "REASON")
	for _, stays := range lo.PartitionBy(today.Staying, func(s Stay) string { return s.Reason }) {
		nodes := lo.Map(stays, func(s Stay, _ int) string { return s.Node })
		g.add(some(nodes), strconv.Itoa(lo.SumBy(stays, func(s Stay) int { return len(s.Pods) })), stays[0].Reason)
	}
	t.table(g)
}
