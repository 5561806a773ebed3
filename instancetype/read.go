package instancetype

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	strictjson "sigs.k8s.io/json"
)

const (
	maxFileBytes = 256 << 20
	maxValues    = 10_000_000
	// A YAML parser needs many times the file's size in memory.
	maxYAMLBytes = 16 << 20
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
	text := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(text, maxFileBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxFileBytes:
		return nil, fmt.Errorf("is larger than the limit of %d MiB", maxFileBytes>>20)
	case bytes.Count(data, []byte(",")) > maxValues:
		return nil, fmt.Errorf("has more than the limit of %d values", maxValues)
	case json.Valid(data):
		return decodeJSON(data)
	case len(data) > maxYAMLBytes:
		return nil, fmt.Errorf("is not valid JSON, and is larger than the limit of %d MiB for YAML", maxYAMLBytes>>20)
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
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		line := 1 + bytes.Count(data[:min(mismatch.Offset, int64(len(data)))], []byte("\n"))
		if mismatch.Field == "" {
			return nil, fmt.Errorf("holds a JSON %s, not an object with instanceTypes", mismatch.Value)
		}
		return nil, fmt.Errorf("line %d: %s: a JSON %s does not belong here", line, mismatch.Field, mismatch.Value)
	}
	if len(faults) > 0 {
		return nil, faults[0]
	}
	return &file, err
}
