// Package upstream holds tests that compare the manifest reader with Karpenter's own definitions.
package upstream
