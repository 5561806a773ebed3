// Package binpack decides which nodes to launch for pending Kubernetes pods. It talks to no cluster and no cloud.
//
//	packer, err := binpack.New(catalog, binpack.WithPools(pools...), binpack.WithLogHandler(handler))
//	plan, err := packer.Pack(ctx, binpack.Request{Pods: pods, DaemonSets: daemonSets, Nodes: nodes})
//
// # What always holds
//
//   - A plan is valid: bound one at a time in [Plan.Order], each pod passes kube-scheduler's required filters on its node.
//     A pod with a required rule that is not modelled is left out with that reason. [Verify] checks any plan.
//   - Every pending pod appears once: on a new node, on an existing one, or in [Plan.Unschedulable].
//   - [Plan.LowerBound] is true: no valid plan for the same pods, weights and preferences costs less.
//   - The same input gives the same plan, whatever its order, the number of cores or the machine's load.
//     Only the end of the context can cut the search short, and the plan then says so.
//   - Inputs are never changed, and no goroutine outlives a call.
//
// # What is optimised
//
// In this order:
//
//  1. As many pods as possible are placed. No number of pods outweighs one of higher priority.
//  2. A new node comes from the heaviest pool, within its limits, that can take one of its pods.
//  3. Pods' [Preferences] are kept. While it is kept, a preference counts in which pools can take a pod.
//  4. The [Objective]: cost or node count.
//  5. Between equal prices, the zone with less capacity so far, and then names.
//
// Small batches are solved exactly. For larger ones, [Effort] sets how far the search goes.
//
// # Failures, groups and devices
//
// [Packer.Risk] says what the loss of a node or a zone would take. [WithSurvive], [WithSpreadReplicas], [WithMaxShare] and
// [WithHeadroom] are guarantees against that, at a price. A [Group] is placed whole or not at all.
// Pods with device claims need [WithDeviceMatcher].
//
// # In an autoscaler
//
// Make one [Packer] for each set of prices and share it. Pass the nodes that were asked for and are not ready
// in [Request.Launching], so that no pod is bought for twice, and offerings that just failed in [Request.Unavailable].
// [Packer.Consolidate] removes and replaces running nodes, and package provision is the loop around both.
package binpack
