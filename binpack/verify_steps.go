package binpack

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/verify"
)

// VerifySteps is [Verify] for the steps of a consolidation. After each, every moved pod must have a valid place, and the guarantees
// among the options must hold. No step may break the rules for moving pods either, as far as the disruption leaves them in force:
// see docs/consolidation.md. The error is about the first step that has a fault.
func VerifySteps(catalog *instancetype.Catalog, req Request, disruption Disruption, steps []Step, options ...Option) error {
	packer, err := New(catalog, append(slices.Clip(options), WithLogHandler(nil))...)
	if err != nil {
		return err
	}
	rules := verify.Disruption{Budgets: disruption.Budgets, AllowDowntime: disruption.AllowDowntime}
	first := model.Request(req.snapshot())
	for i := range steps {
		step := steps[i].model()
		if req, err = packer.verifyStep(&first, req, step, rules, options); err != nil {
			return fmt.Errorf("steps[%d]: %w", i, err)
		}
	}
	return nil
}

// verifyStep returns the request once the step is taken.
func (p *Packer) verifyStep(first *model.Request, req Request, step model.Step, rules verify.Disruption, options []Option) (Request, error) {
	before, err := verify.Read(verifyInput(p.catalog, req, options))
	if err != nil {
		return req, err
	}
	keeps, faults := before.CheckStep(step, rules)
	if len(faults) > 0 {
		return req, joined(faults)
	}
	req.Launching = lo.Reject(req.Launching, func(l Launch, _ int) bool { return slices.Contains(step.Remove, l.Name) })
	req = req.after(cluster.Change{Remove: step.Remove, Evict: sets.KeySet(keeps)})
	if err := verifyPlan(p.catalog, req, before.PlanOf(step), stepContext{keeps, first}, options); err != nil {
		return req, err
	}
	change := cluster.Change{Bind: make(map[string]string, len(step.Moves))}
	for _, move := range step.Moves {
		change.Bind[move.Pod] = move.To
	}
	for _, packing := range step.Launch {
		for range packing.Nodes {
			node, err := p.engine.Catalog.LearnFrom((*cluster.Snapshot)(first)).Template(step.NewNodes[len(change.Add)], packing.Spec)
			if err != nil {
				return req, err
			}
			change.Add = append(change.Add, node)
			// As a launch, the node has the devices that its type promises.
			req.Launching = append(req.Launching, Launch{Name: node.Name, NodeSpec: packingOf(packing).NodeSpec})
		}
	}
	return req.after(change), nil
}

func (r Request) after(change cluster.Change) Request {
	after := r.snapshot().After(change)
	r.Nodes, r.Pods, r.Claims = after.Nodes, after.Pods, after.Claims
	return r
}
