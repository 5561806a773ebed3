// Package sizing joins manifests with a catalog: it is what the commands do between their flags and the packer.
package sizing

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/nodepack/nodepack/internal/input/manifest"
)

// An Input is a cluster and what can be bought for it.
type Input struct {
	*manifest.Cluster
	fromScratch bool
}

// Load reads manifests and a catalog. Without a catalog's path the built-in one serves,
// and the catalog's default pools do unless the manifests have pools of their own.
func Load(paths []string, catalogPath string, options manifest.Options) (*Input, error) {
	catalog, err := ReadCatalog(catalogPath)
	if err != nil {
		return nil, err
	}
	options.Catalog = catalog
	cluster, err := manifest.Read(paths, options)
	if err != nil {
		return nil, err
	}
	return &Input{Cluster: cluster, fromScratch: options.FromScratch}, nil
}

// Log says what was read, and what was passed over or assumed.
func (in *Input) Log(ctx context.Context, log *slog.Logger) {
	req := &in.Request
	log.LogAttrs(ctx, slog.LevelInfo, fmt.Sprintf("Read %d objects", in.Objects),
		slog.String("event", "manifestsRead"), slog.Int("objects", in.Objects), slog.Int("pods", len(req.Pods)),
		slog.Int("daemonSets", len(req.DaemonSets)), slog.Int("existingNodes", len(in.Nodes)), slog.Int("pools", len(in.Pools)))
	for _, w := range in.Warnings {
		log.LogAttrs(ctx, slog.LevelWarn, w.Message,
			slog.String("event", w.Event), slog.Int("count", w.Count), slog.Any("examples", w.Examples))
	}
}
