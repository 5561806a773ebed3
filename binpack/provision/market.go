package provision

import (
	"errors"
	"hash/maphash"
	"log/slog"
	"slices"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/policy"
)

// A market is a catalog and options, prepared.
type market struct {
	given   *instancetype.Catalog
	options []binpack.Option
	// catalog is the given one, in which nothing is free.
	catalog        *instancetype.Catalog
	packer, silent *binpack.Packer
}

func (l *Loop) newMarket(given *instancetype.Catalog, options []binpack.Option) (m *market, err error) {
	if given == nil {
		return nil, errors.New("the loop has no Catalog")
	}
	if err := given.Validate(); err != nil {
		return nil, err
	}
	m = &market{given: given, options: options, catalog: policy.PricedBySize(given)}
	options = append(slices.Clip(options), binpack.WithLogHandler(l.handler()))
	if l.Bind == nil {
		options = append(options, binpack.WithUnsteered())
	}
	if m.packer, err = binpack.New(m.catalog, options...); err != nil {
		return nil, err
	}
	m.silent, err = m.packer.With(binpack.WithLogHandler(slog.DiscardHandler))
	return m, err
}

func (c *controller) use(m *market) {
	c.catalog, c.prices, c.seed = m.catalog, cluster.NewPrices(m.catalog), maphash.MakeSeed()
	c.planner.packer, c.planner.silent = m.packer, m.silent
	c.usage.configure(m.packer.CorePrice())
	c.targets.reread(m.silent)
}
