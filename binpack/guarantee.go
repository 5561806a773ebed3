package binpack

import (
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/search"
)

// A Guarantee names what one of this package's options promises. The zero value names none.
type Guarantee struct {
	Kind GuaranteeKind
	// Domain is set for [GuaranteeSpreadReplicas] and [GuaranteeSurvive].
	Domain Domain
	// Keys, sorted and joined by commas, and Fraction are set for [GuaranteeMaxShare].
	Keys     string
	Fraction float64
}

// A GuaranteeKind is a sort of [Guarantee].
type GuaranteeKind string

// The kinds of guarantee, each with the option that asks for it.
const (
	GuaranteeSpreadReplicas GuaranteeKind = "spread-replicas" // [WithSpreadReplicas]
	GuaranteeSurvive        GuaranteeKind = "survive"         // [WithSurvive]
	GuaranteeMaxShare       GuaranteeKind = "max-share"       // [WithMaxShare]
	GuaranteeHeadroom       GuaranteeKind = "headroom"        // [WithHeadroom] and [Request.Headroom]
)

// String returns the kind and then its value, as in "survive zone".
func (g Guarantee) String() string { return g.model().String() }

// WithSpreadReplicas guarantees that no node, or no zone, holds more than half, rounded up, of the pods of one controller.
// [DomainZone] implies [DomainNode].
//
// No guarantee leaves a pod out. Where one cannot hold, [Plan.Relaxed] lists what is exempt.
func WithSpreadReplicas(domain Domain) Option {
	return func(c *config) { c.guarantees.spreadReplicas = domain }
}

// WithSurvive guarantees that without any one node, or any one zone, its pods fit on the nodes that are left.
// Running nodes count, so a plan may buy nodes that have no pods, even if no pod is pending.
// Each loss is played out, so with [DomainNode] the time grows with nodes times pods.
func WithSurvive(domain Domain) Option {
	return func(c *config) { c.guarantees.survive = domain }
}

// WithMaxShare guarantees that the nodes with equal values of the labels hold at most that fraction of all CPUs,
// running nodes included. It may be given several times.
func WithMaxShare(fraction float64, keys ...string) Option {
	return func(c *config) {
		c.guarantees.shares = append(c.guarantees.shares, model.Share{Keys: slices.Clone(keys), Fraction: fraction})
	}
}

// WithHeadroom guarantees room for all controllers to grow at once by that percentage of their pods, rounded up.
// [Request.Headroom] keeps room for pods of the caller's choice.
func WithHeadroom(percent float64) Option {
	return func(c *config) { c.guarantees.headroom = percent }
}

// HasGuarantees reports whether an option asks for a guarantee. [Packer.Pack] may then buy spare nodes though no pod is pending,
// as it may for [Request.Headroom], so a controller should call it whenever the cluster has changed.
func (p *Packer) HasGuarantees() bool { return p.engine.Guards(cluster.Snapshot{}) }

const maxHeadroom = 1000

type guarantees struct {
	spreadReplicas, survive Domain
	shares                  []model.Share
	headroom                float64
}

var domainLabels = map[Domain]string{"": "", DomainNode: corev1.LabelHostname, DomainZone: corev1.LabelTopologyZone}

func (g guarantees) validate() error {
	_, spreadKnown := domainLabels[g.spreadReplicas]
	_, surviveKnown := domainLabels[g.survive]
	switch {
	case !spreadKnown:
		return fmt.Errorf("spread replicas: %q is neither node nor zone", g.spreadReplicas)
	case !surviveKnown:
		return fmt.Errorf("survive: %q is neither node nor zone", g.survive)
	case !(g.headroom >= 0 && g.headroom <= maxHeadroom):
		return fmt.Errorf("headroom: %v is not a percentage from 0 to %d", g.headroom, maxHeadroom)
	}
	for _, share := range g.shares {
		switch {
		case !(share.Fraction > 0 && share.Fraction <= 1):
			return fmt.Errorf("max share: %v is not a fraction above 0 and up to 1", share.Fraction)
		case len(share.Keys) == 0:
			return errors.New("max share: names no label")
		case slices.Contains(share.Keys, corev1.LabelHostname):
			return fmt.Errorf("max share: %s differs for each node; to limit what one node holds, survive its loss", corev1.LabelHostname)
		}
	}
	return nil
}

// checkLabels refuses a share of a label that no new node could have, since it would cap nothing.
func (g guarantees) checkLabels(catalog *compile.Catalog) error {
	for _, share := range g.shares {
		if i := slices.IndexFunc(share.Keys, func(key string) bool { return !catalog.Offers(key) }); i >= 0 {
			return fmt.Errorf("max share: no instance type, offering or pool has the label %q", share.Keys[i])
		}
	}
	return nil
}

func (g guarantees) applyTo(e *search.Engine) {
	e.Guarantees = search.Guarantees{
		SpreadReplicas: domainLabels[g.spreadReplicas], Survive: domainLabels[g.survive], Shares: g.shares, Growth: g.headroom / 100,
	}
	if g.spreadReplicas != "" {
		e.SpreadOver = lo.Uniq([]string{corev1.LabelHostname, domainLabels[g.spreadReplicas]})
	}
}

// Unmet returns the entries of [Plan.Relaxed] for the guarantees that do not hold: as a whole, or for any pod that they are about.
func (p *Plan) Unmet() []Relaxation {
	return lo.Filter(p.Relaxed, func(r Relaxation, _ int) bool { return r.Kind == RelaxedGuarantee && r.Pod == "" })
}
