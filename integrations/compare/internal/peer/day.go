package peer

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// A Day is what [Play] plays.
type Day struct {
	Catalog  *instancetype.Catalog
	Day      simulate.Day
	Seed     uint64
	Settings Settings
	// Log sends Karpenter's log to standard error.
	Log bool
}

// Validate refuses a day that would be unfair to Karpenter, since it needs controllers that do not run here.
func (d Day) Validate() error {
	switch {
	case len(d.Day.Requirements) == 0:
		return errors.New("requirements: are missing, and Karpenter's pool is made from them")
	case d.Day.CacheLag > 0:
		return errors.New("cacheLag: is not modelled for Karpenter")
	case slices.ContainsFunc(d.Day.Events, func(e simulate.Event) bool { return e.Failure != nil || e.Trouble != nil }):
		return errors.New("events: failure and trouble need Karpenter's node repair and garbage collection, which do not run here")
	}
	return d.Settings.Validate()
}

// play must run in a synctest bubble, and leaves goroutines behind in it.
func (d Day) play(ctx context.Context) (*simulate.Report, error) {
	cluster, err := simulate.New(simulate.Config{Catalog: d.Catalog, Day: d.Day, Seed: d.Seed, Start: time.Now()})
	if err != nil {
		return nil, err
	}
	running, err := d.Settings.withOptions(ctx)
	if err != nil {
		return nil, err
	}
	running, fail := context.WithCancelCause(running)
	defer fail(nil)

	objects := newStore(&corev1.Pod{}, &corev1.Node{}, &appsv1.DaemonSet{}, &policyv1.PodDisruptionBudget{},
		&v1.NodePool{}, &v1.NodeClaim{}, &v1alpha1.KWOKNodeClass{})
	cloud := &provider{market: newMarket(d.Catalog), cluster: cluster, created: map[string]*v1.NodeClaim{}}
	if err := startControllers(running, &kubeClient{store: objects, cluster: cluster}, cloud, fail); err != nil {
		return nil, err
	}
	objects.put(d.Settings.nodePool(constraints.Pool{Name: "default", Requirements: d.Day.Requirements}))
	for _, set := range d.Day.DaemonSets {
		objects.put(set.DeepCopy())
	}

	m := &mirror{cluster: cluster, store: objects}
	go cluster.Follow(running, func() {
		if err := m.refresh(running); err != nil {
			fail(err)
		}
	})
	select {
	case <-running.Done():
		return nil, context.Cause(running)
	case <-time.After(d.Day.Until.Duration()):
		return cluster.Report(ctx)
	}
}
