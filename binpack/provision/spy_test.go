package provision_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
)

var (
	hold         = corev1.Taint{Key: provision.HoldTaint, Effect: corev1.TaintEffectNoSchedule}
	errReplyLost = errors.New("reply lost")
)

// A spy stands between the loop and the cluster. It records calls, and lets a test spoil them.
type spy struct {
	// onLaunch says how many nodes the nth call gets, and its error.
	onLaunch func(call int, packing binpack.Packing) (int, error)
	// onState may change what the loop is shown.
	onState func(state *binpack.Request)
	// refuse may fail a call, named as in "bind web-1". afterCall follows each that changes the cluster.
	refuse    func(call string) error
	afterCall func()
	// protected names the nodes that the caller wants kept.
	protected       []string
	mindsNoDowntime bool

	// budgets are those that the loop has last been told of.
	budgets []*policyv1.PodDisruptionBudget
	// named are the nodes that it has last been told to replace.
	named []string

	// calls has those that were not refused, and launches has the times of all calls of Launch.
	calls    []string
	launches []time.Time
	// waits are the spans in which State has shown something that waits, and isWaiting says whether the last goes on.
	waits     []span
	isWaiting bool
}

type span struct{ from, to time.Time }

func newSpy() spy {
	return spy{
		onLaunch:  func(_ int, packing binpack.Packing) (int, error) { return len(packing.Nodes), nil },
		onState:   func(*binpack.Request) {},
		refuse:    func(string) error { return nil },
		afterCall: func() {},
	}
}

// called returns the rest of each call that starts so.
func (s *spy) called(verb string) []string {
	var objects []string
	for _, call := range s.calls {
		if object, ok := strings.CutPrefix(call, verb+" "); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

func (s *spy) call(name string, apply func() error) error {
	if err := s.refuse(name); err != nil {
		return err
	}
	s.calls = append(s.calls, name)
	defer s.afterCall()
	return apply()
}

// spyOn wraps the hooks that the loop has.
func (w *world) spyOn(loop *provision.Loop) {
	loop.Cluster, loop.Taint, loop.Evict, loop.Disruption = w, w.taint, w.evict, w.disruption
	loop.Restart = w.restart
	if loop.Bind != nil {
		loop.Bind, loop.SetDeletionCost = w.bind, w.setDeletionCost
	}
}

func (w *world) State(ctx context.Context) (binpack.Request, error) {
	state, err := w.Cluster.State(ctx)
	if err = cmp.Or(err, w.refuse("state")); err != nil {
		return binpack.Request{}, err
	}
	w.noteWaits(state)
	w.onState(&state)
	return state, nil
}

func (w *world) noteWaits(state binpack.Request) {
	waits := len(state.Launching) > len(state.Nodes) ||
		slices.ContainsFunc(state.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" }) ||
		slices.ContainsFunc(state.Nodes, func(node *corev1.Node) bool {
			return slices.Contains(node.Spec.Taints, hold) || slices.Contains(w.named, node.Name)
		})
	if waits && !w.isWaiting {
		w.waits = append(w.waits, span{from: w.Now()})
	}
	if w.isWaiting = waits; waits {
		w.waits[len(w.waits)-1].to = w.Now()
	}
}

func (w *world) Launch(ctx context.Context, packing binpack.Packing) ([]*corev1.Node, error) {
	defer w.afterCall()
	w.launches = append(w.launches, w.Now())
	granted, refusal := w.onLaunch(len(w.launches), packing)
	packing.Nodes = packing.Nodes[:granted]
	nodes, err := w.Cluster.Launch(ctx, packing)
	if errors.Is(refusal, errReplyLost) {
		return nil, refusal
	}
	return nodes, cmp.Or(err, refusal)
}

func (w *world) Terminate(ctx context.Context, node string) error {
	return w.call("terminate "+node, func() error { return w.Cluster.Terminate(ctx, node) })
}

func (w *world) taint(ctx context.Context, node string, taint corev1.Taint, on bool) error {
	verb := lo.Ternary(taint == hold, "hold", "taint")
	return w.call(fmt.Sprint(verb, " ", node, " ", on), func() error { return w.Taint(ctx, node, taint, on) })
}

func (w *world) bind(ctx context.Context, pod *corev1.Pod, node string) error {
	return w.call("bind "+pod.Name, func() error {
		err := w.Bind(ctx, pod, node)
		if err == nil {
			assert.Contains(w.t, w.node(node).Spec.Taints, hold, "the scheduler could race for %s", node)
		}
		return err
	})
}

func (w *world) evict(ctx context.Context, pod *corev1.Pod) error {
	return w.call("evict "+pod.Name, func() error { return w.Evict(ctx, pod) })
}

func (w *world) restart(ctx context.Context, pod *corev1.Pod) error {
	return w.call("restart "+pod.Name, func() error { return w.Restart(ctx, pod) })
}

func (w *world) setDeletionCost(ctx context.Context, pod *corev1.Pod, cost int32) error {
	return w.call("cost "+pod.Name, func() error { return w.SetDeletionCost(ctx, pod, cost) })
}

func (w *world) disruption(ctx context.Context) (binpack.Disruption, error) {
	rules, err := w.Disruption(ctx)
	if err == nil {
		w.budgets, w.named = rules.Budgets, slices.Concat(rules.MustGo, rules.Outdated)
	}
	rules.Protected, rules.AllowDowntime = slices.Clip(w.protected), w.mindsNoDowntime
	return rules, err
}
