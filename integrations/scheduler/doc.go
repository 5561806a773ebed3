// Package scheduler has only tests. They create a plan's nodes on a real API server and have a real
// kube-scheduler bind each pod in the plan's order, held to its planned node by a filter extender.
//
// They need KUBEBUILDER_ASSETS (see package controlplane), and the large cases need NODEPACK_CORPUS too.
package scheduler
