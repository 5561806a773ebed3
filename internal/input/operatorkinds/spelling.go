package operatorkinds

import (
	"maps"
	"slices"
	"strings"
)

// The table has no schemas, so a misspelt field shows only as one that is nearly the field that a formula missed.

const (
	// Shorter names are too often one letter from another true one.
	shortestChecked = 5
	// A larger mapping is data, not a spec, and searching it for each missing field would be slow.
	largestChecked = 200
)

// spelling watches the fields that the formulas of one run select.
type spelling struct {
	asked map[string]bool
	// suspects maps a field to the formula's text for where it is.
	suspects map[string]string
}

func (s *spelling) note(path string, whole Value, wanted string) {
	s.asked[wanted] = true
	fields, _ := whole.(mapping)
	if _, found := fields[wanted]; found || len(wanted) < shortestChecked || len(fields) > largestChecked {
		return
	}
	for field := range fields {
		if oneSlipApart(strings.ToLower(field), strings.ToLower(wanted)) {
			s.suspects[field] = path
		}
	}
}

// misspelt returns the suspects that no formula asked for by their own names.
func (s *spelling) misspelt() (fields []string) {
	for _, field := range slices.Sorted(maps.Keys(s.suspects)) {
		switch path := s.suspects[field]; {
		case s.asked[field]:
		case strings.HasPrefix(path, "spec"):
			fields = append(fields, path+"."+field)
		default:
			// The path starts at a name of the row's own, which would tell a user nothing.
			fields = append(fields, field)
		}
	}
	return fields
}

// oneSlipApart allows one letter added, dropped or changed, or two swapped.
func oneSlipApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}
