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
	r = Stream(r)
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

// Stream is [Text] for input that is too large to hold.
func Stream(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// Head returns the start of the text, and a reader of all the input, which is still a file if r is one on a disk.
func Head(r io.Reader) (head []byte, all io.Reader, err error) {
	raw, err := io.ReadAll(io.LimitReader(r, 4<<10))
	if err != nil {
		return nil, nil, err
	}
	all = io.MultiReader(bytes.NewReader(raw), r)
	if file, isFile := r.(io.Seeker); isFile {
		if _, err := file.Seek(-int64(len(raw)), io.SeekCurrent); err == nil {
			all = r
		}
	}
	head, err = io.ReadAll(Stream(bytes.NewReader(raw)))
	return head, all, err
}
