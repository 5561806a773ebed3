package workloads_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/nodepack/nodepack/benchmarks/workloads"
	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/simulate"
)

func ExampleNewBatch() {
	batch, err := workloads.NewBatch("web-30", 1)
	if err != nil {
		log.Fatal(err)
	}
	packer, err := binpack.New(batch.Catalog, binpack.WithPools(batch.Pools...))
	if err != nil {
		log.Fatal(err)
	}
	plan, err := packer.Pack(context.Background(), batch.Request)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.PodCount(), "pods placed")
	// Output: 30 pods placed
}

func ExampleNewDay() {
	config, err := workloads.NewDay("web-20", time.Hour, 1)
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := simulate.New(config)
	if err != nil {
		log.Fatal(err)
	}
	report, err := cluster.Play(context.Background(), cluster.Loop(simulate.Steered))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(report.Intervals), "intervals and", report.Faults, "faults")
	// Output: 12 intervals and 0 faults
}
