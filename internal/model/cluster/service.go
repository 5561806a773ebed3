package cluster

import corev1 "k8s.io/api/core/v1"

// A Service is the live replicas of one workload.
type Service struct {
	// Pods counts the pending ones too.
	Pods, Bound, Ready int
	// own is its budget for pods that have no PodDisruptionBudget, and last for those that have one.
	own, last Budget
}

// Services holds each workload that serves.
type Services map[Workload]*Service

// NewServices counts the replicas among the pods.
func NewServices(pods []*corev1.Pod) Services {
	services := Services{}
	for _, pod := range pods {
		if !Serves(pod) {
			continue
		}
		workload := ServiceOf(pod)
		s := services[workload]
		if s == nil {
			s = &Service{}
			services[workload] = s
		}
		s.Pods++
		if pod.Spec.NodeName != "" {
			s.Bound++
		}
		if PodReady(pod) {
			s.Ready++
		}
	}
	for _, s := range services {
		s.last.Allowed = max(0, s.Ready-1)
		// Pods that are down already are part of a wave.
		s.own.Allowed = min(max(s.Wave()-(s.Bound-s.Ready), 1), s.last.Allowed)
	}
	return services
}

// Wave returns how many pods move at once: a quarter, as in a rolling update, and at least one.
func (s *Service) Wave() int { return max(1, s.Bound/4) }

// Of returns the service that a pod is a replica of, or nil.
func (s Services) Of(pod *corev1.Pod) *Service {
	if !Serves(pod) {
		return nil
	}
	return s[ServiceOf(pod)]
}

// Budget returns how many of the service's pods may go at once.
// Where a PodDisruptionBudget has the say, it only keeps the last one that is ready.
func (s *Service) Budget(hasDisruptionBudget bool) *Budget {
	if hasDisruptionBudget {
		return &s.last
	}
	return &s.own
}
