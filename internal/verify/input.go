// Package verify checks a plan against its request.
//
// It is a second, plain reading of the scheduling rules. It repeats the compile step on purpose and shares no
// code with it or with the solver, so that one mistake cannot hide in both. It builds every node with its real
// labels, puts the pods on them, and asks of each pod what kube-scheduler would ask.
package verify

import (
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
)

// Input is all that a plan was made from.
type Input struct {
	model.Request
	Catalog    *instancetype.Catalog
	Pools      []constraints.Pool
	Limits     []constraints.Limit
	MinOptions int
	// Platforms gives moved pods, by name, what their nodes must be.
	Platforms map[string]model.Platform
	// Evidence, if set, is the cluster that shows what new nodes are like, in place of the request.
	Evidence *model.Request
	// asItIs is set for a scheduler that runs now, for which a pod that was preempted is still there.
	asItIs        bool
	DeviceMatcher model.DeviceMatcher
}
