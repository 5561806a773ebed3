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
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/manifests"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// A supply is what can be bought, at one moment. It never changes.
type supply struct {
	catalog *instancetype.Catalog
	// accepted names the pools that opt in and may, and refused says why the others may not.
	accepted sets.Set[string]
	refused  map[string]string
	// managed holds those that are accepted and in which Karpenter is stopped, without the brakes.
	managed map[string]*v1.NodePool
	// all are the pools as if each had opted in. Among ours, those that have not are static.
	all, ours []constraints.Pool
	// surveying plans with all pools, and karpenters with those that Karpenter buys from. It is nil if there are none.
	surveying, karpenters *binpack.Packer

	deviceTaintRules []binpack.DeviceTaintRule
	hasPriceOverlays bool
	// classes are the node classes' specs, and classesChanged is when a reload last found them edited.
	classes        []*unstructured.Unstructured
	classesChanged time.Time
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
	pools := s.cache.pools.all()
	err := errors.Join(s.reload(ctx, pools), s.relist(ctx))
	if s.acting.Load() {
		accepted := s.supply.Load().accepted
		err = errors.Join(err, s.setBrakes(ctx, pools, func(pool *v1.NodePool) bool {
			return accepted.Has(pool.Name) && optsIn(pool) && ownFault(pool) == nil
		}))
	}
	if err != nil && ctx.Err() == nil {
		if fault = err.Error(); fault != s.fault {
			s.log.LogAttrs(ctx, slog.LevelError, "Could not reload the catalog or the pools",
				slog.String("event", "reloadFailed"), slog.String("error", fault))
		}
	}
	s.fault = fault
	s.metrics.reloadFailing.Set(oneIf(fault != ""))
}

func (s *supplier) reload(ctx context.Context, given []*v1.NodePool) error {
	// A bad file leaves the last good prices, and must not keep a pool from opting out.
	badCatalog := s.readCatalog()
	if s.catalog == nil {
		return badCatalog
	}
	pools := sortPools(given, s.cache.deployments.all())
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
	optsIn, isStopped bool
	// fault says why it could not be served.
	fault error
}

func sortPools(given []*v1.NodePool, deployments []*appsv1.Deployment) []sortedPool {
	pools := make([]sortedPool, len(given))
	for i, pool := range given {
		pools[i] = sortedPool{withoutBrakes(pool), optsIn(pool), isStopped(pool), cmp.Or(ownFault(pool), tooOld(pool, deployments))}
	}
	slices.SortFunc(pools, func(a, b sortedPool) int { return cmp.Compare(a.Name, b.Name) })
	return pools
}

func (s *supplier) build(pools []sortedPool, sources []runtime.Object) (*supply, []manifests.Warning, error) {
	read, err := manifests.ReadObjects(sources, manifests.Options{Catalog: s.catalog})
	if err != nil {
		return nil, nil, err
	}
	next := &supply{
		catalog: read.Catalog, accepted: sets.New[string](), refused: map[string]string{}, managed: map[string]*v1.NodePool{},
		deviceTaintRules: read.Request.DeviceTaintRules,
	}
	next.noteClasses(sources, s.supply.Load())
	var wrongPrices error
	if w, found := lo.Find(read.Warnings, func(w manifests.Warning) bool { return w.Event == "otherRegion" || w.Event == "otherCloud" }); found {
		wrongPrices = errors.New(w.Message)
	}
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
		if fault := cmp.Or(given.fault, wrongPrices); given.optsIn && fault != nil {
			next.refused[given.Name] = fault.Error()
		} else if given.optsIn {
			next.accepted.Insert(given.Name)
		}
		if next.accepted.Has(given.Name) && given.isStopped {
			next.managed[given.Name] = given.NodePool
		} else {
			karpenters, pool.Static = append(karpenters, pool), true
		}
		next.ours = append(next.ours, pool)
	}
	if next.surveying, err = binpack.New(next.catalog, s.options(next.all)...); err != nil {
		return nil, nil, err
	}
	if len(karpenters) > 1 {
		next.karpenters, err = binpack.New(next.catalog, binpack.WithPools(karpenters...), binpack.WithEffort(binpack.EffortFast))
	}
	return next, read.Warnings, err
}

// noteClasses takes the last supply, which is nil at the start.
func (next *supply) noteClasses(sources []runtime.Object, last *supply) {
	for _, source := range sources {
		switch object, _ := source.(*unstructured.Unstructured); {
		case object == nil:
		case object.GetKind() == "NodeOverlay":
			spec, _, _ := unstructured.NestedMap(object.Object, "spec")
			next.hasPriceOverlays = next.hasPriceOverlays || spec["price"] != nil || spec["priceAdjustment"] != nil
		case strings.HasSuffix(object.GetKind(), "NodeClass"):
			next.classes = append(next.classes, &unstructured.Unstructured{Object: lo.OmitByKeys(object.Object, []string{"status"})})
		}
	}
	if last != nil {
		next.classesChanged = lo.Ternary(reflect.DeepEqual(next.classes, last.classes), last.classesChanged, time.Now())
	}
}

func (s *supplier) report(ctx context.Context, pools []sortedPool, next *supply, warnings []manifests.Warning) {
	s.log.LogAttrs(ctx, slog.LevelInfo, fmt.Sprintf("Read %d pool(s), of which %d have opted in", len(pools), len(next.managed)),
		slog.String("event", "poolsRead"), slog.Int("pools", len(pools)), slog.Int("managedPools", len(next.managed)),
		slog.Int("instanceTypes", len(next.catalog.InstanceTypes)), slog.String("prices", next.catalog.Source))
	s.metrics.managed.Reset()
	s.metrics.refused.Reset()
	for _, pool := range pools {
		s.metrics.managed.WithLabelValues(pool.Name).Set(oneIf(next.managed[pool.Name] != nil))
		if reason, refused := next.refused[pool.Name]; refused {
			s.metrics.refused.WithLabelValues(pool.Name).Set(1)
			s.log.LogAttrs(ctx, slog.LevelWarn, "Left a pool to Karpenter that asks to opt in",
				slog.String("event", "optInRefused"), slog.String("pool", pool.Name), slog.String("reason", reason))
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
