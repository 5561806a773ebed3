package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

var errNotJSON = errors.New("is not valid JSON")

type typeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// itemType returns the type of a list's items, which a typed list such as PodList leaves out of them.
func (t typeMeta) itemType() (item typeMeta, isList bool) {
	kind, isList := strings.CutSuffix(t.Kind, "List")
	if kind == "" {
		return typeMeta{}, isList
	}
	return typeMeta{t.APIVersion, kind}, isList
}

// An object is one JSON value that is not decoded yet, except for its head.
type object struct {
	span
	head
}

type head struct {
	typeMeta
	HasMetadata present `json:"metadata"`
	HasItems    present `json:"items"`
}

// present notes that a field is there, and skips its value.
type present bool

// UnmarshalJSON implements [json.Unmarshaler].
func (p *present) UnmarshalJSON([]byte) error {
	*p = true
	return nil
}

// A jsonSplitter finds the objects in a stream of JSON values in one pass, without copying them.
type jsonSplitter struct {
	doc     span
	decoder *json.Decoder
	// lines is the number of line ends before offset counted.
	counted, lines int
}

// splitJSON returns the objects in doc, with lists and arrays opened. Those without a kind get the inherited one.
func splitJSON(doc span, inherited typeMeta, depth int) ([]object, error) {
	if depth > maxListDepth {
		return nil, doc.errorf("%w", errListsTooDeep)
	}
	s := jsonSplitter{doc: doc, decoder: json.NewDecoder(bytes.NewReader(doc.text))}
	var objects []object
	for len(bytes.TrimSpace(doc.text[s.decoder.InputOffset():])) > 0 {
		found, itemType, err := s.topLevel()
		if err != nil {
			return nil, s.describe(err)
		}
		for _, o := range found {
			if o.Kind == "" {
				o.typeMeta = cmp.Or(itemType, inherited)
			}
			if _, isList := o.itemType(); !isList || !bool(o.HasItems) {
				objects = append(objects, o)
				continue
			}
			nested, err := splitJSON(o.span, typeMeta{}, depth+1)
			if err != nil {
				return nil, err
			}
			objects = append(objects, nested...)
		}
		if len(objects) > maxObjects {
			return nil, s.describe(errTooManyObjects)
		}
	}
	return objects, nil
}

// topLevel reads one value, and returns it or, if it is a list, its items.
func (s *jsonSplitter) topLevel() (found []object, itemType typeMeta, err error) {
	start, first := s.peek()
	if first == '[' {
		found, err = s.array()
		return found, typeMeta{}, err
	}
	if first != '{' {
		found, err = s.appendValue(nil)
		return found, typeMeta{}, err
	}
	whole := object{span: span{origin: s.originAt(start)}}
	if found, err = s.members(&whole.head); err != nil {
		return nil, typeMeta{}, err
	}
	if itemType, isList := whole.itemType(); isList && bool(whole.HasItems) {
		return found, itemType, nil
	}
	whole.text = s.doc.text[start:s.decoder.InputOffset()]
	return []object{whole}, typeMeta{}, nil
}

// members reads an object's head and its items. kubectl prints the kind last, so items are gathered before it is known to be a list.
func (s *jsonSplitter) members(h *head) (items []object, err error) {
	if _, err := s.decoder.Token(); err != nil {
		return nil, err
	}
	for s.decoder.More() {
		key, err := s.decoder.Token()
		if err != nil {
			return nil, err
		}
		switch _, first := s.peek(); {
		case key == "apiVersion":
			err = s.text("apiVersion", &h.APIVersion)
		case key == "kind":
			err = s.text("kind", &h.Kind)
		case key == "metadata":
			err = s.decoder.Decode(&h.HasMetadata)
		case key == "items" && first == '[':
			h.HasItems = true
			var more []object
			more, err = s.array()
			items = append(items, more...)
		case key == "items" && first == 'n':
			err = s.decoder.Decode(&h.HasItems)
		default:
			err = s.decoder.Decode(new(present))
		}
		if err != nil {
			return nil, err
		}
	}
	_, err = s.decoder.Token()
	return items, err
}

func (s *jsonSplitter) text(field string, into *string) error {
	err := s.decoder.Decode(into)
	if errors.As(err, new(*json.UnmarshalTypeError)) {
		return fmt.Errorf("%s: must be a string", field)
	}
	return err
}

func (s *jsonSplitter) array() (items []object, err error) {
	if _, err := s.decoder.Token(); err != nil {
		return nil, err
	}
	for s.decoder.More() {
		if items, err = s.appendValue(items); err != nil {
			return nil, err
		}
		if len(items) > maxObjects {
			return nil, errTooManyObjects
		}
	}
	if n := len(items); n > 1 && items[0].line == items[n-1].line {
		for i := range items {
			items[i].item = i + 1
		}
	}
	_, err = s.decoder.Token()
	return items, err
}

// appendValue reads the next value. Null is an empty document; any other that is not an object is left without a kind.
func (s *jsonSplitter) appendValue(objects []object) ([]object, error) {
	start, first := s.peek()
	o := object{span: span{origin: s.originAt(start)}}
	if err := s.decoder.Decode(&o.head); err != nil && !errors.As(err, new(*json.UnmarshalTypeError)) {
		return nil, err
	}
	if first == 'n' {
		return objects, nil
	}
	o.text = s.doc.text[start:s.decoder.InputOffset()]
	return append(objects, o), nil
}

// peek returns the offset and the first byte of the next value.
func (s *jsonSplitter) peek() (offset int, first byte) {
	rest := bytes.TrimLeft(s.doc.text[s.decoder.InputOffset():], " \t\r\n,:")
	if len(rest) > 0 {
		first = rest[0]
	}
	return len(s.doc.text) - len(rest), first
}

// originAt must be asked for offsets in rising order.
func (s *jsonSplitter) originAt(offset int) origin {
	s.lines += bytes.Count(s.doc.text[s.counted:offset], newline)
	s.counted = offset
	return s.doc.below(s.lines)
}

// describe adds the line to an error.
func (s *jsonSplitter) describe(err error) error {
	offset, _ := s.peek()
	var syntax *json.SyntaxError
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return s.originAt(len(s.doc.text)).errorf("%w: it ends too early", errNotJSON)
	case errors.As(err, &syntax):
		// A decoder's offsets leave out the tokens that it has read, so scan the faulty value again.
		if errors.As(json.NewDecoder(bytes.NewReader(s.doc.text[offset:])).Decode(new(present)), &syntax) {
			offset += int(syntax.Offset) - 1
		}
		return s.originAt(offset).errorf("%w: %w", errNotJSON, err)
	default:
		return s.originAt(s.counted).errorf("%w", err)
	}
}
