package report

import (
	"encoding/json"
	"io"

	"sigs.k8s.io/yaml"

	"github.com/nodepack/nodepack/binpack"
)

// A File is the plan file: a plan's own fields, and beside them who pays for it.
type File struct {
	Version int `json:"version"`
	binpack.Plan
	Today *Today `json:"today,omitempty"`
}

// WriteJSON writes the plan file.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(File{Version: 1, Plan: *r.Plan, Today: r.Today})
}

// WriteYAML writes the plan file as YAML.
func (r *Report) WriteYAML(w io.Writer) error {
	data, err := yaml.Marshal(File{Version: 1, Plan: *r.Plan, Today: r.Today})
	if err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}

// ReadFile reads a plan file, in JSON or YAML. The caller adds the file's name to an error.
func ReadFile(r io.Reader) (*File, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	var file File
	if err := yaml.Unmarshal(data, &file); err != nil {
		return nil, err
	}
	return &file, nil
}
