// Package benchmarks measures nodepack on seeded, synthetic workloads. It needs no outside files:
//
//	go test -bench . ./benchmarks
//
// Each ratio is taken between two things that ran in turn in the same process, so it carries over
// to other machines better than a time does.
//
//	Pack         pods/s, nodes, cost, gap-% and allocations of New plus Pack, by workload and effort
//	New          the time to prepare 1,345 instance types
//	OnePod       x-DeepCopy: packing one pod on a Packer that exists, over copying that pod
//	BusyCluster  x-DeepCopy: 100 pods beside 5,000 nodes and 150,000 bound pods, over copying those
//	Growth       x-time and x-memory of pack, consolidate, verify and unsteered, for ten times each dimension of a request
//	SmallInputs  optimal-% and bound-too-high-% of 1,000 requests, against exhaustive search
//	Consolidate  x-Pack: shrinking 5,000 nodes, over packing their pods afresh
//	Cancel       ms-late: how long Pack goes on after its deadline
//
// With NODEPACK_CORPUS set, OnePod also runs on the real catalog in catalogs/aws.json there.
package benchmarks
