package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// Conformance says what [Conform] launches, and how it waits.
type Conformance struct {
	// Packing is what to launch, as from a plan for a pod or two. On a real cloud it costs real money for some minutes.
	Packing binpack.Packing
	// Timeout (default 10m) is how long a node may take to become ready, or to go.
	Timeout time.Duration
	// Sleep lets time pass between two looks. The default is [time.Sleep].
	Sleep func(time.Duration)
}

// listedWithin is how long the loop lets State's list of instances lag behind a launch.
const listedWithin = time.Minute

// Conform checks a [provision.Cluster] against what the loop relies on, in the manner of testing/fstest.
// It launches the packing, follows its nodes until they are ready, and terminates them, also after a failure.
// The error lists all that was wrong.
func Conform(ctx context.Context, target provision.Cluster, c Conformance) error {
	if len(c.Packing.Nodes) == 0 {
		return errors.New("the packing has no nodes")
	}
	t := &trial{ids: map[string]string{}, Conformance: c, target: target}
	t.Timeout = cmp.Or(t.Timeout, 10*time.Minute)
	if t.Sleep == nil {
		t.Sleep = time.Sleep
	}
	nodes, err := target.Launch(ctx, c.Packing)
	if err != nil {
		t.errorf("Launch: %w", err)
	} else if len(nodes) != len(c.Packing.Nodes) {
		t.errorf("Launch: returned %d nodes and no error, for a packing of %d", len(nodes), len(c.Packing.Nodes))
	}
	named := lo.UniqBy(lo.Filter(nodes, func(n *corev1.Node, _ int) bool { return n != nil && n.Name != "" }), (*corev1.Node).GetName)
	if len(named) < len(nodes) {
		t.errorf("Launch: returned a node without a name of its own")
	}
	if len(t.errs) == 0 {
		for i, node := range nodes {
			t.follow(ctx, node, c.Packing.Nodes[i].Pods)
		}
	}
	for _, node := range named {
		t.terminate(context.WithoutCancel(ctx), node.Name)
	}
	return errors.Join(t.errs...)
}

// A trial is one run of [Conform].
type trial struct {
	// ids has each instance's provider ID, once Launch or State has told it.
	ids map[string]string
	Conformance
	target provision.Cluster
	errs   []error
}

func (t *trial) errorf(format string, args ...any) {
	t.errs = append(t.errs, fmt.Errorf(format, args...))
}

// A sighting is what State shows of one name. Either part may be nil.
type sighting struct {
	instance *binpack.Launch
	node     *corev1.Node
}

// await looks until the test holds, and reports whether it did in time.
func (t *trial) await(ctx context.Context, name string, within time.Duration, holds func(sighting) bool, otherwise string) (sighting, bool) {
	const pause = time.Second
	for waited := time.Duration(0); waited <= within; waited += pause {
		state, err := t.target.State(ctx)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			t.errorf("State: %w", err)
			return sighting{}, false
		}
		if slices.Contains(state.Pods, nil) || slices.Contains(state.Nodes, nil) {
			t.errorf("State: holds a nil pod or node")
			return sighting{}, false
		}
		var seen sighting
		if instance, listed := lo.Find(state.Launching, func(l binpack.Launch) bool { return l.Name == name }); listed {
			seen.instance = &instance
			t.ids[name] = cmp.Or(t.ids[name], instance.ProviderID)
		}
		seen.node, _ = lo.Find(state.Nodes, func(node *corev1.Node) bool {
			return node.Name == name || t.ids[name] != "" && node.Spec.ProviderID == t.ids[name]
		})
		if holds(seen) {
			return seen, true
		}
		t.Sleep(pause)
	}
	t.errorf("node %s: after %s, %s", name, within, otherwise)
	return sighting{}, false
}

func (t *trial) follow(ctx context.Context, promised *corev1.Node, pods []string) {
	name, p := promised.Name, t.Packing
	want := p.NodeSpec
	want.InstanceType = cmp.Or(promised.Labels[corev1.LabelInstanceTypeStable], p.InstanceType)
	isOption := func(o binpack.InstanceTypeOption) bool { return o.InstanceType == want.InstanceType }
	if want.InstanceType != p.InstanceType && !slices.ContainsFunc(p.Options, isOption) {
		t.errorf("node %s: its instance type %q is none of the packing's options", name, want.InstanceType)
	}
	t.ids[name] = promised.Spec.ProviderID

	seen, listed := t.await(ctx, name, listedWithin, func(s sighting) bool { return s.instance != nil }, "State does not list it in Launching")
	if listed {
		t.checkInstance(seen.instance, want, pods)
	}
	isReady := func(s sighting) bool { return s.node != nil && cluster.NodeReady(s.node) }
	seen, ready := t.await(ctx, name, t.Timeout, isReady, "State has no ready Node of that name or provider ID")
	if !ready {
		return
	}
	if listed && seen.instance == nil {
		t.errorf("node %s: Launching no longer lists it once it is ready, though it still exists", name)
	}
	if t.ids[name] == "" {
		t.errorf("node %s: neither Launch nor State gave it a provider ID", name)
	} else if got := seen.node.Spec.ProviderID; got != t.ids[name] {
		t.errorf("node %s: its provider ID is %q, and Launch or State said %q", name, got, t.ids[name])
	}
	labels := lo.Assign(want.Labels, map[string]string{
		constraints.LabelPool: want.Pool, corev1.LabelInstanceTypeStable: want.InstanceType,
		corev1.LabelTopologyZone: want.Zone, constraints.LabelCapacityType: want.CapacityType,
	})
	for _, key := range slices.Sorted(slices.Values(lo.Keys(labels))) {
		if got := seen.node.Labels[key]; labels[key] != "" && got != labels[key] {
			t.errorf("node %s: its label %s is %q, and the packing needs %q", name, key, got, labels[key])
		}
	}
	for _, resource := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		got, planned := seen.node.Status.Allocatable[resource], p.Resources.Allocatable[resource]
		if want.InstanceType == p.InstanceType && got.MilliValue() < planned.MilliValue()/int64(len(p.Nodes)) {
			t.errorf("node %s: it has %s of allocatable %s, which is less than the catalog says", name, &got, resource)
		}
	}
}

func (t *trial) checkInstance(instance *binpack.Launch, want binpack.NodeSpec, pods []string) {
	if instance.Pool != want.Pool || instance.OfferingKey != want.OfferingKey {
		t.errorf("node %s: Launching has it as %v of pool %q, and it is %v of pool %q",
			instance.Name, instance.OfferingKey, instance.Pool, want.OfferingKey, want.Pool)
	}
	if !lo.ElementsMatch(instance.Pods, pods) {
		t.errorf("node %s: Launching gives it the pods %v, and it was bought for %v", instance.Name, instance.Pods, pods)
	}
}

func (t *trial) terminate(ctx context.Context, name string) {
	if err := t.target.Terminate(ctx, name); err != nil {
		t.errorf("node %s: Terminate: %w", name, err)
		return
	}
	if _, gone := t.await(ctx, name, t.Timeout, func(s sighting) bool { return s == sighting{} }, "State still has its instance or its Node"); !gone {
		return
	}
	if err := t.target.Terminate(ctx, name); err != nil {
		t.errorf("node %s: Terminate fails once it is gone: %w", name, err)
	}
}
