package provision

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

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
}

func (j journal) write(ctx context.Context, r *round, level slog.Level, event, message string, attrs ...slog.Attr) {
	common := []slog.Attr{slog.String("event", event)}
	if r != nil {
		common = append(common, slog.Int(keyRound, r.id))
	}
	j.logger.LogAttrs(ctx, level, message, append(common, attrs...)...)
}

func nodeAttr(name string) slog.Attr         { return slog.String("node", name) }
func podAttr(name string) slog.Attr          { return slog.String("pod", name) }
func errorAttr(err error) slog.Attr          { return slog.String("error", err.Error()) }
func retryIn(delay time.Duration) slog.Attr  { return slog.Duration("retryIn", delay) }
func nodeNamesAttr(names []string) slog.Attr { return slog.Any("nodeNames", names) }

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
	j.write(ctx, nil, slog.LevelInfo, "loopStopped", "Stopped provisioning loop", slog.Int("launching", len(booting)), nodeNamesAttr(booting))
}

func (j journal) readAgain(ctx context.Context, waited time.Duration) {
	j.write(ctx, nil, slog.LevelInfo, "clusterRead", "Read the cluster again", slog.Duration("duration", waited))
}

func (j journal) resuming(ctx context.Context, r *round, nodes []string) {
	j.write(ctx, r, slog.LevelInfo, "resuming", fmt.Sprintf("Resuming work on %d node(s)", len(nodes)),
		slog.Int("nodes", len(nodes)), nodeNamesAttr(nodes))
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

func (j journal) launched(ctx context.Context, r *round, node *corev1.Node, spec binpack.NodeSpec) {
	j.write(ctx, r, slog.LevelInfo, "launched", "Launched instance", append([]slog.Attr{
		nodeAttr(node.Name), slog.String("id", node.Spec.ProviderID),
		slog.String("hostname", cmp.Or(node.Labels[corev1.LabelHostname], node.Name)), slog.String("pool", spec.Pool),
	}, offeringAttrs(spec.OfferingKey)...)...)
}

func (j journal) outage(ctx context.Context, r *round, key binpack.OfferingKey, nodes int, lasts time.Duration, err error) {
	j.write(ctx, r, slog.LevelWarn, "noCapacity", fmt.Sprintf("Found no capacity for %d node(s)", nodes),
		append(offeringAttrs(key), slog.Int("nodes", nodes), retryIn(lasts), errorAttr(err))...)
}

func (j journal) awaiting(ctx context.Context, r *round, nodes []string, timeout time.Duration) {
	for _, node := range nodes {
		j.write(ctx, r, slog.LevelInfo, "awaitingNode", "Waiting for node to report ready", nodeAttr(node), slog.Duration("timeout", timeout))
	}
}

func (j journal) ready(ctx context.Context, t *target) {
	j.write(ctx, t.round, slog.LevelInfo, "nodeReady", "Node is ready", nodeAttr(t.name), j.durationSince(t.since))
}

func (j journal) neverReady(ctx context.Context, t *target, reason string) {
	j.write(ctx, t.round, slog.LevelWarn, "nodeNeverReady", "Gave up waiting for node",
		nodeAttr(t.name), slog.String("reason", reason), j.durationSince(t.since))
}

func (j journal) vanished(ctx context.Context, t *target) {
	j.write(ctx, t.round, slog.LevelWarn, "instanceVanished", "Instance vanished before its node was ready",
		append(offeringAttrs(t.offering), nodeAttr(t.name), j.durationSince(t.since))...)
}

func (j journal) avoiding(ctx context.Context, r *round, key binpack.OfferingKey, lasts time.Duration) {
	event, message := "avoidingOffering", "Avoiding offering where possible"
	if avoidanceOf(key) == avoidZones {
		event, message = "avoidingZone", "Avoiding zone where possible"
	}
	attrs := slices.DeleteFunc(offeringAttrs(key), func(attr slog.Attr) bool { return attr.Value.String() == "" })
	j.write(ctx, r, slog.LevelWarn, event, message, append(attrs, retryIn(lasts))...)
}

func (j journal) terminated(ctx context.Context, t *target) {
	j.write(ctx, t.round, slog.LevelInfo, "terminated", "Terminated instance", nodeAttr(t.name))
}

func (j journal) awaitingBindings(ctx context.Context, t *target, pods int) {
	j.write(ctx, t.round, slog.LevelInfo, "awaitingBindings", fmt.Sprintf("Waiting to bind %d pod(s) before opening node", pods),
		nodeAttr(t.name), slog.Int("pods", pods))
}

func (j journal) bound(ctx context.Context, t *target, pod string) {
	j.write(ctx, t.round, slog.LevelDebug, "podBound", "Bound pod", podAttr(pod), nodeAttr(t.name))
}

func (j journal) leftToScheduler(ctx context.Context, t *target, pod string, objection error) {
	j.write(ctx, t.round, slog.LevelWarn, "podLeftToScheduler", "Left pod to the scheduler",
		podAttr(pod), nodeAttr(t.name), slog.String("reason", objection.Error()))
}

func (j journal) released(ctx context.Context, t *target) {
	j.write(ctx, t.round, slog.LevelInfo, "nodeReleased", fmt.Sprintf("Bound %d pod(s) and opened node to the scheduler", t.bound),
		nodeAttr(t.name), slog.Int("pods", t.bound), j.durationSince(t.since))
}

func (j journal) stuck(ctx context.Context, pods []string) {
	j.write(ctx, nil, slog.LevelWarn, "podsStuck", fmt.Sprintf("Found %d pod(s) that have room and are not being scheduled", len(pods)),
		slog.Int("pods", len(pods)), examplesAttr(pods))
}

func (j journal) failed(ctx context.Context, r *round, err error, delay time.Duration) {
	j.write(ctx, r, slog.LevelError, "provisioningFailed", "Failed provisioning", errorAttr(err), retryIn(delay))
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
	} else if len(s.NewNodes) > 0 {
		event, message = "replacing", fmt.Sprintf("Replacing %d node(s) with %d", len(s.Remove), len(s.NewNodes))
	}
	j.write(ctx, s.round, slog.LevelInfo, event, message, append(stepAttrs(s), nodeNamesAttr(s.Remove))...)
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
	j.write(ctx, r, slog.LevelInfo, "podRestarted", "Restarted the Deployment of an only replica", podAttr(m.id.name), nodeAttr(m.pod.Spec.NodeName))
}

func (j journal) gaveWay(ctx context.Context, s *step) {
	j.write(ctx, s.round, slog.LevelInfo, "stepGaveWay", "Abandoned step for a node that must go", nodeNamesAttr(s.Remove))
}

func (j journal) deadlinePassed(ctx context.Context, s *step, node string) {
	j.write(ctx, s.round, slog.LevelWarn, "deadlinePassed", "Node reached its deadline with pods on it", nodeAttr(node))
}

func (j journal) draining(ctx context.Context, s *step, timeout time.Duration) {
	for _, node := range s.Remove {
		j.write(ctx, s.round, slog.LevelInfo, "draining", "Waiting for node to drain", nodeAttr(node), slog.Duration("timeout", timeout))
	}
}

func (j journal) evicted(ctx context.Context, r *round, m *move) {
	j.write(ctx, r, slog.LevelDebug, "podEvicted", "Evicted pod", podAttr(m.id.name), nodeAttr(m.pod.Spec.NodeName))
}

func (j journal) evictionsRefused(ctx context.Context, s *step, refused []error) {
	j.write(ctx, s.round, slog.LevelInfo, "evictionsRefused", fmt.Sprintf("Waiting for leave to evict %d pod(s)", len(refused)),
		slog.Int("pods", len(refused)), errorAttr(refused[0]), retryIn(s.evictions.delay))
}

func (j journal) drained(ctx context.Context, s *step, node string) {
	j.write(ctx, s.round, slog.LevelInfo, "drained", "Node is drained", nodeAttr(node), j.durationSince(s.draining))
}

func (j journal) awaitingPods(ctx context.Context, s *step, pods int, timeout time.Duration) {
	j.write(ctx, s.round, slog.LevelInfo, "awaitingPods", fmt.Sprintf("Waiting for %d moved pod(s) to be ready", pods),
		slog.Int("pods", pods), slog.Duration("timeout", timeout))
}

func (j journal) stepFinished(ctx context.Context, s *step) {
	message := fmt.Sprintf("Removed %d node(s)", len(s.Remove))
	if s.Reason == binpack.StepExposed {
		message = fmt.Sprintf("Parted the replicas of %d workload(s)", len(s.Moves))
	}
	j.write(ctx, s.round, slog.LevelInfo, "stepFinished", message, append(stepAttrs(s), j.durationSince(s.round.started))...)
}

func (j journal) stepFailed(ctx context.Context, r *round, err error, delay time.Duration) {
	j.write(ctx, r, slog.LevelError, "consolidationFailed", "Failed consolidating", errorAttr(err), retryIn(delay))
}
