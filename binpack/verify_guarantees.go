package binpack

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/engine"
	"github.com/nodepack/nodepack/internal/verify"
)

// verifyGuarantees returns what the options promise, and what the plan says that it cannot.
func verifyGuarantees(catalog *instancetype.Catalog, req Request, plan *Plan, options []Option) (verify.Guarantees, error) {
	var c config
	for _, option := range options {
		option(&c)
	}
	g := verify.Guarantees{
		SpreadReplicas: verify.Domain(c.guarantees.spreadReplicas), Survive: verify.Domain(c.guarantees.survive),
		MaxShares: each(c.guarantees.shares, func(s engine.Share) verify.MaxShare { return verify.MaxShare(s) }),
		Headroom:  c.guarantees.headroom, Spare: req.Headroom,
	}
	for _, relaxed := range plan.Relaxed {
		if relaxed.Kind == RelaxedGuarantee {
			g.Exempt = append(g.Exempt, verify.Exemption{Pod: relaxed.Pod, Rule: relaxed.Rule})
		}
	}
	if g.Survive != "" || g.Headroom > 0 || len(g.Spare) > 0 {
		quiet := append(slices.Clip(options), WithLogHandler(slog.DiscardHandler))
		g.Recovery = recoveryOf(context.Background(), req, sync.OnceValues(func() (*Packer, error) { return New(catalog, quiet...) }))
	}
	return g, c.guarantees.validate()
}
