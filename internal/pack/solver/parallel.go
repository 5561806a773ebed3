package solver

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// inParallel runs tasks on up to one goroutine for each core, and returns once all are done.
// A task must not depend on which worker runs it, or on the others, so that the core count cannot change a plan.
func inParallel(tasks int, run func(worker, task int)) {
	var next atomic.Int64
	work := func(worker int) {
		for task := int(next.Add(1)) - 1; task < tasks; task = int(next.Add(1)) - 1 {
			run(worker, task)
		}
	}
	var group sync.WaitGroup
	for worker := 1; worker < min(tasks, maxWorkers, runtime.GOMAXPROCS(0)); worker++ {
		group.Go(func() { work(worker) })
	}
	work(0)
	group.Wait()
}
