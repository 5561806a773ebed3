package policy

import (
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
)

// A Fleet remembers what has become of a cluster's nodes and pods. The zero value is ready for use.
type Fleet struct {
	// Nodes are those that have a price, by name.
	Nodes map[string]*Node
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
	// busiest is the most pods that it has held.
	busiest int64
}

// Observe takes the nodes, and the pods on each.
func (f *Fleet) Observe(nodes map[string]*corev1.Node, pods map[string][]*corev1.Pod, priceOf func(*corev1.Node) float64, now time.Time) {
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
		n.host(pods[name], now)
		f.Nodes[name] = n
	}
}

func (n *Node) host(pods []*corev1.Pod, now time.Time) {
	// The sums are of integers, so that they do not depend on the order of the pods.
	const grain = 1 << 20
	var all, jobs Load
	var lasting int64
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		load := PodLoad(pod)
		if all = all.Plus(load); IsJob(pod) {
			jobs = jobs.Plus(load)
		}
		lasting += int64(grain * load.Size() * stay(pod, now).Seconds() / Horizon.Seconds())
	}
	n.Pods, n.busiest = pods, max(n.busiest, all.Pods)
	n.used, n.jobs, n.lasting = all.Size(), jobs.Size(), float64(lasting)/grain
	if len(pods) > 0 {
		n.EmptySince, n.WasUsed = time.Time{}, true
	} else if n.EmptySince.IsZero() {
		n.EmptySince = now
	}
}

// IsPassing reports whether the node is mostly there for jobs. A service that is moved to it would soon have to move again.
func (n *Node) IsPassing() bool { return n.jobs > passingShare*n.used }

// worth is the work that the node is likely to do for its price.
func (n *Node) worth() float64 { return n.lasting / n.Price }

// Linger returns how long the node is kept once it is empty: until it has cost as much as its pods' wait for a new node,
// should they come again. A boot is taken to last a minute, which is what waitCost is for.
func (n *Node) Linger(waitCost float64) time.Duration {
	return time.Duration(min(waitCost*float64(n.busiest)/n.Price, longestLinger.Hours()) * float64(time.Hour))
}

// IsJob reports whether a pod ends by itself.
func IsJob(pod *corev1.Pod) bool {
	if policy := pod.Spec.RestartPolicy; policy != "" {
		return policy != corev1.RestartPolicyAlways
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "Job"
}

// stay returns how much of the [Horizon] a pod is likely to stay for.
func stay(pod *corev1.Pod, now time.Time) time.Duration {
	if !IsJob(pod) {
		return Horizon
	}
	return min(max(now.Sub(lo.FromPtrOr(pod.Status.StartTime, metav1.NewTime(now)).Time), shortestRun), Horizon)
}
