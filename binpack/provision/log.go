package provision

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
)

// This file holds every record of the loop. docs/logging.md lists them.

const (
	keyRound = "round"
	// namesShown caps the pods that one record names.
	namesShown = 3
)

// A journal writes the records.
type journal struct {
	logger *slog.Logger
	now    func() time.Time
	names  nameBook
}

func (j journal) write(ctx context.Context, r *round, level slog.Level, event, message string, attrs ...slog.Attr) {
	common := []slog.Attr{slog.String("event", event)}
	if r != nil {
		common = append(common, slog.Int(keyRound, r.id))
	}
	j.logger.LogAttrs(ctx, level, message, append(common, attrs...)...)
}

func podAttr(name string) slog.Attr         { return slog.String("pod", name) }
func errorAttr(err error) slog.Attr         { return slog.String("error", err.Error()) }
func retryIn(delay time.Duration) slog.Attr { return slog.Duration("retryIn", delay) }

// node and nodes go by the instance's name, which is the same for all its life.
func (j journal) node(name string) slog.Attr { return slog.String("node", j.names.instance(name)) }

func (j journal) nodes(names []string) slog.Attr {
	return slog.Any("nodeNames", lo.Map(names, func(name string, _ int) string { return j.names.instance(name) }))
}

func (j journal) durationSince(t time.Time) slog.Attr {
	return slog.Duration("duration", j.now().Sub(t))
}

func examplesAttr(pods []string) slog.Attr {
	return slog.Any("examples", pods[:min(len(pods), namesShown)])
}

func offeringAttrs(key binpack.OfferingKey) []slog.Attr {
	return []slog.Attr{
		slog.String("instanceType", key.InstanceType), slog.String("zone", key.Zone), slog.String("capacityType", key.CapacityType),
	}
}

func (j journal) starting(ctx context.Context, s settings) {
	j.write(ctx, nil, slog.LevelInfo, "loopStarting", "Starting provisioning loop",
		slog.Duration("idleWindow", s.idleWindow), slog.Duration("maxWindow", s.maxWindow),
		slog.Bool("steered", s.loop.Bind != nil), slog.Bool("consolidating", s.loop.Evict != nil))
}

func (j journal) stopped(ctx context.Context, booting []string) {
	j.write(ctx, nil, slog.LevelInfo, "loopStopped", "Stopped provisioning loop", slog.Int("launching", len(booting)), j.nodes(booting))
}

func (j journal) readAgain(ctx context.Context, waited time.Duration) {
	j.write(ctx, nil, slog.LevelInfo, "clusterRead", "Read the cluster again", slog.Duration("duration", waited))
}

func (j journal) resuming(ctx context.Context, r *round, nodes []string) {
	j.write(ctx, r, slog.LevelInfo, "resuming", fmt.Sprintf("Resuming work on %d node(s)", len(nodes)),
		slog.Int("nodes", len(nodes)), j.nodes(nodes))
}

func (j journal) batching(ctx context.Context, r *round, pods int, wait time.Duration) {
	attrs := []slog.Attr{slog.Int("pods", pods)}
	if wait > 0 {
		attrs = append(attrs, retryIn(wait))
	}
	j.write(ctx, r, slog.LevelInfo, "batching", "Waiting to batch additional pods", attrs...)
}

func (j journal) batched(ctx context.Context, r *round, pods int) {
	j.write(ctx, r, slog.LevelInfo, "batched", fmt.Sprintf("Batched %d pod(s)", pods), slog.Int("pods", pods), j.durationSince(r.started))
}

func (j journal) retrying(ctx context.Context, at *clock, r *round, pods int, launches *backoff) {
	attrs := []slog.Attr{slog.Int("pods", pods)}
	if launches.delay > 0 {
		attrs = append(attrs, slog.Duration("duration", launches.waited(at)))
	}
	j.write(ctx, r, slog.LevelInfo, "retrying", fmt.Sprintf("Trying again for %d pod(s) without a node", pods), attrs...)
}

func (j journal) toppingUp(ctx context.Context, r *round, nodes int) {
	j.write(ctx, r, slog.LevelInfo, "toppingUp", fmt.Sprintf("Buying %d node(s) to keep the guarantees", nodes), slog.Int("nodes", nodes))
}

func (j journal) launching(ctx context.Context, r *round, packing binpack.Packing) {
	j.write(ctx, r, slog.LevelInfo, "launching", fmt.Sprintf("Launching %d instance(s)", len(packing.Nodes)),
		append(offeringAttrs(packing.OfferingKey), slog.Int("nodes", len(packing.Nodes)))...)
}

func (j journal) registered(ctx context.Context, t *target) {
	j.write(ctx, t.round, slog.LevelInfo, "nodeRegistered", "Instance has registered under another name", j.node(t.name), slog.String("hostname", t.name))
}

func (j journal) launched(ctx context.Context, o *order, node *corev1.Node, spec binpack.NodeSpec, pods int) {
	j.write(ctx, o.round, slog.LevelInfo, "launched", "Launched instance", append([]slog.Attr{
		j.node(node.Name), slog.String("id", node.Spec.ProviderID),
		slog.String("hostname", cmp.Or(node.Labels[corev1.LabelHostname], node.Name)), slog.String("pool", spec.Pool),
		slog.String("reason", o.reason), slog.Int("pods", pods),
	}, offeringAttrs(spec.OfferingKey)...)...)
}

func (j journal) outage(ctx context.Context, r *round, key binpack.OfferingKey, nodes int, lasts time.Duration, err error) {
	j.write(ctx, r, slog.LevelWarn, "noCapacity", fmt.Sprintf("Found no capacity for %d node(s)", nodes),
		append(offeringAttrs(key), slog.Int("nodes", nodes), retryIn(lasts), errorAttr(err))...)
}

func (j journal) awaiting(ctx context.Context, r *round, node string, timeout time.Duration) {
	j.write(ctx, r, slog.LevelInfo, "awaitingNode", "Waiting for node to report ready", j.node(node), slog.Duration("timeout", timeout))
}

func (j journal) ready(ctx context.Context, t *target) {
	j.write(ctx, t.round, slog.LevelInfo, "nodeReady", "Node is ready", j.node(t.name), j.durationSince(t.since))
}

func (j journal) neverReady(ctx context.Context, t *target, reason string) {
	j.write(ctx, t.round, slog.LevelWarn, "nodeNeverReady", "Gave up waiting for node",
		j.node(t.name), slog.String("reason", reason), j.durationSince(t.since))
}

func (j journal) vanished(ctx context.Context, t *target) {
	j.write(ctx, t.round, slog.LevelWarn, "instanceVanished", "Instance vanished before its node was ready",
		append(offeringAttrs(t.offering), j.node(t.name), j.durationSince(t.since))...)
}

func (j journal) avoiding(ctx context.Context, r *round, key binpack.OfferingKey, reason string, lasts time.Duration) {
	event, message := "avoidingOffering", "Avoiding offering where possible"
	if avoidanceOf(key) == avoidZones {
		event, message = "avoidingZone", "Avoiding zone where possible"
	}
	attrs := slices.DeleteFunc(offeringAttrs(key), func(attr slog.Attr) bool { return attr.Value.String() == "" })
	if lasts > 0 {
		attrs = append(attrs, retryIn(lasts))
	}
	j.write(ctx, r, slog.LevelWarn, event, message, append(attrs, slog.String("reason", reason))...)
}

func (j journal) terminating(ctx context.Context, t *target) {
	j.write(ctx, t.round, slog.LevelInfo, "terminating", "Terminating instance", j.node(t.name), slog.String("reason", t.why))
}

func (j journal) terminated(ctx context.Context, t *target) {
	j.write(ctx, t.round, slog.LevelInfo, "terminated", "Terminated instance", j.node(t.name))
}

func (j journal) awaitingBindings(ctx context.Context, t *target, pods int) {
	j.write(ctx, t.round, slog.LevelInfo, "awaitingBindings", fmt.Sprintf("Waiting to bind %d pod(s) before opening node", pods),
		j.node(t.name), slog.Int("pods", pods))
}

func (j journal) bound(ctx context.Context, t *target, pod string) {
	j.write(ctx, t.round, slog.LevelDebug, "podBound", "Bound pod", podAttr(pod), j.node(t.name))
}

func (j journal) leftToScheduler(ctx context.Context, t *target, pod string, objection error) {
	j.write(ctx, t.round, slog.LevelWarn, "podLeftToScheduler", "Left pod to the scheduler",
		podAttr(pod), j.node(t.name), slog.String("reason", objection.Error()))
}

func (j journal) released(ctx context.Context, t *target) {
	j.write(ctx, t.round, slog.LevelInfo, "nodeReleased", fmt.Sprintf("Bound %d pod(s) and opened node to the scheduler", t.bound),
		j.node(t.name), slog.Int("pods", t.bound), j.durationSince(t.since))
}

func (j journal) stuck(ctx context.Context, pods []string) {
	j.write(ctx, nil, slog.LevelWarn, "podsStuck", fmt.Sprintf("Found %d pod(s) that have room and are not being scheduled", len(pods)),
		slog.Int("pods", len(pods)), examplesAttr(pods))
}

func (j journal) failed(ctx context.Context, r *round, err error, delay time.Duration, attrs ...slog.Attr) {
	j.write(ctx, r, slog.LevelError, "provisioningFailed", "Failed provisioning", append(attrs, errorAttr(err), retryIn(delay))...)
}

func (j journal) watching(ctx context.Context, r *round, launching int) {
	j.write(ctx, r, slog.LevelInfo, "watching", "Watching for pod events", j.durationSince(r.started), slog.Int("launching", launching))
}

func stepAttrs(s *step) []slog.Attr {
	return []slog.Attr{
		slog.String("reason", string(s.Reason)), slog.Float64("saving", s.Saving),
		slog.Int("removedNodes", len(s.Remove)), slog.Int("nodes", len(s.NewNodes)), slog.Int("pods", len(s.Moves)),
	}
}

func (j journal) stepStarting(ctx context.Context, s *step) {
	event, message := "removing", fmt.Sprintf("Removing %d node(s)", len(s.Remove))
	if s.Reason == binpack.StepExposed {
		event, message = "parting", fmt.Sprintf("Parting the replicas of %d workload(s)", len(s.Moves))
	} else if s.Reason == binpack.StepCrowded {
		event, message = "makingRoom", fmt.Sprintf("Moving %d pod(s) to make room for a DaemonSet", len(s.Moves))
	} else if len(s.NewNodes) > 0 {
		event, message = "replacing", fmt.Sprintf("Replacing %d node(s) with %d", len(s.Remove), len(s.NewNodes))
	}
	j.write(ctx, s.round, slog.LevelInfo, event, message, append(stepAttrs(s), j.nodes(s.Remove))...)
}

func (j journal) onlyReplicas(ctx context.Context, s *step, pods []string) {
	j.write(ctx, s.round, slog.LevelWarn, "evictingOnlyReplicas", fmt.Sprintf("About to evict the only replica of %d workload(s)", len(pods)),
		slog.Int("pods", len(pods)), examplesAttr(pods))
}

func (j journal) losingPods(ctx context.Context, s *step, pods []string) {
	j.write(ctx, s.round, slog.LevelWarn, "losingPods", fmt.Sprintf("About to evict %d pod(s) that will not come back, or lose local data", len(pods)),
		slog.Int("pods", len(pods)), examplesAttr(pods))
}

func (j journal) restarted(ctx context.Context, r *round, m *move) {
	j.write(ctx, r, slog.LevelInfo, "podRestarted", "Restarted the Deployment of an only replica", podAttr(m.id.name), j.node(m.pod.Spec.NodeName))
}

func (j journal) gaveWay(ctx context.Context, s *step) {
	j.write(ctx, s.round, slog.LevelInfo, "stepGaveWay", "Abandoned step for a node that must go", j.nodes(s.Remove))
}

func (j journal) deadlinePassed(ctx context.Context, s *step, node string) {
	j.write(ctx, s.round, slog.LevelWarn, "deadlinePassed", "Node reached its deadline with pods on it", j.node(node))
}

func (j journal) draining(ctx context.Context, s *step, timeout time.Duration) {
	for _, node := range s.Remove {
		j.write(ctx, s.round, slog.LevelInfo, "draining", "Waiting for node to drain", j.node(node), slog.Duration("timeout", timeout))
	}
}

func (j journal) evicted(ctx context.Context, r *round, m *move) {
	j.write(ctx, r, slog.LevelDebug, "podEvicted", "Evicted pod", podAttr(m.id.name), j.node(m.pod.Spec.NodeName))
}

func (j journal) evictionsRefused(ctx context.Context, s *step, refused []error) {
	j.write(ctx, s.round, slog.LevelInfo, "evictionsRefused", fmt.Sprintf("Waiting for leave to evict %d pod(s)", len(refused)),
		slog.Int("pods", len(refused)), errorAttr(refused[0]), retryIn(s.evictions.delay))
}

func (j journal) drained(ctx context.Context, s *step, node string) {
	j.write(ctx, s.round, slog.LevelInfo, "drained", "Node is drained", j.node(node), j.durationSince(s.draining))
}

func (j journal) awaitingPods(ctx context.Context, s *step, pods int, timeout time.Duration) {
	j.write(ctx, s.round, slog.LevelInfo, "awaitingPods", fmt.Sprintf("Waiting for %d moved pod(s) to be ready", pods),
		slog.Int("pods", pods), slog.Duration("timeout", timeout))
}

func (j journal) stepFinished(ctx context.Context, s *step) {
	message := fmt.Sprintf("Removed %d node(s)", len(s.Remove))
	switch s.Reason {
	case binpack.StepExposed:
		message = fmt.Sprintf("Parted the replicas of %d workload(s)", len(s.Moves))
	case binpack.StepCrowded:
		message = "Made room for a DaemonSet"
	}
	j.write(ctx, s.round, slog.LevelInfo, "stepFinished", message, append(stepAttrs(s), j.durationSince(s.round.started))...)
}

func (j journal) stepFailed(ctx context.Context, r *round, err error, delay time.Duration, attrs ...slog.Attr) {
	j.write(ctx, r, slog.LevelError, "consolidationFailed", "Failed consolidating", append(attrs, errorAttr(err), retryIn(delay))...)
}

func (j journal) nodeLeaving(ctx context.Context, s *step, node string) {
	j.write(ctx, s.round, slog.LevelInfo, "nodeLeaving", "Node is to go", j.node(node), slog.String("reason", string(s.Reason)))
}

func (j journal) nodeStays(ctx context.Context, s *step, node string, cause error) {
	j.write(ctx, s.round, slog.LevelInfo, "nodeStays", "Node stays, since its step was abandoned", j.node(node), errorAttr(cause))
}

func (j journal) nodeKept(ctx context.Context, w Wait) {
	message := lo.Ternary(w.Cause == WaitEmpty, "Keeping a node that is empty", "Keeping a node that should be replaced")
	j.write(ctx, nil, slog.LevelInfo, "nodeKept", message, j.node(w.Node), slog.String("cause", string(w.Cause)), slog.String("reason", w.Reason))
}

// waiting takes waits of one cause, and gives the reason of the oldest.
func (j journal) waiting(ctx context.Context, waits []Wait) {
	oldest := lo.EarliestBy(waits, func(w Wait) time.Time { return w.Since })
	names := lo.Uniq(lo.Map(slices.Concat([]Wait{oldest}, waits), func(w Wait, _ int) string { return w.Pod + w.Node }))
	noun, which := "pod", examplesAttr(names)
	if oldest.Pod == "" {
		noun, which = "node", j.nodes(names)
	}
	level := lo.Ternary(oldest.Cause == WaitUnplaced, slog.LevelWarn, slog.LevelInfo)
	j.write(ctx, nil, level, "waiting", fmt.Sprintf("Still waiting on %d %s(s)", len(waits), noun), slog.Int(noun+"s", len(waits)), which,
		slog.String("cause", string(oldest.Cause)), slog.String("reason", oldest.Reason), j.durationSince(oldest.Since))
}

func (j journal) givingBack(ctx context.Context, t *target) {
	j.write(ctx, t.round, slog.LevelInfo, "givingBack", "Giving back a node that its group cannot use", j.node(t.name))
}
