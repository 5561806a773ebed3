package decode

import (
	"bytes"
	"errors"
	"regexp"
	"slices"

	"github.com/nodepack/nodepack/internal/model/units"
)

// absurdMark is put before a value that package units would refuse unparsed. It then decodes as a string, but not as a quantity.
const absurdMark = "(absurd)"

var jsonScalar = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*`)

// Guarded calls unmarshal on valid JSON, unless that would parse a quantity such as 1e-999999999, and names the field
// in an error. Unmarshal must start from an empty value, as it may be tried on other text. Its last call counts.
func Guarded(text []byte, unmarshal func([]byte) error) error {
	// An absurd number may stand where text belongs: a commit hash can look like one.
	if hasAbsurdNumber(text) {
		marked := jsonScalar.ReplaceAllFunc(text, markAbsurd)
		if unmarshal(marked) != nil {
			// If no field is at fault, the tree has lost a value that the decoder would still parse.
			return locate(marked, unmarshal, errors.New("a key is given twice in one mapping"))
		}
	}
	if err := unmarshal(text); err != nil {
		return locate(text, unmarshal, err)
	}
	return nil
}

func markAbsurd(scalar []byte) []byte {
	if !hasAbsurdNumber(scalar) {
		return scalar
	}
	bare := bytes.TrimSuffix(bytes.TrimPrefix(scalar, []byte(`"`)), []byte(`"`))
	return slices.Concat([]byte(`"`+absurdMark), bare, []byte(`"`))
}

// hasAbsurdNumber looks at each word in text that consists of a number's characters. It runs over all input, so it is no regular expression.
func hasAbsurdNumber(text []byte) bool {
	start := 0
	for i := 0; i <= len(text); i++ {
		if i < len(text) && inNumber(text[i]) {
			continue
		}
		if word := text[start:i]; len(word) > len("e99") && (start == 0 || !isLetter(text[start-1])) {
			if units.TooLong(word) || (i == len(text) || !isLetter(text[i])) && units.LongExponent(word) {
				return true
			}
		}
		start = i + 1
	}
	return false
}

func inNumber(c byte) bool {
	return '0' <= c && c <= '9' || c == '.' || c == '-' || c == '+' || c == 'e' || c == 'E'
}

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
