package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
)

// provision packs and launches for each round that asks for it.
func (c *controller) provision(ctx context.Context, v *view) {
	for _, r := range c.rounds {
		if r.pack {
			c.packAndLaunch(ctx, v, r)
		}
	}
}

func (c *controller) packAndLaunch(ctx context.Context, v *view, r *round) {
	req := c.request(v)
	req.LogAttrs = append(slices.Clip(req.LogAttrs), slog.Int(keyRound, r.id))
	plan, err := c.packer.Pack(ctx, req)
	if ctx.Err() != nil {
		return
	}
	r.pack = false
	if err != nil {
		c.fail(ctx, r, &c.launches, fmt.Errorf("packing: %w", err))
		return
	}
	c.follow(plan)

	var launched []string
	var failures []error
	for _, packing := range plan.Packings {
		if ctx.Err() != nil {
			break
		}
		if _, out := c.outages[packing.OfferingKey]; out {
			continue // an earlier packing of this plan has just found so
		}
		nodes, err := c.launch(ctx, r, packing)
		launched = append(launched, nodes...)
		for i, node := range nodes[:min(len(nodes), len(packing.Nodes))] {
			for _, pod := range packing.Nodes[i].Pods {
				c.places[pod].moveTo(node)
			}
		}
		if errors.Is(err, ErrNoCapacity) {
			r.pack = true
		} else if err != nil {
			failures = append(failures, err)
		}
	}
	c.logAwaiting(ctx, r, launched)

	if len(launched) > 0 || len(failures) == 0 && !r.pack {
		c.launches = backoff{}
	}
	if len(failures) > 0 {
		r.pack = false
		c.fail(ctx, r, &c.launches, summarize(failures))
	} else if r.pack {
		c.wakeBy(time.Now())
	}
}

// launch asks for a packing's nodes, makes targets of those that it gets, and returns their names.
func (c *controller) launch(ctx context.Context, r *round, packing binpack.Packing) ([]string, error) {
	// A call that was cut short could leave an instance that nobody knows of.
	launchCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), launchTimeout)
	defer cancel()
	nodes, err := c.loop.Cluster.Launch(launchCtx, packing)

	var names []string
	for _, node := range nodes {
		if node == nil || node.Name == "" || c.targets[node.Name] != nil {
			err = errors.Join(err, errors.New("an instance came without a name of its own"))
			continue
		}
		spec := packing.NodeSpec
		spec.InstanceType = cmp.Or(node.Labels[corev1.LabelInstanceTypeStable], spec.InstanceType)
		c.addTarget(r, node.Name).expect(c.silent, spec)
		delete(c.unseen.terminated, node.Name)
		names = append(names, node.Name)
		c.logLaunched(ctx, r, node, spec)
	}
	missing := len(packing.Nodes) - len(names)
	if missing <= 0 {
		return names, nil
	}
	if err == nil {
		err = errors.New("too few instances came, and no error")
	}
	if errors.Is(err, ErrNoCapacity) {
		c.outages[packing.OfferingKey] = time.Now().Add(c.unavailableFor)
		c.logOutage(ctx, r, packing.OfferingKey, missing, err)
	}
	return names, fmt.Errorf("launching %d node(s) of %s: %w", missing, packing.InstanceType, err)
}

func summarize(failures []error) error {
	if len(failures) == 1 {
		return failures[0]
	}
	return fmt.Errorf("%w (and %d more failed launches)", failures[0], len(failures)-1)
}
