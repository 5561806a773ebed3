package simulate

import (
	"context"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/nodepack/nodepack/binpack"
)

// A cache is what the autoscaler's informers hold.
type cache struct {
	// latest is the truth, or nil after a change. shown is what it was a lag ago.
	latest, shown *state
	// copying is set while a change is about to be sent on its way to shown.
	copying bool
	// unseen is set if the cache has changed since the autoscaler was last told.
	unseen bool
}

type state struct {
	request binpack.Request
	budgets []*policyv1.PodDisruptionBudget
}

func (c *Cluster) stale() {
	c.latest = nil
	if c.copying {
		return
	}
	c.copying = true
	c.after(0, func() {
		c.copying = false
		lag := c.config.Day.CacheLag.Duration()
		if lag == 0 {
			c.unseen = true
			return
		}
		sent := c.truth()
		c.after(lag, func() { c.shown, c.unseen = sent, true })
	})
}

func (c *Cluster) cached() *state {
	if c.config.Day.CacheLag > 0 {
		return c.shown
	}
	return c.truth()
}

func (c *Cluster) truth() *state {
	if c.latest != nil {
		return c.latest
	}
	s := &state{request: c.others}
	r := &s.request
	r.Deployments, r.Jobs = slices.Clone(r.Deployments), slices.Clone(r.Jobs)
	for _, p := range c.pods {
		r.Pods = append(r.Pods, p.Pod)
		if p.job != nil && p.isLive() {
			r.Jobs = append(r.Jobs, p.job)
		}
	}
	for _, m := range c.machines {
		if m.node != nil {
			r.Nodes = append(r.Nodes, m.node)
		}
		if m.instance != nil {
			r.Launching = append(r.Launching, *m.instance)
		}
	}
	for _, w := range c.workloads {
		if !w.Job && !w.StatefulSet {
			r.Deployments = append(r.Deployments, w.deployment())
		}
		if w.MaxUnavailable != nil {
			s.budgets = append(s.budgets, w.budget())
		}
	}
	r.Pods, r.Nodes, r.Launching, s.budgets = slices.Clip(r.Pods), slices.Clip(r.Nodes), slices.Clip(r.Launching), slices.Clip(s.budgets)
	c.latest = s
	return s
}

// State returns the cluster as the autoscaler's cache has it. Launching lists every instance.
func (c *Cluster) State(ctx context.Context) (binpack.Request, error) {
	defer c.lock()()
	if err := c.flake(ctx); err != nil {
		return binpack.Request{}, err
	}
	return c.cached().request, nil
}

// Snapshot returns the cluster as it truly is. No trouble befalls it.
func (c *Cluster) Snapshot() binpack.Request {
	defer c.lock()()
	return c.truth().request
}

// Disruption returns the budgets as the cache has them, and the instances that are outdated or unhealthy, oldest first.
func (c *Cluster) Disruption(ctx context.Context) (binpack.Disruption, error) {
	defer c.lock()()
	if err := c.flake(ctx); err != nil {
		return binpack.Disruption{}, err
	}
	d := binpack.Disruption{Budgets: c.cached().budgets}
	for _, m := range c.machines {
		if !m.outdated.IsZero() {
			d.Outdated = append(d.Outdated, m.name)
		}
		if m.condemned {
			d.MustGo = append(d.MustGo, m.name)
		}
	}
	return d, nil
}

// Deadlines returns when each node that has a notice will be gone.
func (c *Cluster) Deadlines(ctx context.Context) (map[string]time.Time, error) {
	defer c.lock()()
	if err := c.flake(ctx); err != nil {
		return nil, err
	}
	deadlines := map[string]time.Time{}
	for _, m := range c.machines {
		if !m.deadline.IsZero() {
			deadlines[m.name] = m.deadline
		}
	}
	return deadlines, nil
}
