package policy

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

// A Rank says how much a node is wanted gone. The zero value is not at all.
type Rank struct {
	// Level, up to [Levels], is how firmly new pods are to be kept off.
	Level int
	// Tier, below [Tiers], is how soon a scale-in is to take its pods.
	Tier int
}

// Ranks orders each pool's nodes by the lasting work that they do for their price. The best, as many as could hold all
// of that work, are left alone, and the rest are shared among the levels. Nodes that stay anyway have no rank.
func (f *Fleet) Ranks(stays func(node string) bool) map[string]Rank {
	ranks := make(map[string]Rank, len(f.Nodes))
	mayGo := lo.Filter(lo.Values(f.Nodes), func(n *Node, _ int) bool { return !stays(n.Name) })
	for _, nodes := range lo.GroupBy(mayGo, func(n *Node) string { return n.Pool }) {
		slices.SortFunc(nodes, func(a, b *Node) int {
			return cmp.Or(cmp.Compare(b.worth(), a.worth()), cmp.Compare(a.Price, b.Price), cmp.Compare(a.Name, b.Name))
		})
		keepers := 1
		for work := lo.SumBy(nodes, func(n *Node) float64 { return n.lasting }) - nodes[0].room; work > 0 && keepers < len(nodes); keepers++ {
			work -= nodes[keepers].room
		}
		var rank Rank
		for i, n := range nodes {
			if i >= keepers {
				rank.Level = 1 + (i-keepers)*(Levels-1)/(len(nodes)-keepers)
			}
			if i > 0 && n.worth() < nodes[i-1].worth() {
				rank.Tier = i * Tiers / len(nodes)
			}
			ranks[n.Name] = rank
		}
	}
	for _, name := range f.crowdedByRollouts() {
		if rank, ranked := ranks[name]; ranked && len(ranks) > 1 {
			ranks[name] = Rank{Level: Levels, Tier: rank.Tier}
		}
	}
	return ranks
}

// crowdedByRollouts names the nodes that hold all of a rollout's new pods so far.
// Taints outweigh the scheduler's wish to spread replicas, so the next pod would follow them there.
func (f *Fleet) crowdedByRollouts() []string {
	var nodes []string
	for _, pods := range f.deployments() {
		newest := lo.MaxBy(pods, func(a, b *corev1.Pod) bool {
			return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name)) > 0
		})
		current := lo.Filter(pods, func(pod *corev1.Pod, _ int) bool { return revision(pod) == revision(newest) })
		if len(current) < len(pods) && lo.EveryBy(current, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == newest.Spec.NodeName }) {
			nodes = append(nodes, newest.Spec.NodeName)
		}
	}
	return nodes
}

func revision(pod *corev1.Pod) string { return pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] }

// deployments groups the running pods of ReplicaSets by their Deployment.
func (f *Fleet) deployments() map[cluster.Workload][]*corev1.Pod {
	deployments := map[cluster.Workload][]*corev1.Pod{}
	for _, n := range f.Nodes {
		for _, pod := range n.Pods {
			if w := cluster.ServiceOf(pod); (w.Kind == "Deployment" || w.Kind == "ReplicaSet") && pod.DeletionTimestamp == nil {
				deployments[w] = append(deployments[w], pod)
			}
		}
	}
	return deployments
}

// A Turn is a pod's tier in a scale-in.
type Turn struct {
	Pod  *corev1.Pod
	Tier int
}

// Turns returns each Deployment's pods with the tiers of their nodes, the last to go first. One pod on a second node
// shares the best tier, and a ReplicaSet then thins out the fuller node first: so two replicas are never left on one.
func (f *Fleet) Turns(ranks map[string]Rank) [][]Turn {
	var all [][]Turn
	for _, pods := range f.deployments() {
		turns := lo.Map(pods, func(pod *corev1.Pod, _ int) Turn { return Turn{pod, ranks[pod.Spec.NodeName].Tier} })
		slices.SortFunc(turns, func(a, b Turn) int {
			return cmp.Or(a.Tier-b.Tier, cmp.Compare(a.Pod.Spec.NodeName, b.Pod.Spec.NodeName), cmp.Compare(a.Pod.Name, b.Pod.Name))
		})
		if i := slices.IndexFunc(turns, func(t Turn) bool { return t.Pod.Spec.NodeName != turns[0].Pod.Spec.NodeName }); i > 0 {
			turns[i].Tier = turns[0].Tier
		}
		all = append(all, turns)
	}
	slices.SortFunc(all, func(a, b []Turn) int { return cmp.Compare(cluster.Key(a[0].Pod), cluster.Key(b[0].Pod)) })
	return all
}

// InOrder reports whether the tiers that the pods have now would take them in an order as good as their turns.
// Then they need not be written again, which spares the API server most of the work.
func InOrder(turns []Turn, current func(*corev1.Pod) int) bool {
	type span struct{ least, most int }
	var spans [Tiers]*span
	for _, turn := range turns {
		tier := current(turn.Pod)
		if s := spans[turn.Tier]; s != nil {
			s.least, s.most = min(s.least, tier), max(s.most, tier)
		} else {
			spans[turn.Tier] = &span{tier, tier}
		}
	}
	inUse := lo.Compact(spans[:])
	for i := 1; i < len(inUse); i++ {
		if inUse[i].least <= inUse[i-1].most {
			return false
		}
	}
	return len(inUse) == 0 || inUse[0].least == inUse[0].most
}
