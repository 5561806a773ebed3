// Package peer runs Karpenter's own code on nodepack's inputs.
//
// [Pack] gives a batch to its scheduler. [Play] runs its controllers in a simulated cluster, each with its own watches,
// on an API server in memory. The controllers that follow the cluster's state, provision, mark nodes for disruption and
// disrupt them are Karpenter's. The cloud provider is modelled, and so are the steps that register, drain and terminate a node.
package peer
