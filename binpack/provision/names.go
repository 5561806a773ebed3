package provision

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
)

// Many clouds cannot tell a node's name before it registers. The loop then goes by the instance's name until a Node shows its provider ID,
// and by the Node's from there on. Terminate and the log get the instance's name throughout.

// A nameBook holds the instances whose provider ID is known, by their own name.
type nameBook map[string]*instanceName

type instanceName struct {
	providerID string
	// node is empty unless a Node has registered under another name.
	node string
	seen time.Time
}

func (b nameBook) launched(node *corev1.Node, at *clock) {
	if delete(b, node.Name); node.Spec.ProviderID != "" {
		b[node.Name] = &instanceName{providerID: node.Spec.ProviderID, seen: at.now}
	}
}

// node takes either name.
func (b nameBook) node(name string) string { return cmp.Or(lo.FromPtr(b[name]).node, name) }

func (b nameBook) nodes(names []string) []string {
	return lo.Map(names, func(name string, _ int) string { return b.node(name) })
}

// instance takes either name.
func (b nameBook) instance(name string) string {
	for instance, known := range b {
		if known.node == name {
			return instance
		}
	}
	return name
}

// identify returns the state in which each instance has the name of its Node.
func (l *launcher) identify(ctx context.Context, state binpack.Request, at *clock) binpack.Request {
	for _, launch := range state.Launching {
		if l.names[launch.Name] == nil && launch.ProviderID != "" {
			l.names[launch.Name] = &instanceName{providerID: launch.ProviderID}
		}
		if known := l.names[launch.Name]; known != nil {
			known.seen = at.now
		}
	}
	if len(l.names) == 0 {
		return state
	}
	byID := make(map[string]string, len(state.Nodes))
	for _, node := range lo.Compact(state.Nodes) {
		byID[node.Spec.ProviderID] = node.Name
	}
	var joined []string
	for name, known := range l.names {
		switch node, registered := byID[known.providerID]; {
		case registered:
			if known.seen = at.now; node != name && known.node == "" && l.names[node] == nil {
				joined = append(joined, name)
			}
		case l.targets[l.names.node(name)] == nil && at.since(known.seen) > l.timeout:
			delete(l.names, name)
		}
	}
	for _, name := range slices.Sorted(slices.Values(joined)) {
		node := byID[l.names[name].providerID]
		l.rename(name, node)
		l.names[name].node = node
		if t := l.targets[node]; t != nil {
			l.log.registered(ctx, t)
		}
	}
	state.Launching = slices.Clone(state.Launching)
	for i, launch := range state.Launching {
		state.Launching[i].Name = l.names.node(launch.Name)
	}
	return state
}

// rename gives a machine its new name in all the work in hand.
func (l *launcher) rename(old, name string) {
	if t := l.targets[old]; t != nil {
		t.name = name
	}
	moveKey(l.targets, old, name)
	l.targets.pick(name).reread(l.planner.silent)
	moveKey(l.served, old, name)
	moveKey(l.forGroups, old, name)
	moveKey(l.unseen.terminated, old, name)
	for _, p := range l.places {
		if p.node == old {
			p.node = name
		}
	}
	for _, s := range l.steps {
		s.rename(old, name)
	}
}

// rename leaves the lists as they were, since a report may have handed them out.
func (s *step) rename(old, name string) {
	if t := s.leaving[old]; t != nil {
		t.name = name
	}
	moveKey(s.leaving, old, name)
	moveKey(s.destinations, old, name)
	moveKey(s.deadlines, old, name)
	s.Remove, s.NewNodes, s.Moves = lo.ReplaceAll(s.Remove, old, name), lo.ReplaceAll(s.NewNodes, old, name), slices.Clone(s.Moves)
	for i := range s.Moves {
		if s.Moves[i].To == old {
			s.Moves[i].To = name
		}
	}
}

func moveKey[V any](m map[string]V, old, name string) {
	if value, found := m[old]; found {
		delete(m, old)
		m[name] = value
	}
}

// asListed returns the node with the pool and the offering that State gives its instance, where its own labels do not say.
func asListed(node *corev1.Node, instance binpack.Launch) *corev1.Node {
	labels := node.Labels
	for _, label := range [...]struct{ key, value string }{
		{constraints.LabelPool, instance.Pool}, {corev1.LabelInstanceTypeStable, instance.InstanceType},
		{corev1.LabelTopologyZone, instance.Zone}, {constraints.LabelCapacityType, instance.CapacityType},
	} {
		if own := labels[label.key]; label.value != "" && own != label.value && (own == "" || label.key == constraints.LabelPool) {
			labels = lo.Assign(labels, map[string]string{label.key: label.value})
			node = new(*node)
			node.Labels = labels
		}
	}
	return node
}
