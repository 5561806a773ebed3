package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"runtime"
	"slices"
	"time"

	"github.com/nodepack/nodepack/benchmarks/workloads"
	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/integrations/compare/internal/peer"
)

// A batch is a name, and what each side made of it.
type batch struct {
	name string
	pods int
	// load makes the input anew, so that the collector does not walk all batches while one is timed.
	load                func() (*workloads.Batch, error)
	karpenter, nodepack peer.Plan
	gap                 float64
}

func (o *options) loadBatches() ([]*batch, error) {
	var batches []*batch
	for _, name := range o.batches {
		b := &batch{name: name, load: func() (*workloads.Batch, error) { return workloads.NewBatch(name, o.seed) }}
		input, err := b.load()
		if err != nil {
			return nil, fmt.Errorf("-batches: %w", err)
		}
		b.pods, batches = len(input.Request.Pods), append(batches, b)
	}
	return batches, nil
}

func packAll(ctx context.Context, batches []*batch, settings peer.Settings, progress *log.Logger) error {
	for i, b := range batches {
		progress.Printf("batch %d of %d: %s", i+1, len(batches), b.name)
		input, err := b.load()
		if err != nil {
			return err
		}
		if err := b.packWithNodepack(ctx, input); err != nil {
			return fmt.Errorf("%s: nodepack: %w", b.name, err)
		}
		if b.karpenter, err = peer.Pack(ctx, input, settings); err != nil {
			return fmt.Errorf("%s: Karpenter: %w", b.name, err)
		}
	}
	return nil
}

// packWithNodepack takes the median time of three runs, since one is short enough for a hiccup to double it.
func (b *batch) packWithNodepack(ctx context.Context, input *workloads.Batch) error {
	pools := binpack.WithPools(input.Pools...)
	var plan *binpack.Plan
	var took [3]time.Duration
	for i := range took {
		runtime.GC()
		start := time.Now()
		packer, err := binpack.New(input.Catalog, pools)
		if err != nil {
			return err
		}
		if plan, err = packer.Pack(ctx, input.Request); err != nil {
			return err
		}
		took[i] = time.Since(start)
	}
	slices.Sort(took[:])
	b.nodepack = peer.Plan{Cost: plan.Cost, Nodes: plan.NodeCount(), LeftOut: b.pods - plan.PodCount(), Took: took[1]}
	b.gap = plan.Gap()
	return cmp.Or(ctx.Err(), binpack.Verify(input.Catalog, input.Request, plan, pools))
}
