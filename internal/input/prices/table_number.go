package prices

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

var (
	// numberPattern finds the digits and marks of a number amid its unit.
	numberPattern = regexp.MustCompile(`[.,]?\d([\d.,]|[ \x{a0}\x{202f}'’]\d{3})*([eE][-+]?\d+)?`)
	// A number is well formed with a decimal point or a decimal comma. "1,234" is so with either.
	pointNumber = regexp.MustCompile(`^(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][-+]?\d+)?$`)
	commaNumber = regexp.MustCompile(`^(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?$`)
	groupSpaces = strings.NewReplacer(" ", "", "\u00a0", "", "\u202f", "", "'", "", "’", "")
)

// A numberStyle is what a table shows of how it writes decimals.
type numberStyle struct {
	separator rune
	// point and comma are set by numbers that can be read in only that way.
	point, comma bool
}

func (s *numberStyle) observe(cell string) {
	digits := groupSpaces.Replace(numberPattern.FindString(cell))
	point, comma := pointNumber.MatchString(digits), commaNumber.MatchString(digits)
	s.point, s.comma = s.point || point && !comma, s.comma || comma && !point
}

// parse returns a cell's number and the text around it.
func (s *numberStyle) parse(cell string) (value float64, around string, err error) {
	errNotNumber := errors.New("is not a number of 0 or more")
	at := numberPattern.FindStringIndex(cell)
	if at == nil || strings.ContainsAny(cell[:at[0]], "-−(") || strings.ContainsAny(cell[at[1]:], "-−%") {
		return 0, "", errNotNumber
	}
	digits := groupSpaces.Replace(cell[at[0]:at[1]])
	point, comma := pointNumber.MatchString(digits), commaNumber.MatchString(digits)
	if point && comma && strings.ContainsAny(digits, ".,") {
		if point, comma = s.point, s.comma; !point && !comma {
			// Spreadsheets separate by semicolons where the comma is the decimal mark.
			point, comma = s.separator != ';' && strings.Contains(digits, "."), s.separator == ';' && strings.Contains(digits, ",")
		}
		if point == comma {
			return 0, "", errors.New("could be a decimal or thousands; write it with no separator, or with a fourth decimal")
		}
	}
	switch {
	case point:
		digits = strings.ReplaceAll(digits, ",", "")
	case comma:
		digits = strings.NewReplacer(".", "", ",", ".").Replace(digits)
	}
	if value, err = strconv.ParseFloat(digits, 64); err != nil {
		return 0, "", errNotNumber
	}
	return value, cell[:at[0]] + " " + cell[at[1]:], nil
}
