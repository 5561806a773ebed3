package provision

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
)

// A target is a node that a round has work with: it is on its way, held while pods are bound to it, or ending.
type target struct {
	name  string
	round *round
	since time.Time
	// launch and template are set for a new node that the catalog describes.
	launch   *binpack.NodeSpec
	template *corev1.Node
	// booting is set until a new node is ready.
	booting bool
	held    bool
	ending  bool
	// bound counts the pods steered to it, and awaitingPods is set once the log has said that it waits for more.
	bound        int
	awaitingPods bool
	calls        backoff
}

func (c *controller) addTarget(r *round, name string) *target {
	t := &target{name: name, round: r, since: time.Now()}
	c.targets[name] = t
	return t
}

// expect marks the node as new. One that the catalog no longer has is still waited for, but only counts once it registers.
func (t *target) expect(packer *binpack.Packer, spec binpack.NodeSpec) {
	t.booting, t.launch, t.template = true, nil, nil
	if template, err := packer.Template(t.name, spec); err == nil {
		t.launch, t.template = &spec, template
	}
}

func (c *controller) sortedTargets() []*target {
	return slices.SortedFunc(maps.Values(c.targets), func(a, b *target) int { return strings.Compare(a.name, b.name) })
}

func (c *controller) isEnding(node string) bool {
	t := c.targets[node]
	return c.unseen.terminated[node] || t != nil && t.ending
}

// lacks says what keeps a new node from being ready for these pods, or returns "".
func (t *target) lacks(v *view, pods []string) string {
	node := v.nodes[t.name]
	switch {
	case node == nil:
		return "it has not registered"
	case !isUp(node):
		return "it does not report ready"
	case t.template == nil:
		return ""
	}
	for _, taint := range node.Spec.Taints {
		lasting := slices.ContainsFunc(t.template.Spec.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) })
		if !lasting && taint.Effect != corev1.TaintEffectPreferNoSchedule {
			return "it still has the taint " + taint.Key
		}
	}
	// A device plugin reports its resource some time after the kubelet is up.
	for name, promised := range t.template.Status.Allocatable {
		if reported := node.Status.Allocatable[name]; promised.IsZero() || !reported.IsZero() {
			continue
		}
		for _, pod := range pods {
			if pod := v.pending[pod]; pod != nil && requests(pod, name) {
				return fmt.Sprintf("it does not report %s", name)
			}
		}
	}
	return ""
}

func requests(pod *corev1.Pod, name corev1.ResourceName) bool {
	quantity := constraints.PodRequests(pod)[name]
	return !quantity.IsZero()
}

// awaitNodes notes which new nodes have become ready, and gives up on those that are too late.
func (c *controller) awaitNodes(ctx context.Context, v *view) {
	if len(c.targets) == 0 {
		return
	}
	planned := c.podsByNode()
	for _, t := range c.sortedTargets() {
		if !t.booting {
			continue
		}
		lack := t.lacks(v, planned[t.name])
		if lack == "" {
			c.logReady(ctx, t)
			t.booting, t.since = false, time.Now()
		} else if c.reached(t.since.Add(c.timeout)) {
			c.giveUp(ctx, v, t, lack)
			for _, pod := range planned[t.name] {
				c.places[pod].node, c.places[pod].toBuy = "", true
			}
		}
	}
}

func (c *controller) giveUp(ctx context.Context, v *view, t *target, lack string) {
	c.logNeverReady(ctx, t, lack)
	t.booting, t.launch, t.since = false, nil, time.Now()
	// Pods that have found a use for the node are not pulled from under their users.
	t.ending = len(v.workloads()[t.name]) == 0
	if c.step != nil && c.step.destinations[t.name] {
		c.step.failure = fmt.Errorf("node %s never became ready", t.name)
	}
}

// setHold reports success.
func (c *controller) setHold(ctx context.Context, t *target, held bool) bool {
	if err := c.loop.Hold(ctx, t.name, held); err != nil {
		c.failOn(ctx, t, fmt.Errorf("changing the taints of node %s: %w", t.name, err))
		return false
	}
	t.held, c.unseen.released[t.name] = held, !held
	return true
}

func (c *controller) terminate(ctx context.Context, _ *view) {
	for _, t := range c.sortedTargets() {
		if !t.ending || !c.reached(t.calls.until) {
			continue
		}
		if err := c.loop.Cluster.Terminate(ctx, t.name); err != nil {
			c.failOn(ctx, t, fmt.Errorf("terminating node %s: %w", t.name, err))
			continue
		}
		c.unseen.terminated[t.name] = true
		delete(c.targets, t.name)
		c.logTerminated(ctx, t)
	}
}

func (c *controller) failOn(ctx context.Context, t *target, err error) {
	if ctx.Err() == nil {
		c.fail(ctx, t.round, &t.calls, err)
	}
}
