package manifest

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nodepack/nodepack/internal/model/units"
)

// absurd stands for a number that package units would refuse unparsed, in a tree. It decodes as a string, but not as a quantity.
type absurd string

// MarshalJSON implements [json.Marshaler].
func (absurd) MarshalJSON() ([]byte, error) { return []byte(`"absurd"`), nil }

// checkMagnitudes refuses an absurd number unless it stands where text belongs: a commit hash can look like one.
func checkMagnitudes(text []byte, k kind) error {
	if !hasAbsurdNumber(text) {
		return nil
	}
	whole, err := defuse(parseTree(text), text)
	if err != nil {
		return err
	}
	if err := decodeTree(whole, k); err != nil {
		return locate(whole, k, err)
	}
	return nil
}

// defuse replaces the absurd numbers in a tree, which was parsed from text.
func defuse(whole tree, text []byte) (tree, error) {
	var walk func(tree) tree
	keys := 0
	walk = func(t tree) tree {
		switch t := t.(type) {
		case map[string]tree:
			keys += len(t)
			for key, value := range t {
				t[key] = walk(value)
			}
		case []tree:
			for i, element := range t {
				t[i] = walk(element)
			}
		case string, json.Number:
			if s := fmt.Sprint(t); hasAbsurdNumber([]byte(s)) {
				return absurd(s)
			}
		}
		return t
	}
	if whole = walk(whole); keys != countKeys(text) {
		// The tree has lost the earlier value, which the decoder would still parse.
		return nil, errors.New("a key is given twice in one mapping")
	}
	return whole, nil
}

// countKeys counts the colons outside strings.
func countKeys(text []byte) (keys int) {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == ':' && !quoted:
			keys++
		}
	}
	return keys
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
