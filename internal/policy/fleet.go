package policy

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
)

const (
	// passingShare is the part of a node's load from which it counts as being there for jobs.
	passingShare = 0.4
	// A job that runs for briefRun counts as one pod that may come again, and a shorter one as more, up to mostTurnover.
	briefRun     = 10 * time.Minute
	mostTurnover = 3
	// longestLinger bounds how long an empty node is kept.
	longestLinger = 10 * time.Minute
)

// A Fleet remembers what has become of a cluster's nodes and pods. The zero value is ready for use.
type Fleet struct {
	// Nodes are those that have a price, by name.
	Nodes     map[string]*Node
	lifetimes Lifetimes
}

// A Node is a running node, and the use that is made of it.
type Node struct {
	Name, Pool string
	Price      float64
	// Pods leaves out those that come and go with the node.
	Pods []*corev1.Pod
	// EmptySince is zero while it holds any.
	EmptySince time.Time
	WasUsed    bool

	// These are sizes. lasting counts each pod for the share of the [Horizon] that it is likely to stay.
	room, used, jobs, lasting float64
	// replicas counts the pods that are no jobs.
	replicas int64
	// busiest is the most pods that it has held, each counted by how soon another like it may come.
	busiest float64
}

// Observe takes the nodes, and the pods on each.
func (f *Fleet) Observe(nodes map[string]*corev1.Node, pods map[string][]*corev1.Pod, priceOf func(*corev1.Node) float64, now time.Time) {
	var bound []*corev1.Pod
	for _, onNode := range pods {
		bound = append(bound, onNode...)
	}
	f.lifetimes.Observe(bound, now)

	known := f.Nodes
	f.Nodes = make(map[string]*Node, len(nodes))
	for name, node := range nodes {
		n := known[name]
		if n == nil {
			n = &Node{Name: name}
		}
		if n.Price = priceOf(node); n.Price == 0 {
			continue
		}
		n.Pool, n.room = node.Labels[constraints.LabelPool], LoadOf(node.Status.Allocatable).Size()
		n.host(pods[name], &f.lifetimes, now)
		f.Nodes[name] = n
	}
}

func (n *Node) host(pods []*corev1.Pod, lifetimes *Lifetimes, now time.Time) {
	// The sums are of integers, so that they do not depend on the order of the pods.
	const grain = 1 << 20
	var services, jobs Load
	var lasting, busy int64
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		load, left := PodLoad(pod), lifetimes.Left(pod, now)
		if IsJob(pod) {
			jobs = jobs.Plus(load)
			busy += int64(grain * min(mostTurnover, briefRun.Seconds()/lifetimes.Usual(pod).Seconds()))
		} else {
			services = services.Plus(load)
			busy += grain
		}
		lasting += int64(grain * load.Size() * left.Seconds() / Horizon.Seconds())
	}
	n.Pods, n.replicas, n.busiest = pods, services.Pods, max(n.busiest, float64(busy)/grain)
	n.used, n.jobs, n.lasting = services.Plus(jobs).Size(), jobs.Size(), float64(lasting)/grain
	if len(pods) > 0 {
		n.EmptySince, n.WasUsed = time.Time{}, true
	} else if n.EmptySince.IsZero() {
		n.EmptySince = now
	}
}

// IsPassing reports whether the node is mostly there for jobs. A service that is moved to it would soon have to move again.
func (n *Node) IsPassing() bool { return n.jobs > passingShare*n.used }

// worth is the work that the node is likely to do for its price. Each pod that would have to be evicted adds a size of perMove.
func (n *Node) worth(perMove float64) float64 {
	return (n.lasting + float64(perMove*float64(n.replicas))) / n.Price
}

// Linger returns how long the node is kept once it is empty: until it has cost as much as its pods' wait for a new node,
// should they come again. A boot is taken to last a minute, which is what waitCost is for.
func (n *Node) Linger(waitCost float64) time.Duration {
	return time.Duration(min(waitCost*n.busiest/n.Price, longestLinger.Hours()) * float64(time.Hour))
}
