package instancetype

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	strictjson "sigs.k8s.io/json"

	"github.com/nodepack/nodepack/internal/input/decode"
)

const (
	maxFileBytes = 256 << 20
	maxValues    = 10_000_000
)

// Read reads and validates a catalog file in JSON (up to 256 MiB) or YAML (up to 16 MiB).
// An unknown field, a missing price and a format version newer than this package's are errors.
func Read(r io.Reader) (*Catalog, error) {
	file, err := decodeFile(r)
	if err != nil {
		return nil, fmt.Errorf("catalog: %w", err)
	}
	catalog, err := file.catalog()
	if err != nil {
		return nil, fmt.Errorf("catalog: %w", err)
	}
	if err := catalog.Validate(); err != nil {
		return nil, err
	}
	return catalog, nil
}

func decodeFile(r io.Reader) (*catalogFile, error) {
	data, err := decode.Text(r, maxFileBytes)
	switch {
	case err != nil:
		return nil, err
	case bytes.Count(data, []byte(",")) > maxValues:
		return nil, fmt.Errorf("has more than the limit of %d values", maxValues)
	case json.Valid(data):
		return decodeJSON(data)
	default:
		return decodeYAML(data)
	}
}

func decodeJSON(data []byte) (*catalogFile, error) {
	// The outline takes no memory for the types, so too many are refused before they are built.
	var outline struct {
		Version       *int       `json:"version"`
		InstanceTypes []struct{} `json:"instanceTypes"`
	}
	_ = json.Unmarshal(data, &outline) // The full decoding reports the same faults, and better.
	if err := errors.Join(refuseNewer(outline.Version), checkTypeCount(len(outline.InstanceTypes))); err != nil {
		return nil, err
	}
	var file catalogFile
	faults, err := strictjson.UnmarshalStrict(data, &file)
	if len(faults) > 0 {
		return nil, faults[0]
	}
	return &file, decode.Describe(err, data)
}
