package operatorkinds

import "fmt"

// maxBytes bounds the values that formulas make for one object. Nested lists, or names that each use the last twice, grow without end.
const maxBytes = 256 << 20

// About so much memory is taken by any value, and by a mapping.
const valueBytes, mappingBytes = 32, 320

var errTooLarge = fmt.Errorf("its row in the table of kinds makes more than the limit of %d MiB", maxBytes>>20)

// spend counts bytes against the limit, and reports whether the run may go on.
func (r *run) spend(bytes int) bool {
	if r.spent += bytes; r.spent > maxBytes && r.err == nil {
		r.err = errTooLarge
	}
	return r.err == nil
}

// spendOn counts a whole value. A part that it shares with others counts again, since each use is written out.
func (r *run) spendOn(v Value) bool {
	switch v := v.(type) {
	case string:
		r.spend(len(v))
	case []Value:
		for _, element := range v {
			if !r.spendOn(element) {
				return false
			}
		}
	case mapping:
		for key, field := range v {
			if !r.spend(len(key)) || !r.spendOn(field) {
				return false
			}
		}
	}
	return r.spend(valueBytes)
}

// counted returns the formula with its values counted.
func counted(f formula) formula {
	return func(s *scope) Value {
		if value := f(s); s.spendOn(value) {
			return value
		}
		return nil
	}
}
