package binpack

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/policy"
	"github.com/nodepack/nodepack/internal/search"
)

// A Packer computes plans for one catalog and set of pools. It is immutable and safe for concurrent use.
type Packer struct {
	config
	catalog *instancetype.Catalog
	engine  search.Engine
}

// New prepares a catalog and pools for packing. It is quick enough to call whenever prices change.
// The caller must not change either while the Packer is in use.
func New(catalog *instancetype.Catalog, options ...Option) (*Packer, error) {
	start := time.Now()
	c, err := defaults.with(catalog, options)
	if err != nil {
		return nil, err
	}
	p, err := c.prepare(catalog)
	if err != nil {
		return nil, err
	}
	p.newLog(context.Background(), nil).write(slog.LevelInfo, "catalogPrepared", "Prepared catalog",
		slog.Int("instanceTypes", len(catalog.InstanceTypes)), slog.Int("pools", len(c.pools)), slog.Duration("duration", time.Since(start)))
	return p, nil
}

// With returns a Packer that has more options. It prepares the catalog again only for pools, limits or [WithMinOptions].
func (p *Packer) With(options ...Option) (*Packer, error) {
	c, err := p.with(p.catalog, options)
	if err != nil {
		return nil, err
	}
	samePools := c.poolsAreDefault == p.poolsAreDefault && len(c.pools) == len(p.pools)
	if samePools && len(c.limits) == len(p.limits) && c.minOptions == p.minOptions {
		return c.packer(p.catalog, p.engine.Catalog)
	}
	return c.prepare(p.catalog)
}

func (c config) prepare(catalog *instancetype.Catalog) (*Packer, error) {
	compiled, err := compile.NewCatalog(catalog, c.pools, c.limits, c.minOptions)
	if err != nil {
		return nil, err
	}
	return c.packer(catalog, compiled)
}

func (c config) packer(catalog *instancetype.Catalog, compiled *compile.Catalog) (*Packer, error) {
	if err := c.guarantees.checkLabels(compiled); err != nil {
		return nil, err
	}
	return &Packer{config: c, catalog: catalog, engine: c.engineFor(compiled)}, nil
}

// Template returns the node that a launch would give once it is ready: its labels, the pool's taints
// without the startup ones, capacity and allocatable. The name is its hostname too.
func (p *Packer) Template(name string, spec NodeSpec) (*corev1.Node, error) {
	node, err := p.engine.Catalog.Template(name, spec.spec())
	if err != nil {
		return nil, fmt.Errorf("node %q: %w", name, err)
	}
	node.Annotations = nil // they are for the engine
	return node, nil
}

// CorePrice returns the median price of a core-hour among the offerings that the pools allow, with 8 GiB counted as a core and a GPU as 24.
// The default costs of an eviction and of a pod's wait are multiples of it.
func (p *Packer) CorePrice() float64 { return policy.CorePrice(p.engine.Catalog.Prices()) }
