package decode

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
)

// A Tree is any JSON value, as encoding/json decodes it with numbers kept as text.
type Tree = any

// ParseTree takes text that is known to be valid.
func ParseTree(text []byte) (t Tree) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&t)
	return t
}

// locate names the field at which an object fails to decode, which the decoder does not do for quantities and times.
// It decodes the object cut down to one branch at a time, and follows the branch that fails.
func locate(text []byte, unmarshal func([]byte) error, err error) error {
	try := func(t Tree) error {
		text, _ := json.Marshal(t) // It was decoded from JSON.
		return unmarshal(text)
	}
	path, value := "", ParseTree(text)
	if rootErr := try(emptied(value)); rootErr != nil {
		return errors.New(explain(value, rootErr))
	}
	// embed puts a value where path leads, in an object that has nothing else.
	embed := func(t Tree) Tree { return t }
	for found := true; found; {
		found = false
		parent := embed
		for _, b := range branches(value) {
			if branchErr := try(parent(b.embed(b.value))); branchErr != nil {
				path, value, err = path+b.step, b.value, branchErr
				embed = func(t Tree) Tree { return parent(b.embed(t)) }
				found = try(embed(emptied(value))) == nil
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
	value Tree
	embed func(Tree) Tree
}

func branches(t Tree) (out []branch) {
	switch t := t.(type) {
	case map[string]Tree:
		for _, key := range slices.Sorted(maps.Keys(t)) {
			out = append(out, branch{"." + key, t[key], func(v Tree) Tree { return map[string]Tree{key: v} }})
		}
	case []Tree:
		for i, element := range t {
			out = append(out, branch{fmt.Sprintf("[%d]", i), element, func(v Tree) Tree { return []Tree{v} }})
		}
	}
	return out
}

func emptied(t Tree) Tree {
	switch t.(type) {
	case map[string]Tree:
		return map[string]Tree{}
	case []Tree:
		return []Tree{}
	default:
		return t
	}
}

// explain says what is wrong with a value in the words of a file, not of Go.
func explain(value Tree, err error) string {
	var got string
	switch value := value.(type) {
	case map[string]Tree:
		got = "a mapping"
	case []Tree:
		got = "a list"
	case string:
		if number, isAbsurd := strings.CutPrefix(value, absurdMark); isAbsurd {
			return fmt.Sprintf("%.40q is out of range", number)
		}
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
	case strings.HasPrefix(err.Error(), "json: unknown field"):
		return "is an unknown field"
	default:
		return fmt.Sprintf("%s is not valid: %.200v", got, err)
	}
}

func typeInWords(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string in quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int32, reflect.Int64:
		return fmt.Sprintf("a whole number of at most %d bits", t.Bits())
	case reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "a list"
	default:
		return "a mapping"
	}
}
