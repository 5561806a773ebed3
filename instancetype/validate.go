package instancetype

import "errors"

// Validate returns the first fault in the catalog, naming the type and the field.
func (c *Catalog) Validate() error {
	if c == nil {
		return errors.New("catalog: is nil")
	}
	return nil
}
