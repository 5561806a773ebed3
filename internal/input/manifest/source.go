package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/nodepack/nodepack/internal/input/decode"
	"github.com/nodepack/nodepack/internal/input/operatorkinds"
)

// A reader holds the state of one call to Read.
type reader struct {
	Options
	// hasOtherQueues is set if the input has queues whose quotas are not read.
	hasOtherQueues bool
	bytesLeft      int64
	aliasBytes     atomic.Int64
	podCount       atomic.Int64
	seenPaths      map[string]bool
	objects        int
	entries        []*entry
	byName         map[Workload]*entry
	unread         map[typeMeta]int
	// operators is nil unless the user has added kinds.
	operators operatorkinds.Table
	warnings  warnings
}

func (r *reader) readPath(path string) error {
	if path == "-" {
		if !r.firstVisit(path) {
			return nil
		}
		if r.Stdin == nil {
			return errors.New(`"-" is given, but no standard input`)
		}
		return r.readStream("standard input", r.Stdin, true)
	}
	info, err := os.Stat(path)
	if err != nil {
		return pathFault(path, err)
	}
	if info.IsDir() {
		return r.readFolder(path)
	}
	return r.readFile(path, true)
}

// readFolder reads the YAML and JSON files in a folder and below, except hidden ones.
func (r *reader) readFolder(root string) error {
	found := false
	// The separator makes WalkDir enter a root that is a symbolic link.
	root += string(filepath.Separator)
	err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		hidden := err == nil && path != root && strings.HasPrefix(d.Name(), ".")
		switch {
		case err != nil:
			return pathFault(path, err)
		case hidden && d.IsDir():
			return fs.SkipDir
		case hidden || d.IsDir():
			return nil
		}
		info, err := os.Stat(path)
		switch {
		case err == nil && info.IsDir():
			r.warnings.add(warnLinkedFolder, path)
		case !hasManifestExtension(path):
		case err != nil:
			return pathFault(path, err)
		case info.Mode().IsRegular():
			found = true
			return r.readFile(path, false)
		}
		return nil
	})
	if err == nil && !found {
		return fmt.Errorf("%s: holds no .yaml, .yml or .json file", filepath.Clean(root))
	}
	return err
}

func hasManifestExtension(path string) bool {
	extension := strings.ToLower(filepath.Ext(path))
	return extension == ".yaml" || extension == ".yml" || extension == ".json"
}

func (r *reader) readFile(path string, named bool) error {
	if absolute, err := filepath.Abs(path); err == nil && !r.firstVisit(absolute) {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return pathFault(path, err)
	}
	defer file.Close()
	return r.readStream(path, file, named)
}

func (r *reader) firstVisit(path string) bool {
	if r.seenPaths[path] {
		return false
	}
	if r.seenPaths == nil {
		r.seenPaths = map[string]bool{}
	}
	r.seenPaths[path] = true
	return true
}

// readStream reads one file. One that the user named must be a manifest;
// one found in a folder may be something else, such as a chart's values.
func (r *reader) readStream(name string, stream io.Reader, named bool) error {
	text, err := decode.Text(stream, r.bytesLeft)
	if errors.Is(err, decode.ErrTooLarge) {
		err = errInputTooLarge
	}
	if err != nil {
		return pathFault(name, err)
	}
	if named && len(bytes.TrimSpace(text)) == 0 {
		return fmt.Errorf("%s: is empty; did the command that wrote it fail?", name)
	}
	r.bytesLeft -= int64(len(text))
	objects, err := r.split(name, text)
	if err != nil {
		return err
	}
	before := r.objects
	if err := r.take(objects); err != nil {
		return err
	}
	if named && len(objects) > 0 && r.objects == before {
		return objects[0].errorf("is not a Kubernetes manifest: no document has a kind")
	}
	return nil
}

func pathFault(path string, err error) error {
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}
