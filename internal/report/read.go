package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/nodepack/nodepack/internal/input/decode"
	"github.com/nodepack/nodepack/internal/model/units"
)

// maxFileSize is several times the plan of a million pods.
const maxFileSize = 1 << 30

// ReadFile reads a plan file, in JSON or YAML. The caller adds the file's name to an error.
func ReadFile(r io.Reader) (*File, error) {
	source, err := decode.Text(r, maxFileSize)
	if err != nil {
		return nil, err
	}
	data, err := yaml.ToJSON(source)
	if err != nil {
		return nil, fmt.Errorf("not a plan file: %w", err)
	}
	if err := checkHeader(data); err != nil {
		return nil, err
	}
	file := &File{Version: 1}
	for _, into := range []any{&quantityFields{}, file} {
		if err := json.Unmarshal(data, into); err != nil {
			return nil, describe(err)
		}
	}
	if err := file.validate(); err != nil {
		return nil, err
	}
	return file, nil
}

// checkHeader comes first, so that a newer file is refused for its version and not for some field.
func checkHeader(data []byte) error {
	var header struct {
		Version  json.RawMessage `json:"version"`
		Cost     json.RawMessage `json:"cost"`
		Packings json.RawMessage `json:"packings"`
	}
	if err := json.Unmarshal(data, &header); err != nil && !json.Valid(data) {
		return decode.Describe(err, data)
	}
	version := 1
	malformed := header.Version != nil && (json.Unmarshal(header.Version, &version) != nil || version < 1)
	switch {
	case version > fileVersion:
		return fmt.Errorf("version: the plan file has format %d, and this nodepack reads up to %d: upgrade nodepack", version, fileVersion)
	case header.Cost == nil || string(header.Cost) == "null" || header.Packings == nil:
		return errors.New(`not a plan file: it needs "cost" and "packings", as "nodepack pack -o json" writes them`)
	case malformed:
		return fmt.Errorf("version: %.40s is not a whole number from 1 up", header.Version)
	}
	return nil
}

// describe gives no line: offsets count within a packing, or in the JSON that YAML was turned into.
func describe(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s: unexpected %s", strings.TrimPrefix(mismatch.Field, "Plan."), mismatch.Value)
	}
	return err
}

// quantityFields mirrors the fields of a [File] that hold quantities, to check them before they are parsed.
type quantityFields struct {
	Packings []struct {
		Resources map[string]map[string]checkedQuantity `json:"resources"`
	} `json:"packings"`
	Unschedulable []struct {
		Shortfalls []struct{ Requested, Offered checkedQuantity } `json:"shortfalls"`
	} `json:"unschedulable"`
	Workloads  []requestFields `json:"workloads"`
	DaemonSets []requestFields `json:"daemonSets"`
}

type requestFields struct {
	Requests map[string]checkedQuantity `json:"requests"`
}

// A checkedQuantity refuses a quantity such as 1e-999999999, whose digits would take hours to work out.
type checkedQuantity struct{}

func (checkedQuantity) UnmarshalJSON(data []byte) error {
	if _, err := units.Parse(strings.Trim(string(data), `"`)); err != nil && string(data) != "null" {
		return &json.UnmarshalTypeError{Value: fmt.Sprintf("%.40s in place of a quantity", data), Type: reflect.TypeFor[resource.Quantity]()}
	}
	return nil
}

func (f *File) validate() error {
	if f.Cost < 0 {
		return fmt.Errorf("cost: %v is negative", f.Cost)
	}
	if f.Steady != nil && f.Steady.Cost < 0 {
		return fmt.Errorf("steady.cost: %v is negative", f.Steady.Cost)
	}
	for i, packing := range f.Packings {
		if packing.Price < 0 {
			return fmt.Errorf("packings[%d].price: %v is negative", i, packing.Price)
		}
	}
	seen := make(map[Workload]bool, len(f.Workloads))
	for i, w := range f.Workloads {
		switch {
		case w.Cost < 0 || w.Pods < 0:
			return fmt.Errorf("workloads[%d]: %q has a negative cost or number of pods", i, w.Workload)
		case seen[w.Workload]:
			return fmt.Errorf("workloads[%d]: %q is listed twice", i, w.Workload)
		}
		seen[w.Workload] = true
	}
	return nil
}
