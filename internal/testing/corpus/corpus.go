// Package corpus finds the cases, catalogs and samples that are kept outside this repository, for tests and benchmarks.
package corpus

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/manifest"
)

// Path returns where a file of the corpus is, and skips the test if there is no corpus.
func Path(tb testing.TB, elements ...string) string {
	tb.Helper()
	root := os.Getenv("NODEPACK_CORPUS")
	if root == "" {
		tb.Skip("NODEPACK_CORPUS does not name the folder of cases, catalogs and samples")
	}
	return filepath.Join(root, filepath.Join(elements...))
}

// Catalog reads one of the corpus's catalogs, such as "catalogs/aws.json". The empty path is the built-in one.
func Catalog(tb testing.TB, path string) *instancetype.Catalog {
	tb.Helper()
	if path == "" {
		return instancetype.Builtin()
	}
	file, err := os.Open(Path(tb, path))
	require.NoError(tb, err)
	defer file.Close()
	catalog, err := instancetype.Read(file)
	require.NoError(tb, err)
	return catalog
}

// Case reads one of the corpus's cases, such as "web-300", for one of its catalogs.
func Case(tb testing.TB, name, catalog string) *manifest.Cluster {
	tb.Helper()
	cluster, err := manifest.Read([]string{Path(tb, "cases", name+".json")}, manifest.Options{Catalog: Catalog(tb, "catalogs/"+catalog+".json")})
	require.NoError(tb, err)
	return cluster
}
