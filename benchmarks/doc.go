// Package benchmarks measures nodepack on the seeded, synthetic inputs of package workloads. It needs no outside files,
// and ends within a minute:
//
//	go test -bench . ./benchmarks
//
// Each ratio is taken between two things that ran in turn in the same process, so it carries over
// to other machines better than a time does.
//
//	Day           bill, floor, evictions, min-waited and min-down of 24 hours of services, unsteered and steered
//	Pack          time, pods/s, nodes, cost, gap-% and allocations of New plus Pack, for each kind of batch
//	New           the time to prepare 1,345 instance types
//	OnePod        x-DeepCopy: packing one pod on a Packer that exists, over copying that pod
//	Cancel        ms-late: how long Pack goes on after its deadline
//	SmallInputs   optimal-% and bound-too-high-% of 1,000 requests, against exhaustive search
//
// The others take minutes, and run only with -long. The flag -scale multiplies their sizes.
//
//	go test -run '^$' -bench Growth/verify -benchtime 1x ./benchmarks -long -scale 0.5
//
//	MoreDays      as Day, for each kind of day; -scale multiplies their length too
//	Effort        as Pack, at each effort
//	BusyCluster   x-DeepCopy: 100 pods beside 5,000 nodes and 150,000 bound pods, over copying those
//	Consolidate   x-Pack: shrinking a cluster that 150,000 pods were packed onto, over packing the rest afresh
//	Growth        x-time and x-memory of pack, consolidate, verify and unsteered, for ten times each dimension of a request
//	Guarantees    x-time and x-cost of each guarantee against failures, over none
//	DeviceClaims  x-time and x-cost of asking for GPUs by claims, over asking by requests
//
// With NODEPACK_CORPUS set, OnePod, Guarantees and DeviceClaims also run on files from there, under names that begin with "corpus".
//
// To run Karpenter beside nodepack on the same batches and days:
//
//	go -C integrations run ./compare
package benchmarks
