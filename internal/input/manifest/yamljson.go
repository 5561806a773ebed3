package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodepack/nodepack/internal/input/decode"
)

// A jsonWriter writes a YAML tree as the JSON that kubectl would send. Unlike the converters
// in libraries, it knows the line of a repeated key.
type jsonWriter struct {
	*reader
	doc origin
	out []byte
}

type pair struct {
	key   string
	value *yaml.Node
}

func (w *jsonWriter) at(node *yaml.Node) origin { return w.doc.below(node.Line - 1) }

// document writes one, if what its aliases expand to is within what is left of the limit.
func (w *jsonWriter) document(root *yaml.Node) error {
	const punctuation = 4
	_, aliased, loop := decode.Weigh(root, func(node *yaml.Node) int64 { return int64(len(node.Value) + punctuation) })
	if loop != nil {
		return w.at(loop).errorf("%w", errYAMLTooDeep)
	}
	if aliased > 0 && w.aliasBytes.Add(aliased) > maxAliasBytes {
		return w.doc.errorf("%w", errAliasBomb)
	}
	return w.value(root.Content[0], 0)
}

// enter resolves an alias.
func (w *jsonWriter) enter(node *yaml.Node, depth int) (*yaml.Node, error) {
	if depth > maxYAMLDepth {
		return nil, w.at(node).errorf("%w", errYAMLTooDeep)
	}
	return cmp.Or(node.Alias, node), nil
}

func (w *jsonWriter) value(node *yaml.Node, depth int) error {
	node, err := w.enter(node, depth)
	if err != nil {
		return err
	}
	switch node.Kind {
	case yaml.MappingNode:
		return w.mapping(node, depth)
	case yaml.SequenceNode:
		w.out = append(w.out, '[')
		for i, element := range node.Content {
			if i > 0 {
				w.out = append(w.out, ',')
			}
			if err := w.value(element, depth+1); err != nil {
				return err
			}
		}
		w.out = append(w.out, ']')
	default:
		w.scalar(node)
	}
	return nil
}

func (w *jsonWriter) mapping(node *yaml.Node, depth int) error {
	pairs, err := w.pairs(node, depth)
	if err != nil {
		return err
	}
	w.out = append(w.out, '{')
	for i, p := range pairs {
		if i > 0 {
			w.out = append(w.out, ',')
		}
		w.quote(p.key)
		w.out = append(w.out, ':')
		if err := w.value(p.value, depth+1); err != nil {
			return err
		}
	}
	w.out = append(w.out, '}')
	return nil
}

// pairs returns a mapping's entries with "<<" merged in. Of a repeated key the last value counts.
func (w *jsonWriter) pairs(node *yaml.Node, depth int) ([]pair, error) {
	pairs := make([]pair, 0, len(node.Content)/2)
	index := map[string]int{}
	var merged []pair
	for keyAndValue := range slices.Chunk(node.Content, 2) {
		key, err := w.enter(keyAndValue[0], depth)
		if err != nil {
			return nil, err
		}
		p := pair{key.Value, keyAndValue[1]}
		i, repeated := index[p.key]
		switch {
		case key.Kind == yaml.MappingNode && node.Style == yaml.FlowStyle:
			return nil, w.at(key).errorf("%w", errTemplate)
		case key.Kind != yaml.ScalarNode:
			return nil, w.at(key).errorf("a key must be a string")
		case key.Tag == "!!merge":
			more, err := w.merge(p.value, depth+1)
			if err != nil {
				return nil, err
			}
			merged = append(merged, more...)
		case repeated && depth <= 1 && p.key == "kind":
			return nil, w.at(key).errorf(`kind: is given twice: is a "---" or "-" missing between two objects?`)
		case repeated:
			w.warnings.add(warnRepeatedKey, fmt.Sprintf("%s (%s)", p.key, w.at(key)))
			pairs[i] = p
		default:
			index[p.key] = len(pairs)
			pairs = append(pairs, p)
		}
	}
	for _, p := range merged {
		if _, overridden := index[p.key]; !overridden {
			index[p.key] = len(pairs)
			pairs = append(pairs, p)
		}
	}
	return pairs, nil
}

// merge returns the entries of the mapping, or the mappings, after a "<<".
func (w *jsonWriter) merge(node *yaml.Node, depth int) ([]pair, error) {
	node, err := w.enter(node, depth)
	if err != nil {
		return nil, err
	}
	if node.Kind == yaml.MappingNode {
		return w.pairs(node, depth)
	}
	if node.Kind != yaml.SequenceNode {
		return nil, w.at(node).errorf("<<: must be a mapping or a list of mappings")
	}
	var pairs []pair
	for _, element := range node.Content {
		more, err := w.merge(element, depth+1)
		if err != nil {
			return nil, err
		}
		pairs = append(pairs, more...)
	}
	return pairs, nil
}

func (w *jsonWriter) scalar(node *yaml.Node) {
	switch node.Tag {
	case "!!null":
		w.out = append(w.out, "null"...)
		return
	case "!!bool", "!!int", "!!float":
		var value any
		if node.Decode(&value) == nil {
			if text, err := json.Marshal(value); err == nil {
				w.out = append(w.out, text...)
				return
			}
		}
	case "!!str":
		if value, isBool := oldBoolean(node.Value); isBool && node.Style == 0 {
			w.out = strconv.AppendBool(w.out, value)
			return
		}
	}
	w.quote(node.Value)
}

// oldBoolean reads the booleans of YAML 1.1, which kubectl follows.
func oldBoolean(word string) (value, isBool bool) {
	switch word {
	case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
		return true, true
	case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
		return false, true
	default:
		return false, false
	}
}

func (w *jsonWriter) quote(s string) {
	if !strings.ContainsFunc(s, func(c rune) bool { return c < ' ' || c == '"' || c == '\\' }) {
		w.out = append(append(append(w.out, '"'), s...), '"')
		return
	}
	text, _ := json.Marshal(s) //nolint:errchkjson // A string always encodes.
	w.out = append(w.out, text...)
}
