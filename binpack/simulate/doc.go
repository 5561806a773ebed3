// Package simulate is one Kubernetes cluster and its cloud, in virtual time. It is for testing an autoscaler,
// and for learning what a day under one would cost.
//
//	cluster, err := simulate.New(simulate.Config{Catalog: catalog, Day: day, Seed: 1})
//	report, err := cluster.Play(ctx, cluster.Loop(simulate.Steered))
//
// A [Day] says what the workloads and the cloud do. A [Cluster] is a [provision.Cluster], and has a method for each of
// the loop's hooks. Any other [Autoscaler] acts through the same methods. One seed gives one result.
// An autoscaler with goroutines of its own runs beside [Cluster.Follow] instead, best inside a synctest bubble.
//
// # What is modelled
//
//   - The cloud bills by the second or by the period. Boots vary, calls are slow or fail, offerings run short,
//     nodes get notices, fall silent or are lost, alone or with their zone, and a new image outdates them.
//   - Deployments roll, StatefulSets keep their order, and an evicted Job starts again. Pods take time to start and to stop.
//     The Eviction API keeps to the budgets, and the autoscaler's cache can lag.
//   - Pods are scheduled by the forecast of kube-scheduler's default profile that unsteered plans use.
//     Every binding, its own or the autoscaler's, is judged by the filters of [binpack.Verify].
//
// Preemption, the provisioning of volumes and the allocation of devices are not modelled.
//
// [Conform] checks a [provision.Cluster] of your own.
package simulate
