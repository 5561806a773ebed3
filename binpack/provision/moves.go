package provision

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

// replacementPatience is how long after a pod has gone its controller is still expected to replace it.
const replacementPatience = 30 * time.Second

// A move follows one pod from its eviction to its replacement being ready.
//
// From the start of the step, the view holds the pod as pending with a place on its destination. This stand-in keeps
// the room from other batches. When the pod's controller makes a new pod, that one inherits the place.
type move struct {
	// next is the pod as it will come back.
	pod, next *corev1.Pod
	id        podID
	service   cluster.Workload
	wave      int
	// expected is set while a replacement is still to come.
	expected bool
	// evicted is set once the pod has been evicted, or its Deployment restarted, which was at began.
	evicted bool
	began   time.Time
	// restarting is set from the restart until the pod is being deleted. restartErrors counts the calls that failed.
	restarting    bool
	restartErrors int
	// refusal is the last error of its eviction or restart.
	refusal string
	// ready says whether the pod serves, as of the last look.
	ready bool
	// shuns names the nodes that are held for it.
	shuns []string
	// newlyProtected is set while something protects the pod that did not when the step was planned.
	newlyProtected bool
	gone           time.Time
	// queued is when its replacement last had to wait for another to be ready, as a StatefulSet's pods do.
	queued time.Time
	// awaited is when its replacement last had a good reason to be pending.
	awaited time.Time
	// settled is set once the replacement is ready, or will not come.
	settled bool
}

func (s *step) addMove(pod *corev1.Pod, templates cluster.Templates, wave int) *move {
	m := &move{pod: pod, next: templates.Successor(pod), id: idOf(pod), service: cluster.ServiceOf(pod), wave: wave}
	if m.expected = cluster.WorkloadOf(pod).Kind != ""; m.expected {
		s.standIns[m.id] = m
	}
	s.excludes = s.excludes || cluster.RepelsAfar(pod)
	s.moves = append(s.moves, m)
	return m
}

// isStopping reports whether an evicted pod is still on its node.
func (s *step) isStopping() bool {
	return slices.ContainsFunc(s.moves, func(m *move) bool { return m.evicted && !m.restarting && m.gone.IsZero() })
}

// observe brings the moves up to date, and makes the view show the cluster as the step will leave it.
// claimed holds the new pods that other steps have taken for replacements.
func (s *step) observe(v *view, at *clock, ps places, claimed map[podID]bool) {
	s.observeEvicted(v)
	s.observeReplacements(v, ps, claimed)
	for id, m := range s.standIns {
		if !m.gone.IsZero() && at.reached(lo.Latest(m.gone, m.queued).Add(replacementPatience)) {
			m.expected = false
			delete(s.standIns, id)
			continue
		}
		v.pending[id.name] = m.next
	}
}

func (s *step) observeEvicted(v *view) {
	missing := map[podID]*move{}
	from := map[string]bool{}
	for _, m := range s.moves {
		missing[m.id], from[m.pod.Spec.NodeName] = m, true
	}
	for name := range s.leaving {
		from[name] = true
	}
	v.bound = slices.DeleteFunc(v.bound, func(pod *corev1.Pod) bool {
		if !from[pod.Spec.NodeName] {
			return false
		}
		if pod.DeletionTimestamp != nil && !cluster.OfNode(pod) {
			s.stopped = lo.Latest(s.stopped, pod.DeletionTimestamp.Time)
		}
		m := missing[idOf(pod)]
		if m != nil && !cluster.Overdue(pod, v.taken) {
			m.evicted, m.ready = m.evicted || pod.DeletionTimestamp != nil, cluster.PodReady(pod)
			m.restarting = m.restarting && pod.DeletionTimestamp == nil
			objection := cluster.PodObjection(pod, v.taken)
			m.newlyProtected = objection != "" && objection != cluster.PodObjection(m.pod, v.taken)
			delete(missing, m.id)
		}
		return m != nil
	})
	for _, m := range missing {
		if m.gone.IsZero() {
			m.evicted, m.restarting, m.gone = true, false, v.taken
		}
	}
}

func (s *step) observeReplacements(v *view, ps places, claimed map[podID]bool) {
	byOwner := map[cluster.Workload][]*move{}
	for _, m := range s.moves {
		if m.service.Kind != "" {
			byOwner[m.service] = append(byOwner[m.service], m)
		}
	}
	siblings, starting, queues := map[podID]bool{}, map[*move]bool{}, map[cluster.Workload]bool{}
	for _, pod := range v.state.Pods {
		o := cluster.ServiceOf(pod)
		if byOwner[o] == nil || cluster.Finished(pod) {
			continue
		}
		id := idOf(pod)
		siblings[id] = true
		if s.siblings != nil && !s.siblings[id] && !claimed[id] {
			s.inherit(id, o, byOwner[o], ps)
			if m := s.replacements[id]; m != nil {
				claimed[id], m.awaited = true, v.taken
			}
		}
		if m := s.replacements[id]; m != nil && !cluster.PodReady(pod) && pod.DeletionTimestamp == nil {
			starting[m], queues[o] = true, o.Kind == "StatefulSet"
		}
	}
	s.siblings = siblings
	for _, m := range s.moves {
		if !m.settled && m.evicted && !m.expected && !m.restarting && !starting[m] {
			m.settled, s.evictions = true, backoff{} // a budget that refused has room again
		}
		if queues[m.service] {
			m.queued = v.taken
		}
	}
}

// inherit gives a new pod the place of an evicted one. A StatefulSet's pods are not alike, and keep their names.
func (s *step) inherit(id podID, o cluster.Workload, moves []*move, ps places) {
	i := slices.IndexFunc(moves, func(m *move) bool { return m.expected && m.id.name == id.name })
	if i < 0 && o.Kind != "StatefulSet" {
		i = slices.IndexFunc(moves, func(m *move) bool { return m.expected && m.evicted })
	}
	if i < 0 {
		return
	}
	m := moves[i]
	m.expected, s.replacements[id] = false, m
	delete(s.standIns, m.id)
	if p := ps[m.id.name]; p != nil {
		delete(ps, m.id.name)
		p.uid, ps[id.name] = id.uid, p
	}
}
