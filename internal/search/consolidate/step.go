package consolidate

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/risk"
)

// stepOf turns the plan for a trial's pods into its step.
func (c *state) stepOf(t *trial) *Step {
	if t.step != nil {
		return t.step
	}
	plan := t.plan
	step := Step{
		Reason: stepCheaper, Saving: hourly(t.removed - t.added), Relaxed: plan.Relaxed,
		Launch: plan.Packings, NewNodes: []string{}, Moves: make([]Move, 0, len(plan.Order)),
	}
	switch {
	case t.nodes[0].mustGo:
		step.Reason = stepMustGo
	case t.nodes[0].outdated > 0:
		step.Reason = stepOutdated
	case t.moves == 0 && len(plan.Packings) == 0:
		step.Reason = stepEmpty
	case len(plan.Packings) == 0:
		step.Reason = stepUnderused
	}
	step.Remove = slices.Sorted(slices.Values(namesOf(t.nodes)))

	to := make(map[string]string, t.moves)
	for _, assignment := range plan.Existing {
		for _, key := range assignment.Pods {
			to[key] = assignment.Node
		}
	}
	t.launched = c.launched
	for _, packing := range plan.Packings {
		for _, node := range packing.Nodes {
			name := c.nextName(&t.launched)
			step.NewNodes = append(step.NewNodes, name)
			for _, key := range node {
				to[key] = name
			}
		}
	}
	for _, key := range plan.Order {
		step.Moves = append(step.Moves, Move{Pod: key, From: t.pods[key].host.node.Name, To: to[key]})
	}
	t.wavesInOrder(step.Moves)
	step.Gathers = c.gatheredBy(&step, to)
	t.step = &step
	return t.step
}

func (c *state) nextName(counter *int) string {
	for {
		*counter++
		if name := fmt.Sprintf("new-%d", *counter); !c.names.Has(name) {
			return name
		}
	}
}

// zonesWith returns the zone of each node, with those that a step launches.
func (c *state) zonesWith(step *Step) map[string]string {
	zones := lo.SliceToMap(c.nodes, func(h *host) (string, string) { return h.node.Name, h.node.Labels[corev1.LabelTopologyZone] })
	names := step.NewNodes
	for _, packing := range step.Launch {
		for _, name := range names[:len(packing.Nodes)] {
			zones[name] = packing.Zone
		}
		names = names[len(packing.Nodes):]
	}
	return zones
}

// gatheredBy returns the workloads that a step's moves bring together on one node, or in one zone.
func (c *state) gatheredBy(step *Step, to map[string]string) []risk.Exposure {
	layout := risk.NewLayout()
	for name, zone := range c.zonesWith(step) {
		layout.AddNode(risk.Node{Name: name, Zone: zone})
	}
	for _, workload := range lo.UniqMap(step.Moves, func(m Move, _ int) cluster.Workload { return risk.WorkloadOf(c.tenants[m.Pod].pod) }) {
		for _, replica := range c.replicas[workload] {
			layout.Place(replica.pod, replica.host.node.Name)
		}
	}
	return layout.Move(to)
}
