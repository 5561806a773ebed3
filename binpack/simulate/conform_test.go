package simulate_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/constraints"
)

// A flawed cluster spoils what the simulated one shows.
type flawed struct {
	bench
	spoil func(*binpack.Request)
}

func (f flawed) State(ctx context.Context) (binpack.Request, error) {
	state, err := f.bench.State(ctx)
	state.Launching, state.Nodes = slices.Clone(state.Launching), slices.Clone(state.Nodes)
	for i, node := range state.Nodes {
		state.Nodes[i] = node.DeepCopy()
	}
	if len(state.Launching) > 0 {
		f.spoil(&state)
	}
	return state, err
}

func onNodes(edit func(*corev1.Node)) func(*binpack.Request) {
	return func(state *binpack.Request) {
		for _, node := range state.Nodes {
			edit(node)
		}
	}
}

func TestConformFindsEachFlaw(t *testing.T) {
	packing := small
	packing.Nodes, packing.Resources.Allocatable = []binpack.Node{{Pods: []string{"default/web"}}}, cpus("4")
	for want, spoil := range map[string]func(*binpack.Request){
		"does not list it in Launching": func(s *binpack.Request) { s.Launching = nil },
		"no longer lists it":            func(s *binpack.Request) { s.Launching = s.Launching[len(s.Nodes):] },
		"it was bought for":             func(s *binpack.Request) { s.Launching[0].Pods = nil },
		"Launching has it as":           func(s *binpack.Request) { s.Launching[0].Zone = "b" },
		"nil pod":                       func(s *binpack.Request) { s.Pods = []*corev1.Pod{nil} },
		"no ready Node of that name":    onNodes(func(n *corev1.Node) { n.Name, n.Spec.ProviderID = "ip-10-0-0-1", "" }),
		"provider ID":                   onNodes(func(n *corev1.Node) { n.Spec.ProviderID = "" }),
		constraints.LabelPool:           onNodes(func(n *corev1.Node) { delete(n.Labels, constraints.LabelPool) }),
		"less than the catalog says":    onNodes(func(n *corev1.Node) { n.Status.Allocatable = cpus("3") }),
	} {
		b := newBench(t, simulate.Day{})
		assert.ErrorContains(t, simulate.Conform(t.Context(), flawed{b, spoil}, simulate.Conformance{Packing: packing, Sleep: b.pass}), want)
		assert.Empty(t, b.Snapshot().Launching, "it cleans up")
	}
}

// A strict cluster terminates a node only once.
type strict struct{ bench }

func (s strict) Terminate(ctx context.Context, node string) error {
	if len(s.Snapshot().Launching) == 0 {
		return errors.New("no such instance")
	}
	return s.bench.Terminate(ctx, node)
}

func TestConformTerminatesTwice(t *testing.T) {
	b := newBench(t, simulate.Day{CacheLag: 3})
	assert.NoError(t, simulate.Conform(t.Context(), b, simulate.Conformance{Packing: small, Sleep: b.pass}))
	assert.ErrorContains(t, simulate.Conform(t.Context(), strict{b}, simulate.Conformance{Packing: small, Sleep: b.pass}), "fails once it is gone")
}
