package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	strictjson "sigs.k8s.io/json"
)

// A tree is any JSON value, as encoding/json decodes it with numbers kept as text.
type tree = any

// parseTree takes text that is known to be valid.
func parseTree(text []byte) (t tree) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&t)
	return t
}

func decodeTree(t tree, k kind) error {
	text, err := json.Marshal(t)
	if err != nil {
		return err
	}
	return strictjson.UnmarshalCaseSensitivePreserveInts(text, k.empty())
}

// locate names the field at which an object fails to decode, which the decoder does not do for quantities and times.
// It decodes the object cut down to one branch at a time, and follows the branch that fails.
func locate(whole tree, k kind, err error) error {
	path, value := "", whole
	// embed puts a value where path leads, in an object that has nothing else.
	embed := func(t tree) tree { return t }
	for found := true; found; {
		found = false
		parent := embed
		for _, b := range branches(value) {
			if branchErr := decodeTree(parent(b.embed(b.value)), k); branchErr != nil {
				path, value, err = path+b.step, b.value, branchErr
				embed = func(t tree) tree { return parent(b.embed(t)) }
				found = decodeTree(embed(emptied(value)), k) == nil
				break
			}
		}
	}
	if path == "" {
		return err
	}
	return fmt.Errorf("%s: %s", strings.TrimPrefix(path, "."), explain(value, err))
}

// A branch is one child of an object or array.
type branch struct {
	step  string
	value tree
	embed func(tree) tree
}

func branches(t tree) (out []branch) {
	switch t := t.(type) {
	case map[string]tree:
		for _, key := range slices.Sorted(maps.Keys(t)) {
			out = append(out, branch{"." + key, t[key], func(v tree) tree { return map[string]tree{key: v} }})
		}
	case []tree:
		for i, element := range t {
			out = append(out, branch{fmt.Sprintf("[%d]", i), element, func(v tree) tree { return []tree{v} }})
		}
	}
	return out
}

func emptied(t tree) tree {
	switch t.(type) {
	case map[string]tree:
		return map[string]tree{}
	case []tree:
		return []tree{}
	default:
		return t
	}
}

// explain says what is wrong with a value in the words of a manifest, not of Go.
func explain(value tree, err error) string {
	var got string
	switch value := value.(type) {
	case map[string]tree:
		got = "a mapping"
	case []tree:
		got = "a list"
	case absurd:
		return fmt.Sprintf("%.40q is out of range", string(value))
	case string:
		got = fmt.Sprintf("%.40q", value)
	default:
		got = fmt.Sprintf("%.40s", fmt.Sprint(value))
	}
	var mismatch *json.UnmarshalTypeError
	switch {
	case errors.Is(err, resource.ErrFormatWrong) || errors.Is(err, resource.ErrSuffix) || errors.Is(err, resource.ErrNumeric):
		return got + " is not a quantity such as 500m, 2 or 1.5Gi"
	case errors.As(err, &mismatch):
		return fmt.Sprintf("must be %s, not %s", typeInWords(mismatch.Type), got)
	default:
		return fmt.Sprintf("%s is not valid: %.200v", got, err)
	}
}

func typeInWords(t reflect.Type) string {
	switch t.Kind() { //nolint:exhaustive // API types use no others.
	case reflect.String:
		return "a string in quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int32, reflect.Int64:
		return fmt.Sprintf("a whole number of at most %d bits", t.Bits())
	case reflect.Slice:
		return "a list"
	default:
		return "a mapping"
	}
}
