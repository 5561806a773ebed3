// Package instancetype describes what can be launched: machine sizes, what the system keeps of each, and their prices.
//
// A [Catalog] is plain data. Build one in code, [Read] one from a file, or start from [Builtin].
// [Machine] estimates a size's capacity and overhead on EKS, GKE or AKS, and [FromNode] takes them from a real node.
// [Merge] joins several descriptions of one type.
// [Catalog.Adjust] turns list prices into what nodes really cost.
package instancetype
