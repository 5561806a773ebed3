// Package decode holds what all readers of files share: encodings, limits, the guards against input that would take
// hours, and errors in a file's terms. The caller adds the file's name to an error.
package decode

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/api/resource"
)

// ErrTooLarge is wrapped, with the limit, by [Text].
var ErrTooLarge = errors.New("is larger than the limit")

// Text reads at most limit bytes as UTF-8, from UTF-16 if a byte-order mark says so. A larger file is refused unread.
func Text(r io.Reader, limit int64) ([]byte, error) {
	var size int64
	if file, isFile := r.(fs.File); isFile {
		if info, err := file.Stat(); err == nil {
			size = info.Size()
		}
	}
	r = transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	// A file is one piece. A stream is many, so that refusing it takes no more memory than the limit.
	var pieces [][]byte
	for read, want := int64(0), size+1; max(size, read) <= limit; want = min(read, 1<<20) {
		piece := bytes.NewBuffer(make([]byte, 0, want+bytes.MinRead))
		n, err := piece.ReadFrom(io.LimitReader(r, want))
		pieces, read = append(pieces, piece.Bytes()), read+n
		switch ended := n < want && read <= limit; {
		case err != nil:
			return nil, err
		case ended && len(pieces) == 1:
			return pieces[0], nil
		case ended:
			return slices.Concat(pieces...), nil
		}
	}
	number, unit := resource.NewQuantity(limit, resource.BinarySI).CanonicalizeBytes(nil)
	return nil, fmt.Errorf("%w of %s %sB", ErrTooLarge, number, unit)
}
