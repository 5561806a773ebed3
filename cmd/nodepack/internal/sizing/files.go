package sizing

import (
	"fmt"
	"io"
	"os"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/report"
)

// ReadCatalog reads a catalog file or, for the empty path, returns the built-in catalog.
func ReadCatalog(path string) (*instancetype.Catalog, error) {
	if path == "" {
		return instancetype.Builtin(), nil
	}
	return readFile(path, instancetype.Read)
}

// ReadPlan reads a plan file or, for "-", stdin.
func ReadPlan(path string, stdin io.Reader) (*report.File, error) {
	return readFileOrStdin(path, stdin, report.ReadFile)
}

// ReadDay reads a day file or, for "-", stdin.
func ReadDay(path string, stdin io.Reader) (*simulate.Day, error) {
	return readFileOrStdin(path, stdin, simulate.ReadDay)
}

// NameOf returns what errors call a path.
func NameOf(path string) string { return lo.Ternary(path == "-", "standard input", path) }

func readFileOrStdin[T any](path string, stdin io.Reader, read func(io.Reader) (*T, error)) (*T, error) {
	if path == "-" {
		return readNamed(NameOf(path), stdin, read)
	}
	return readFile(path, read)
}

func readFile[T any](path string, read func(io.Reader) (*T, error)) (*T, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readNamed(path, file, read)
}

func readNamed[T any](name string, r io.Reader, read func(io.Reader) (*T, error)) (*T, error) {
	value, err := read(r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return value, nil
}
