// Package command has the tests that put the nodepack command beside the real programs that it writes for or reads from:
// Prometheus, an API server with Karpenter's CRDs, and kube-scheduler.
package command
