package beside

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/runtime"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/manifests"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// A supply is what can be bought, at one moment. It never changes.
type supply struct {
	catalog *instancetype.Catalog
	// managed holds the pools that have opted in.
	managed map[string]*v1.NodePool
	// all are the pools as if each had opted in. Among ours, those that have not are static.
	all, ours []constraints.Pool
	// surveying plans with all pools, and karpenters with those that Karpenter buys from.
	surveying, karpenters *binpack.Packer
}

// A supplier makes a new supply whenever the catalog file, a pool or a node class has changed.
type supplier struct {
	*controller
	catalogText []byte
	catalog     *instancetype.Catalog
	// sources are what the last supply was made from, or nil if a new one is due. The fault is why there has been none since.
	sources []runtime.Object
	fault   string
}

func (s *supplier) keepUp(ctx context.Context) {
	var fault string
	if err := s.reload(ctx); err != nil && ctx.Err() == nil {
		if fault = err.Error(); fault != s.fault {
			s.log.LogAttrs(ctx, slog.LevelError, "Could not reload the catalog or the pools",
				slog.String("event", "reloadFailed"), slog.String("error", fault))
		}
	}
	s.fault = fault
	s.metrics.reloadFailing.Set(oneIf(fault != ""))
}

func (s *supplier) reload(ctx context.Context) error {
	// A bad file leaves the last good prices, and must not keep a pool from opting out.
	badCatalog := s.readCatalog()
	if s.catalog == nil {
		return badCatalog
	}
	pools := sortPools(s.cache.pools.all())
	sources, err := s.gather(ctx, pools)
	if err != nil {
		return errors.Join(badCatalog, err)
	}
	if s.sources != nil && reflect.DeepEqual(sources, s.sources) {
		return badCatalog
	}
	next, warnings, err := s.build(pools, sources)
	if err != nil {
		return errors.Join(badCatalog, err)
	}
	s.sources = sources
	s.supply.Store(next)
	s.resupplied.send()
	s.report(ctx, pools, next, warnings)
	return badCatalog
}

func (s *supplier) readCatalog() error {
	if s.CatalogFile == "" {
		if s.catalog == nil {
			s.catalog = instancetype.Builtin()
		}
		return nil
	}
	text, err := os.ReadFile(s.CatalogFile)
	if err != nil || s.catalog != nil && bytes.Equal(text, s.catalogText) {
		return err
	}
	var file io.Reader = bytes.NewReader(text)
	if strings.HasSuffix(s.CatalogFile, ".gz") {
		if file, err = gzip.NewReader(file); err != nil {
			return fmt.Errorf("%s: %w", s.CatalogFile, err)
		}
	}
	catalog, err := instancetype.Read(file)
	if err != nil {
		return fmt.Errorf("%s: %w", s.CatalogFile, err)
	}
	s.catalog, s.catalogText, s.sources = catalog, text, nil
	return nil
}

// A sortedPool is a NodePool as nodepack is to read it.
type sortedPool struct {
	*v1.NodePool
	managed bool
	// refusal says why a pool that asks to be managed is not.
	refusal error
}

func sortPools(given []*v1.NodePool) []sortedPool {
	pools := make([]sortedPool, len(given))
	for i, pool := range given {
		opted, err := optIn(pool)
		pools[i] = sortedPool{NodePool: cmp.Or(opted, pool), managed: opted != nil, refusal: err}
	}
	slices.SortFunc(pools, func(a, b sortedPool) int { return cmp.Compare(a.Name, b.Name) })
	return pools
}

func (s *supplier) build(pools []sortedPool, sources []runtime.Object) (*supply, []manifests.Warning, error) {
	read, err := manifests.ReadObjects(sources, manifests.Options{Catalog: s.catalog})
	if err != nil {
		return nil, nil, err
	}
	next := &supply{catalog: read.Catalog, managed: map[string]*v1.NodePool{}}
	// A packer that is given no pool would make one up.
	none := constraints.Pool{Name: "nodepack_none", Static: true}
	next.all, next.ours = []constraints.Pool{none}, []constraints.Pool{none}
	karpenters := []constraints.Pool{none}
	for _, given := range pools {
		i := slices.IndexFunc(read.Pools, func(p constraints.Pool) bool { return p.Name == given.Name })
		if i < 0 {
			return nil, nil, fmt.Errorf("NodePool %q was not understood", given.Name)
		}
		pool := read.Pools[i]
		pool.Static = pool.Static || !canLaunch(given.NodePool)
		next.all = append(next.all, pool)
		if given.managed {
			next.managed[given.Name] = given.NodePool
		} else {
			karpenters, pool.Static = append(karpenters, pool), true
		}
		next.ours = append(next.ours, pool)
	}
	if next.surveying, err = binpack.New(next.catalog, s.options(binpack.WithPools(next.all...))...); err != nil {
		return nil, nil, err
	}
	next.karpenters, err = binpack.New(next.catalog, binpack.WithPools(karpenters...), binpack.WithEffort(binpack.EffortFast))
	return next, read.Warnings, err
}

func (s *supplier) report(ctx context.Context, pools []sortedPool, next *supply, warnings []manifests.Warning) {
	s.log.LogAttrs(ctx, slog.LevelInfo, fmt.Sprintf("Read %d pool(s), of which %d have opted in", len(pools), len(next.managed)),
		slog.String("event", "poolsRead"), slog.Int("pools", len(pools)), slog.Int("managedPools", len(next.managed)),
		slog.Int("instanceTypes", len(next.catalog.InstanceTypes)), slog.String("prices", next.catalog.Source))
	s.metrics.managed.Reset()
	for _, pool := range pools {
		if s.metrics.managed.WithLabelValues(pool.Name).Set(oneIf(pool.managed)); pool.refusal != nil {
			s.log.LogAttrs(ctx, slog.LevelWarn, "Left a pool to Karpenter that asks to opt in",
				slog.String("event", "optInRefused"), slog.String("pool", pool.Name), slog.String("reason", pool.refusal.Error()))
		}
	}
	s.metrics.warnings.Reset()
	for _, w := range warnings {
		if w.ChangesFigures && w.Event != "noPods" && w.Event != "unknownKind" { // The sources hold no workloads.
			s.metrics.warnings.WithLabelValues(w.Event).Set(1)
			s.log.LogAttrs(ctx, slog.LevelWarn, w.Message, slog.String("event", w.Event))
		}
	}
}

func oneIf(condition bool) float64 { return lo.Ternary(condition, 1.0, 0) }
