package instancetype

import (
	"encoding/json"
	"fmt"
	"io"
)

// Write validates the catalog and writes it as JSON that [Read] reads, one type to a line so that it diffs well.
func (c *Catalog) Write(w io.Writer) error {
	if err := c.Validate(); err != nil {
		return err
	}
	out := fmt.Appendf(nil, `{"version":%d,`, formatVersion)
	if c.Source != "" {
		source, err := json.Marshal(c.Source)
		if err != nil {
			return fmt.Errorf("catalog: source: %w", err)
		}
		out = fmt.Appendf(out, `"source":%s,`, source)
	}
	out = append(out, `"instanceTypes":[`...)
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
	_, err := w.Write(append(out, "\n]}\n"...))
	return err
}
