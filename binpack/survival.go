package binpack

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/verify"
)

// A Survival says whether a running cluster could do without any one node, or zone.
type Survival struct {
	Domain Domain `json:"domain"`
	// Tried counts the nodes or zones whose loss was played out.
	Tried int `json:"tried"`
	// Losses lists by name those that the cluster would not survive.
	Losses []Loss `json:"losses"`
	// Interrupted is set when the context ended before all were tried.
	Interrupted bool `json:"interrupted,omitempty"`
}

// A Loss is a node or a zone, and the pods that would have no place without it.
type Loss struct {
	Name string   `json:"name"`
	Pods []string `json:"pods"`
}

// Survival takes away each node, or zone, in turn, and looks for places for its pods on the nodes that are left. Nothing is bought,
// and pending pods and those of draining and virtual nodes play no part. Placeholders, which have a negative priority, give way.
// A loss that is a close call costs up to nine calls of [Packer.Pack].
//
// If ctx ends, the answer so far comes back marked as interrupted, or its error if no loss was tried.
func (p *Packer) Survival(ctx context.Context, req Request, domain Domain) (*Survival, error) {
	if domain != DomainNode && domain != DomainZone {
		return nil, fmt.Errorf("domain: %q is neither node nor zone", domain)
	}
	read, err := verify.Read(verifyInput(p.catalog, req, []Option{func(c *config) { *c = p.config }}))
	if err != nil {
		return nil, err
	}
	losses, err := read.Losses(model.Plan{}, verify.Domain(domain), recoveryOf(ctx, req, func() (*Packer, error) { return p, nil }))
	if err != nil {
		return nil, err
	}
	s := &Survival{Domain: domain, Losses: []Loss{}}
	for name, stranded := range losses {
		if s.Interrupted = ctx.Err() != nil; s.Interrupted {
			break
		}
		if s.Tried++; len(stranded) > 0 {
			s.Losses = append(s.Losses, Loss{Name: name, Pods: stranded})
		}
	}
	if s.Interrupted && s.Tried == 0 {
		return nil, ctx.Err()
	}
	return s, nil
}

// recoveryOf answers the verifier's questions by packing with nothing on offer. It asks for the packer only if there is one.
func recoveryOf(ctx context.Context, req Request, packer func() (*Packer, error)) verify.Recovery {
	next := req.snapshot().Evacuated(func(*corev1.Node) bool { return true })
	r := verify.Recovery{Successors: map[string]*corev1.Pod{}, Claims: next.Claims}
	for i, pod := range next.Pods {
		if pod != req.Pods[i] {
			r.Successors[cluster.Key(pod)] = pod
		}
	}
	// The first is what the guarantee names: Pack, with the caller's policy for preferences. A search can fail where a weaker one succeeds.
	for _, way := range []config{{effort: EffortDefault}, {effort: EffortFast, preferences: PreferencesIgnore}, {effort: EffortDefault, preferences: PreferencesIgnore}} {
		r.Advisers = append(r.Advisers, func(q verify.Question) []verify.Binding {
			p, err := packer()
			if err != nil {
				return nil
			}
			c := config{effort: way.effort, preferences: cmp.Or(way.preferences, p.preferences), maxOptions: 1, deviceMatcher: p.deviceMatcher}
			return p.advise(ctx, c, req.snapshot(), next, q)
		})
	}
	return r
}

func (p *Packer) advise(ctx context.Context, c config, before, s cluster.Snapshot, q verify.Question) []verify.Binding {
	catalog := p.engine.Catalog.LearnFrom(&before)
	s.Pods, s.BuysNothing = q.Pods, true
	s.Groups = nil // the question is one of room, and its answer is not judged by them
	s.Nodes = slices.DeleteFunc(slices.Clone(s.Nodes), func(node *corev1.Node) bool { return !q.Kept[node.Name] })
	s.Launching = slices.DeleteFunc(slices.Clone(s.Launching), func(launch model.Launch) bool { return !q.Kept[launch.Name] })
	for _, launch := range q.New {
		node, err := catalog.Template(launch.Name, launch.Spec)
		if err != nil {
			return nil
		}
		s.Nodes = append(s.Nodes, node)
	}
	engine := c.engineFor(catalog)
	engine.Directions = lo.MapValues(q.Zones, func(zone, _ string) compile.Direction {
		return compile.Direction{Key: corev1.LabelTopologyZone, Value: zone}
	})
	for _, pod := range q.First {
		direction := engine.Directions[pod]
		direction.Rank = 1
		engine.Directions[pod] = direction
	}
	plan, err := engine.Pack(ctx, s)
	if err != nil {
		return nil
	}
	homes := map[string]string{}
	for _, assignment := range plan.Existing {
		for _, pod := range assignment.Pods {
			homes[pod] = assignment.Node
		}
	}
	return each(plan.Order, func(pod string) verify.Binding { return verify.Binding{Pod: pod, Node: homes[pod]} })
}
