package instancetype

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
)

// Write validates the catalog and writes it as JSON that [Read] reads, one type to a line so that it diffs well.
func (c *Catalog) Write(w io.Writer) error {
	if err := c.Validate(); err != nil {
		return err
	}
	head, err := json.Marshal(struct {
		Version      int           `json:"version"`
		Source       string        `json:"source,omitempty"`
		Currency     string        `json:"currency,omitempty"`
		DefaultPools []DefaultPool `json:"defaultPools,omitempty"`
	}{formatVersion, c.Source, c.Currency, c.DefaultPools})
	if err != nil {
		return fmt.Errorf("catalog: %w", err)
	}
	out := append(bytes.TrimSuffix(head, []byte("}")), `,"instanceTypes":[`...)
	for i, t := range c.InstanceTypes {
		if t.Offerings == nil {
			t.Offerings = []Offering{}
		}
		line, err := json.Marshal(t)
		if err != nil {
			return fmt.Errorf("catalog: %s: %w", describeType(i, t.Name), err)
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(out, '\n'), line...)
	}
	_, err = w.Write(append(out, "\n]}\n"...))
	return err
}
