// Package cluster says, once, what is true of a cluster: a pod's name, owner and state; a node's pool, price and state;
// who may be evicted; and what the cluster is after a change. It does not search.
package cluster

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
)

// A Snapshot is a request with what can be said of it.
type Snapshot model.Request

// Now returns a function that tells the snapshot's time, and works it out only once and only if asked.
func (s *Snapshot) Now() func() time.Time {
	return sync.OnceValue(func() time.Time {
		if !s.At.IsZero() {
			return s.At
		}
		return Clock(s.Nodes, s.Pods)
	})
}

// A Change is what a plan or a step does to a cluster.
type Change struct {
	Add    []*corev1.Node
	Remove []string
	// Evict names pods that make way for their successors although their nodes stay.
	Evict sets.Set[string]
	// Bind gives the node for each pod that is placed.
	Bind map[string]string
}

// After returns the cluster once the change is made. A removed node's pods end with it, or make way for their successors.
func (s Snapshot) After(change Change) Snapshot {
	removed := sets.New(change.Remove...)
	isRemoved := func(node *corev1.Node) bool { return removed.Has(node.Name) }
	s = s.evicted(func(pod *corev1.Pod) bool {
		return (removed.Has(pod.Spec.NodeName) || len(change.Evict) > 0 && change.Evict.Has(Key(pod))) && NeedsPlace(pod) && !Finished(pod)
	})
	s.Nodes = slices.DeleteFunc(slices.Concat(s.Nodes, change.Add), isRemoved)
	before := s.Pods
	s.Pods = make([]*corev1.Pod, 0, len(before))
	for _, pod := range before {
		if node, placed := change.Bind[Key(pod)]; placed {
			pod = On(pod, node)
			pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, nil
		}
		if !removed.Has(pod.Spec.NodeName) {
			s.Pods = append(s.Pods, pod)
		}
	}
	return s
}

// Closing returns the snapshot in which those nodes are closed too.
func (s Snapshot) Closing(nodes ...string) Snapshot {
	s.Closed = s.Closed.Union(sets.New(nodes...))
	return s
}
