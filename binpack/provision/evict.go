package provision

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// restartTries is how often Restart is called for one pod, so that a passing fault does not cost an only replica its uptime.
const restartTries = 3

// A way is how a pod can leave its node now. The cluster may have changed since the step was planned, so each look decides anew.
type way int

const (
	byEviction way = iota
	byRestart
	// withDowntime is for an only replica that cannot be restarted.
	withDowntime
	// afterSibling is for the last ready pod of several.
	afterSibling
)

// An urgency says whether a move's turn has come.
type urgency int

const (
	notYet urgency = iota
	due
	// overdue pods are evicted whatever that does to their service.
	overdue
)

// A survey is the services at one look, without the pods that the loop has evicted.
type survey struct {
	whyNoRestart func(*corev1.Pod) string
	services     cluster.Services
	replicas     map[cluster.Workload][]*corev1.Pod
}

func (d *drainer) newSurvey(v *view) *survey {
	pods := slices.DeleteFunc(slices.Clone(v.state.Pods), func(pod *corev1.Pod) bool {
		return len(d.unseen.evicted) > 0 && d.unseen.evicted[idOf(pod)]
	})
	s := &survey{services: cluster.NewServices(pods), replicas: map[cluster.Workload][]*corev1.Pod{}}
	s.whyNoRestart = cluster.Snapshot{Claims: v.state.Claims, Deployments: v.state.Deployments}.Controllers().WhyNoRestart
	for _, pod := range pods {
		if cluster.Serves(pod) {
			s.replicas[cluster.ServiceOf(pod)] = append(s.replicas[cluster.ServiceOf(pod)], pod)
		}
	}
	return s
}

func (d *drainer) wayOf(now *survey, s *step, m *move) way {
	service := now.services.Of(m.pod)
	switch {
	case service == nil || s.removeFirst || d.guard.latest.AllowDowntime:
		return byEviction
	case service.Pods == 1 && !d.isReplacing(m.service):
		if d.guard.latest.NoRestarts || d.loop.Restart == nil || m.restartErrors >= restartTries || now.whyNoRestart(m.pod) != "" {
			return withDowntime
		}
		return byRestart
	case service.Ready <= 1 && m.ready && !slices.Contains(s.harming(binpack.HarmService), m.id.name):
		return afterSibling
	}
	return byEviction
}

// isReplacing reports whether a pod of the service has been evicted, and its replacement is still to be made.
func (d *drainer) isReplacing(service cluster.Workload) bool {
	return slices.ContainsFunc(d.steps, func(s *step) bool {
		return slices.ContainsFunc(s.moves, func(m *move) bool { return m.service == service && m.evicted && m.expected })
	})
}

// move evicts or restarts the pods whose turn has come. An error is the reason to abandon the step.
func (d *drainer) move(ctx context.Context, v *view, at *clock, s *step, turn func(*move, way, *cluster.Service) urgency) error {
	if !at.reached(s.evictions.until) || !slices.ContainsFunc(s.moves, func(m *move) bool { return !m.evicted || m.restarting }) {
		return nil
	}
	var refused []error
	now := d.newSurvey(v)
	for _, m := range s.moves {
		if m.evicted && !m.restarting {
			continue
		}
		way, service := d.wayOf(now, s, m), now.services.Of(m.pod)
		switch urgency := turn(m, way, service); {
		case urgency == overdue:
			way = byEviction
		case urgency == notYet || m.restarting || way == afterSibling:
			continue
		case way == withDowntime && s.isOptional():
			return fmt.Errorf("pod %s is an only replica, and cannot be restarted", m.id.name)
		case !d.shun(ctx, v, at, s, m, now):
			continue
		}
		if at.isPassOver() {
			break
		}
		err := d.send(ctx, at, s, m, way)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			m.refusal = err.Error()
			refused = append(refused, fmt.Errorf("pod %s: %w", m.id.name, err))
		} else if service != nil && way != byRestart && m.ready {
			service.Ready--
		}
	}
	if len(refused) == 0 {
		s.evictions = backoff{}
		return nil
	}
	s.evictions.lengthenWithin(at, firstBackoff, s.longestRetry(at))
	d.log.evictionsRefused(ctx, s, refused)
	return nil
}

// send calls the hook for one pod.
func (d *drainer) send(ctx context.Context, at *clock, s *step, m *move, way way) error {
	if way == byRestart {
		if err := at.call(ctx, func(ctx context.Context) error { return d.loop.Restart(ctx, m.pod) }); err != nil {
			if m.restartErrors++; m.restartErrors == restartTries {
				d.guard.unrestartable[m.id] = refusal{m.pod.Spec.NodeName, at.now}
			}
			return err
		}
		m.evicted, m.restarting, m.began = true, true, at.now
		d.log.restarted(ctx, s.round, m)
		return nil
	}
	if way == withDowntime && !slices.Contains(s.harming(binpack.HarmService), m.id.name) {
		s.Harms = append(slices.Clip(s.Harms), binpack.Harm{Pod: m.id.name, Kind: binpack.HarmService, Reason: "is an only replica, and cannot be restarted"})
		d.log.onlyReplicas(ctx, s, []string{m.id.name})
	}
	err := at.call(ctx, func(ctx context.Context) error { return d.loop.Evict(ctx, m.pod) })
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	m.evicted, m.restarting, m.began, d.unseen.evicted[m.id] = true, false, at.now, true
	d.log.evicted(ctx, s.round, m)
	return nil
}
