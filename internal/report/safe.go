package report

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Safe returns s as one line that a terminal shows and does not obey: control characters,
// direction overrides and bytes that are not UTF-8 are spelt out, as in a Go string.
func Safe(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return s
	}
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if r != utf8.RuneError && strconv.IsGraphic(r) {
			b.WriteString(s[:size])
		} else {
			quoted := strconv.QuoteToGraphic(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}
