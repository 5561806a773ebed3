package provision

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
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

func (c *controller) log(ctx context.Context, r *round, level slog.Level, event, message string, attrs ...slog.Attr) {
	common := []slog.Attr{slog.String("event", event)}
	if r != nil {
		common = append(common, slog.Int(keyRound, r.id))
	}
	c.logger.LogAttrs(ctx, level, message, append(common, attrs...)...)
}

func nodeAttr(name string) slog.Attr         { return slog.String("node", name) }
func podAttr(name string) slog.Attr          { return slog.String("pod", name) }
func errorAttr(err error) slog.Attr          { return slog.String("error", err.Error()) }
func durationSince(t time.Time) slog.Attr    { return slog.Duration("duration", time.Since(t)) }
func retryIn(delay time.Duration) slog.Attr  { return slog.Duration("retryIn", delay) }
func nodeNamesAttr(names []string) slog.Attr { return slog.Any("nodeNames", names) }

func offeringAttrs(key binpack.OfferingKey) []slog.Attr {
	return []slog.Attr{
		slog.String("instanceType", key.InstanceType), slog.String("zone", key.Zone), slog.String("capacityType", key.CapacityType),
	}
}

func (c *controller) booting() []string {
	var names []string
	for _, t := range c.sortedTargets() {
		if t.booting {
			names = append(names, t.name)
		}
	}
	return names
}

func (c *controller) logStarting(ctx context.Context) {
	c.log(ctx, nil, slog.LevelInfo, "loopStarting", "Starting provisioning loop",
		slog.Duration("idleWindow", c.idleWindow), slog.Duration("maxWindow", c.maxWindow),
		slog.Bool("steered", c.loop.Bind != nil), slog.Bool("consolidating", c.loop.Evict != nil))
}

func (c *controller) logStopped(ctx context.Context) {
	booting := c.booting()
	c.log(ctx, nil, slog.LevelInfo, "loopStopped", "Stopped provisioning loop", slog.Int("launching", len(booting)), nodeNamesAttr(booting))
}

func (c *controller) logReadAgain(ctx context.Context) {
	c.log(ctx, nil, slog.LevelInfo, "clusterRead", "Read the cluster again", slog.Duration("duration", c.reads.waited()))
}

func (c *controller) logResuming(ctx context.Context, r *round, nodes []string) {
	c.log(ctx, r, slog.LevelInfo, "resuming", fmt.Sprintf("Resuming work on %d node(s)", len(nodes)),
		slog.Int("nodes", len(nodes)), nodeNamesAttr(nodes))
}

func (c *controller) logBatching(ctx context.Context, r *round, pods int) {
	attrs := []slog.Attr{slog.Int("pods", pods)}
	if !c.launches.isOver() {
		attrs = append(attrs, retryIn(time.Until(c.launches.until)))
	}
	c.log(ctx, r, slog.LevelInfo, "batching", "Waiting to batch additional pods", attrs...)
}

func (c *controller) logBatched(ctx context.Context, r *round, pods int) {
	c.log(ctx, r, slog.LevelInfo, "batched", fmt.Sprintf("Batched %d pod(s)", pods), slog.Int("pods", pods), durationSince(r.started))
}

func (c *controller) logRetrying(ctx context.Context, r *round, pods int) {
	attrs := []slog.Attr{slog.Int("pods", pods)}
	if c.launches.delay > 0 {
		attrs = append(attrs, slog.Duration("duration", c.launches.waited()))
	}
	c.log(ctx, r, slog.LevelInfo, "retrying", fmt.Sprintf("Trying again for %d pod(s) without a node", pods), attrs...)
}

func (c *controller) logLaunched(ctx context.Context, r *round, node *corev1.Node, spec binpack.NodeSpec) {
	c.log(ctx, r, slog.LevelInfo, "launched", "Launched instance", append([]slog.Attr{
		nodeAttr(node.Name), slog.String("id", node.Spec.ProviderID),
		slog.String("hostname", cmp.Or(node.Labels[corev1.LabelHostname], node.Name)), slog.String("pool", spec.Pool),
	}, offeringAttrs(spec.OfferingKey)...)...)
}

func (c *controller) logOutage(ctx context.Context, r *round, key binpack.OfferingKey, nodes int, err error) {
	c.log(ctx, r, slog.LevelWarn, "noCapacity", fmt.Sprintf("Found no capacity for %d node(s)", nodes),
		append(offeringAttrs(key), slog.Int("nodes", nodes), retryIn(c.unavailableFor), errorAttr(err))...)
}

func (c *controller) logAwaiting(ctx context.Context, r *round, nodes []string) {
	for _, node := range nodes {
		c.log(ctx, r, slog.LevelInfo, "awaitingNode", "Waiting for node to report ready", nodeAttr(node), slog.Duration("timeout", c.timeout))
	}
}

func (c *controller) logReady(ctx context.Context, t *target) {
	c.log(ctx, t.round, slog.LevelInfo, "nodeReady", "Node is ready", nodeAttr(t.name), durationSince(t.since))
}

func (c *controller) logNeverReady(ctx context.Context, t *target, reason string) {
	c.log(ctx, t.round, slog.LevelWarn, "nodeNeverReady", "Gave up waiting for node",
		nodeAttr(t.name), slog.String("reason", reason), durationSince(t.since))
}

func (c *controller) logTerminated(ctx context.Context, t *target) {
	c.log(ctx, t.round, slog.LevelInfo, "terminated", "Terminated instance", nodeAttr(t.name))
}

func (c *controller) logAwaitingBindings(ctx context.Context, t *target, pods int) {
	c.log(ctx, t.round, slog.LevelInfo, "awaitingBindings", fmt.Sprintf("Waiting to bind %d pod(s) before opening node", pods),
		nodeAttr(t.name), slog.Int("pods", pods))
}

func (c *controller) logBound(ctx context.Context, t *target, pod string) {
	c.log(ctx, t.round, slog.LevelDebug, "podBound", "Bound pod", podAttr(pod), nodeAttr(t.name))
}

func (c *controller) logReleased(ctx context.Context, t *target) {
	c.log(ctx, t.round, slog.LevelInfo, "nodeReleased", fmt.Sprintf("Bound %d pod(s) and opened node to the scheduler", t.bound),
		nodeAttr(t.name), slog.Int("pods", t.bound), durationSince(t.since))
}

func (c *controller) logStuck(ctx context.Context, pods []string) {
	c.log(ctx, nil, slog.LevelWarn, "podsStuck", fmt.Sprintf("Found %d pod(s) that have room and are not being scheduled", len(pods)),
		slog.Int("pods", len(pods)), slog.Any("examples", pods[:min(len(pods), namesShown)]))
}

func (c *controller) logFailed(ctx context.Context, r *round, err error, delay time.Duration) {
	c.log(ctx, r, slog.LevelError, "provisioningFailed", "Failed provisioning", errorAttr(err), retryIn(delay))
}

func (c *controller) logWatching(ctx context.Context, r *round) {
	c.log(ctx, r, slog.LevelInfo, "watching", "Watching for pod events", durationSince(r.started), slog.Int("launching", len(c.booting())))
}

func stepAttrs(s *step) []slog.Attr {
	return []slog.Attr{
		slog.String("reason", string(s.Reason)), slog.Float64("saving", s.Saving),
		slog.Int("removedNodes", len(s.Remove)), slog.Int("nodes", len(s.NewNodes)), slog.Int("pods", len(s.Moves)),
	}
}

func (c *controller) logStepStarting(ctx context.Context, s *step) {
	event, message := "removing", fmt.Sprintf("Removing %d node(s)", len(s.Remove))
	if len(s.NewNodes) > 0 {
		event, message = "replacing", fmt.Sprintf("Replacing %d node(s) with %d", len(s.Remove), len(s.NewNodes))
	}
	c.log(ctx, s.round, slog.LevelInfo, event, message, append(stepAttrs(s), nodeNamesAttr(s.Remove))...)
}

func (c *controller) logDraining(ctx context.Context, s *step) {
	for _, node := range s.Remove {
		c.log(ctx, s.round, slog.LevelInfo, "draining", "Waiting for node to drain", nodeAttr(node), slog.Duration("timeout", c.timeout))
	}
}

func (c *controller) logEvicted(ctx context.Context, r *round, m *move) {
	c.log(ctx, r, slog.LevelDebug, "podEvicted", "Evicted pod", podAttr(m.id.name), nodeAttr(m.pod.Spec.NodeName))
}

func (c *controller) logEvictionsRefused(ctx context.Context, s *step, refused []error) {
	c.log(ctx, s.round, slog.LevelInfo, "evictionsRefused", fmt.Sprintf("Waiting for leave to evict %d pod(s)", len(refused)),
		slog.Int("pods", len(refused)), errorAttr(refused[0]), retryIn(s.evictions.delay))
}

func (c *controller) logDrained(ctx context.Context, s *step, node string) {
	c.log(ctx, s.round, slog.LevelInfo, "drained", "Node is drained", nodeAttr(node), durationSince(s.draining))
}

func (c *controller) logAwaitingPods(ctx context.Context, s *step, pods int) {
	c.log(ctx, s.round, slog.LevelInfo, "awaitingPods", fmt.Sprintf("Waiting for %d moved pod(s) to be ready", pods),
		slog.Int("pods", pods), slog.Duration("timeout", c.timeout))
}

func (c *controller) logStepFinished(ctx context.Context, s *step) {
	c.log(ctx, s.round, slog.LevelInfo, "stepFinished", fmt.Sprintf("Removed %d node(s)", len(s.Remove)),
		append(stepAttrs(s), durationSince(s.round.started))...)
}

func (c *controller) logStepFailed(ctx context.Context, r *round, err error) {
	c.log(ctx, r, slog.LevelError, "consolidationFailed", "Failed consolidating", errorAttr(err), retryIn(c.consolidateEvery))
}
