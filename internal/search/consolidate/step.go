package consolidate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/risk"
	"github.com/nodepack/nodepack/internal/model/units"
)

// stepOf turns the plan for a trial's pods into its step.
func (c *state) stepOf(t *trial) *Step {
	if t.step != nil {
		return t.step
	}
	plan := t.plan
	step := Step{Step: model.Step{
		Reason: model.StepCheaper, Saving: units.Money(t.removed - t.added), Relaxed: plan.Relaxed,
		Launch: plan.Packings, NewNodes: []string{}, Moves: make([]model.Move, 0, len(plan.Order)),
	}}
	switch {
	case len(t.nodes) == 0:
		step.Reason = model.StepExposed
	case t.nodes[0].mustGo:
		step.Reason = model.StepMustGo
	case t.nodes[0].outdated > 0:
		step.Reason = model.StepOutdated
	case t.moves == 0 && len(plan.Packings) == 0:
		step.Reason = model.StepEmpty
	case len(plan.Packings) == 0:
		step.Reason = model.StepUnderused
	}
	step.Remove = namesOf(t.nodes)
	slices.Sort(step.Remove)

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
		pod := t.pods[key]
		move := model.Move{Pod: key, From: pod.host.node.Name, To: to[key], Restart: pod.restarts}
		if pod.restarts {
			move.Deployment = pod.service.Name
		}
		step.Moves, step.Harms = append(step.Moves, move), append(step.Harms, pod.harms...)
	}
	slices.SortStableFunc(step.Harms, func(a, b model.Harm) int { return cmp.Compare(a.Pod, b.Pod) })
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
	for _, workload := range lo.Uniq(lo.Map(step.Moves, func(m model.Move, _ int) cluster.Workload { return c.tenants[m.Pod].service })) {
		for _, replica := range c.replicas[workload] {
			layout.Place(replica.pod, replica.host.node.Name)
		}
	}
	return layout.Move(to)
}
