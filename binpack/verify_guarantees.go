package binpack

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/verify"
)

// verifyGuarantees returns what the options promise.
func verifyGuarantees(catalog *instancetype.Catalog, req Request, options []Option) (verify.Guarantees, error) {
	var c config
	for _, option := range options {
		option(&c)
	}
	g := verify.Guarantees{
		SpreadReplicas: verify.Domain(c.guarantees.spreadReplicas), Survive: verify.Domain(c.guarantees.survive),
		MaxShares: c.guarantees.shares,
		Headroom:  c.guarantees.headroom, Spare: req.Headroom,
	}
	if g.Survive != "" || g.Headroom > 0 || len(g.Spare) > 0 {
		quiet := append(slices.Clip(options), WithLogHandler(slog.DiscardHandler))
		g.Recovery = recoveryOf(context.Background(), req, sync.OnceValues(func() (*Packer, error) { return New(catalog, quiet...) }))
	}
	return g, c.guarantees.validate()
}
