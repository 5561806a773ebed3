package operatorkinds

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/token"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/internal/input/decode"
)

// A Value is any JSON value, as encoding/json decodes it. Nil stands for one that is missing.
type Value = any

type mapping = map[string]Value

func holds(v Value) bool { return v != nil && v != false }

func textOf(v Value) string {
	switch v := v.(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case mapping:
		return "a mapping"
	case []Value:
		return "a list"
	default:
		return fmt.Sprint(v)
	}
}

// same compares by text, since annotations and settings hold numbers and booleans as strings.
func same(a, b Value) bool { return (a == nil) == (b == nil) && textOf(a) == textOf(b) }

func numberOf(v Value) (float64, error) {
	number, err := strconv.ParseFloat(textOf(v), 64)
	if err != nil {
		return 0, fmt.Errorf("must be a number, not %.40q", textOf(v))
	}
	return number, nil
}

// memberOf returns a mapping's field, or the element of a list that has this name, type or index.
func memberOf(whole Value, key string) (Value, error) {
	switch whole := whole.(type) {
	case nil:
		return nil, nil //nolint:nilnil // What is missing has no members.
	case mapping:
		return whole[key], nil
	case []Value:
		for i, element := range whole {
			if m, _ := element.(mapping); m["name"] == key || m["type"] == key || strconv.Itoa(i) == key {
				return element, nil
			}
		}
		return nil, nil //nolint:nilnil // Nor is a missing member a fault.
	default:
		return nil, fmt.Errorf("must be a mapping, not %.40q", textOf(whole))
	}
}

// calculate gives nothing if either side is missing. A sum with a string joins text.
func calculate(op token.Token, a, b Value) (Value, error) {
	if a == nil || b == nil {
		return nil, nil //nolint:nilnil // Not a fault.
	}
	_, leftIsText := a.(string)
	_, rightIsText := b.(string)
	if op == token.ADD && (leftIsText || rightIsText) {
		return textOf(a) + textOf(b), nil
	}
	x, leftErr := numberOf(a)
	y, rightErr := numberOf(b)
	return map[token.Token]float64{token.ADD: x + y, token.SUB: x - y, token.MUL: x * y, token.QUO: x / y}[op], cmp.Or(leftErr, rightErr)
}

type function struct {
	arguments int
	apply     func(*run, []Value) (Value, error)
}

var functions = map[string]function{
	"min":   {2, extreme(math.Min)},
	"max":   {2, extreme(math.Max)},
	"ceil":  {1, ofNumber(func(_ *run, x float64) (Value, error) { return math.Ceil(x), nil })},
	"floor": {1, ofNumber(func(_ *run, x float64) (Value, error) { return math.Floor(x), nil })},
	"whole": {1, ofNumber(whole)},
	"scaled": {1, ofNumber(func(r *run, x float64) (Value, error) {
		if _, err := whole(r, x); err != nil {
			return nil, err
		}
		return float64(r.Scale(int(x))), nil
	})},
	"sum":   {1, func(_ *run, v []Value) (Value, error) { return sum(v[0]) }},
	"some":  {2, some},
	"under": {2, under},
	"labelled": {3, func(r *run, v []Value) (Value, error) {
		return r.Labelled(textOf(v[0]), textOf(v[1]), textOf(v[2])), nil
	}},
	"mebibytes": {1, mebibytes},
	"quantity":  {1, quantity},
	"lower":     {1, func(_ *run, v []Value) (Value, error) { return strings.ToLower(textOf(v[0])), nil }},
	"object":    {2, func(r *run, v []Value) (Value, error) { return r.Object(textOf(v[0]), textOf(v[1])), nil }},
}

func ofNumber(f func(*run, float64) (Value, error)) func(*run, []Value) (Value, error) {
	return func(r *run, v []Value) (Value, error) {
		if v[0] == nil {
			return nil, nil //nolint:nilnil // Not a fault.
		}
		x, err := numberOf(v[0])
		if err != nil {
			return nil, err
		}
		return f(r, x)
	}
}

func whole(_ *run, x float64) (Value, error) {
	if x < 0 || x > math.MaxInt32 || x != math.Floor(x) {
		return nil, fmt.Errorf("%.40s is not a whole number from 0 to %d", textOf(x), math.MaxInt32)
	}
	return x, nil
}

// extreme passes over a missing argument.
func extreme(pick func(x, y float64) float64) func(*run, []Value) (Value, error) {
	return func(_ *run, v []Value) (Value, error) {
		switch {
		case v[0] == nil:
			return v[1], nil
		case v[1] == nil:
			return v[0], nil
		}
		x, leftErr := numberOf(v[0])
		y, rightErr := numberOf(v[1])
		return pick(x, y), cmp.Or(leftErr, rightErr)
	}
}

// sum adds up all the numbers in a value, at any depth.
func sum(v Value) (total float64, _ error) {
	var terms []Value
	switch v := v.(type) {
	case nil:
	case []Value:
		terms = v
	case mapping:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			terms = append(terms, v[key])
		}
	default:
		return numberOf(v)
	}
	for _, term := range terms {
		part, err := sum(term)
		if err != nil {
			return 0, err
		}
		total += part
	}
	return total, nil
}

func some(_ *run, v []Value) (Value, error) {
	return slices.ContainsFunc(asList(v[0]), func(element Value) bool {
		fields, _ := element.(mapping)
		return holds(fields[textOf(v[1])])
	}), nil
}

// under returns the settings whose dotted names have a prefix, without it. Nested settings get dotted names first.
func under(_ *run, v []Value) (Value, error) {
	found := mapping{}
	var walk func(path []string, settings mapping)
	walk = func(path []string, settings mapping) {
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			if nested, ok := settings[key].(mapping); ok && len(path) < maxNesting {
				walk(append(path, key), nested)
			} else if rest, ok := strings.CutPrefix(strings.Join(append(path, key), "."), textOf(v[1])); ok {
				found[rest] = settings[key]
			}
		}
	}
	settings, _ := v[0].(mapping)
	if walk(nil, settings); len(found) == 0 {
		return nil, nil //nolint:nilnil // Not a fault.
	}
	return found, nil
}

// maxNesting is more than any setting's name has parts.
const maxNesting = 10

var javaSize = regexp.MustCompile(`^([0-9]{1,20}(?:\.[0-9]{1,20})?) ?(?:(b)|([kmgt])i?b?)?$`)

// mebibytes reads a size as Spark and Flink do: in binary units, and in MiB where it has none.
func mebibytes(_ *run, v []Value) (Value, error) {
	if v[0] == nil {
		return nil, nil //nolint:nilnil // Not a fault.
	}
	parts := javaSize.FindStringSubmatch(strings.ToLower(textOf(v[0])))
	if parts == nil {
		return nil, fmt.Errorf("%.40q is not a size such as 512m or 2g", textOf(v[0]))
	}
	amount, err := numberOf(parts[1])
	power := strings.Index("bkmgt", cmp.Or(parts[2], parts[3], "m"))
	return math.Ldexp(amount, 10*power-20), err
}

// quantity reads an amount as Kubernetes writes it, in cores or bytes.
func quantity(_ *run, v []Value) (Value, error) {
	if v[0] == nil {
		return nil, nil //nolint:nilnil // Not a fault.
	}
	text := textOf(v[0])
	if !plainQuantity.MatchString(text) {
		return nil, fmt.Errorf("%.40q is not a quantity such as 500m or 2Gi", text)
	}
	amount, err := resource.ParseQuantity(text)
	return amount.AsApproximateFloat64(), err
}

// plainQuantity leaves out huge exponents, which take long to parse.
var plainQuantity = regexp.MustCompile(`^[0-9.]{1,40}([A-Za-z]{0,2}|[eE][-+]?[0-9]{1,2})$`)

// overlay returns top laid over base, and changes neither. Mappings are merged, and so are the elements
// of two lists that have the same name. Other elements are appended.
func overlay(base, top Value) Value {
	switch top := top.(type) {
	case nil:
		return base
	case mapping:
		under, _ := base.(mapping)
		merged := make(mapping, len(under)+len(top))
		maps.Copy(merged, under)
		for key, value := range top {
			merged[key] = overlay(under[key], value)
		}
		return merged
	case []Value:
		under, _ := base.([]Value)
		merged, places := slices.Clone(under), map[string]int{}
		for i, element := range under {
			places[nameOf(element)] = i
		}
		for _, element := range top {
			if i, found := places[nameOf(element)]; found && nameOf(element) != "" {
				merged[i] = overlay(merged[i], element)
			} else {
				merged = append(merged, element)
			}
		}
		return merged
	default:
		return top
	}
}

func nameOf(element Value) string {
	m, _ := element.(mapping)
	return textOf(m["name"])
}

// convert fills a struct from a value.
func convert[T Workload | row](v Value, into *T) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return decode.Describe(decode.KnownFields(text, into), nil)
}
