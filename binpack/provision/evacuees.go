package provision

import "github.com/nodepack/nodepack/internal/model/cluster"

// addEvacuees makes the view show the pods of nodes that others are draining as pending too, so that room is bought before
// they are evicted. Nobody knows when that will be, so no node is held for them: their replacements come as new pods do.
func (d *drainer) addEvacuees(v *view) {
	d.evacuees = nil
	drained := cluster.Snapshot{Pods: v.bound, ReplicaSets: v.state.ReplicaSets, StatefulSets: v.state.StatefulSets}
	for name, node := range v.nodes {
		if cluster.IsDraining(node) && !v.leaving[name] && !d.retirer.takesOver(node) {
			drained.Nodes = append(drained.Nodes, node)
		}
	}
	if len(drained.Nodes) == 0 {
		return
	}
	d.evacuees = map[podID]string{}
	for i, pod := range drained.Evacuated(cluster.IsDraining).Pods {
		if pod.Spec.NodeName == "" {
			v.pending[cluster.Key(pod)], d.evacuees[idOf(pod)] = pod, v.bound[i].Spec.NodeName
		}
	}
}

// isStandIn reports whether a pending pod of the view is not one in truth.
func (l *ledger) isStandIn(v *view, id podID) bool {
	_, moving := v.standIns[id]
	return moving || l.evacuees[id] != ""
}
