package manifest

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

var (
	errTemplate = errors.New(`holds a template's "{{": render it first, as with helm template`)
	yamlFault   = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
)

// splitYAML returns the objects in one document. A list's items are parsed one by one where they can be, which
// keeps a large dump's tree out of memory, uses all cores and gives each item its line.
func (r *reader) splitYAML(doc span) ([]object, error) {
	if shell, items := cutItems(doc); len(items) > 0 {
		if itemType, isList := r.listType(shell); isList {
			objects, err := mapParallel(items, func(item span) ([]object, error) { return r.parseYAML(item, itemType) })
			// An item may need an anchor from another.
			if err == nil || len(doc.text) > maxYAMLBytes {
				return slices.Concat(objects...), err
			}
		}
	}
	return r.parseYAML(doc, typeMeta{})
}

func (r *reader) listType(shell span) (item typeMeta, isList bool) {
	objects, err := r.parseYAML(shell, typeMeta{})
	if err != nil || len(objects) != 1 {
		return typeMeta{}, false
	}
	return objects[0].itemType()
}

// cutItems takes a top-level "items:" in block style out of a document.
// Each item keeps its dash, so it is a sequence of one.
func cutItems(doc span) (shell span, items []span) {
	const unknown = -1
	keyAt, itemAt, indent, offset, lines := unknown, unknown, unknown, 0, 0
scan:
	for line := range bytes.Lines(doc.text) {
		content := bytes.TrimLeft(line, " ")
		depth := len(line) - len(content)
		switch {
		case keyAt == unknown:
			if rest, found := bytes.CutPrefix(line, []byte("items:")); found && isBlank(rest) {
				keyAt = offset
			}
		case isBlank(content):
		case isMarker(content, "-") && (indent == unknown || depth == indent):
			if len(items) == maxObjects {
				return span{}, nil
			}
			indent, itemAt = depth, offset
			items = append(items, span{origin: doc.below(lines)})
		case depth == 0:
			break scan
		case indent == unknown || depth <= indent:
			return span{}, nil
		}
		offset += len(line)
		lines++
		if itemAt != unknown {
			items[len(items)-1].text = doc.text[itemAt:offset]
		}
	}
	if len(items) == 0 {
		return span{}, nil
	}
	return span{doc.origin, slices.Concat(doc.text[:keyAt], doc.text[offset:])}, items
}

func (r *reader) parseYAML(doc span, inherited typeMeta) ([]object, error) {
	if len(doc.text) > maxYAMLBytes {
		return nil, doc.errorf("%w", errYAMLTooLarge)
	}
	w := jsonWriter{reader: r, doc: doc.origin}
	decoder := yaml.NewDecoder(bytes.NewReader(doc.text))
	for {
		var tree yaml.Node
		err := decoder.Decode(&tree)
		if errors.Is(err, io.EOF) {
			return splitJSON(span{doc.origin, w.out}, inherited, 0)
		}
		if err != nil {
			return nil, describeYAML(doc, err)
		}
		if err := w.document(&tree); err != nil {
			return nil, err
		}
		w.out = append(w.out, ' ')
	}
}

// describeYAML turns the parser's line, which counts from the document's start, into the file's.
func describeYAML(doc span, err error) error {
	parts := yamlFault.FindStringSubmatch(err.Error())
	if parts == nil {
		return doc.errorf("is not valid YAML: %w", err)
	}
	line, _ := strconv.Atoi(parts[1])
	at := doc.below(max(line-1, 0))
	holds := func(s string) bool { return bytes.Contains(doc.text, []byte(s)) }
	var hint string
	switch {
	case holds("{{- ") || holds("{{ .Values"):
		return at.errorf("is not valid YAML: %s; it %w", parts[2], errTemplate)
	case holds("\n\t"):
		hint = "; it is indented with tabs"
	case holds("\u00a0"):
		hint = "; it holds a no-break space"
	}
	return at.errorf("is not valid YAML: %s%s", parts[2], hint)
}
