package model

import (
	"fmt"
	"slices"
	"strings"
)

// A Guarantee is one thing that a plan promises beyond being valid.
type Guarantee struct {
	Kind GuaranteeKind
	// Domain is "node" or "zone", for SpreadReplicas and Survive.
	Domain string
	// Keys, sorted and joined by commas, and Fraction are those of a MaxShare.
	Keys     string
	Fraction float64
}

// A GuaranteeKind is a sort of promise.
type GuaranteeKind string

// The kinds of guarantee.
const (
	SpreadReplicas GuaranteeKind = "spread-replicas"
	Survive        GuaranteeKind = "survive"
	MaxShare       GuaranteeKind = "max-share"
	Headroom       GuaranteeKind = "headroom"
)

// String returns the kind and then its value, as in "survive zone".
func (g Guarantee) String() string {
	if g.Kind == MaxShare {
		return fmt.Sprintf("%s %s=%v", g.Kind, g.Keys, g.Fraction)
	}
	return strings.TrimSpace(string(g.Kind) + " " + g.Domain)
}

// A Share caps the CPUs of the nodes that have equal values for some labels.
type Share struct {
	Keys     []string
	Fraction float64
}

// Guarantee returns the promise to keep this cap.
func (s Share) Guarantee() Guarantee {
	return Guarantee{Kind: MaxShare, Keys: strings.Join(slices.Sorted(slices.Values(s.Keys)), ","), Fraction: s.Fraction}
}
