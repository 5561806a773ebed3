package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// An origin is where something stands in the input.
type origin struct {
	file string
	line int
	// item counts from 1 in a list. It is set where the line alone would not find the object, or there is no file.
	item int
}

func (o origin) String() string {
	if o.file == "" && o.item > 0 {
		return fmt.Sprintf("objects[%d]", o.item-1)
	}
	if o.item > 0 {
		return fmt.Sprintf("%s:%d: items[%d]", o.file, o.line, o.item-1)
	}
	return fmt.Sprintf("%s:%d", o.file, o.line)
}

func (o origin) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", o, fmt.Errorf(format, args...))
}

func (o origin) below(lines int) origin { return origin{file: o.file, line: o.line + lines} }

// A span is a piece of a file.
type span struct {
	origin
	text []byte
}

var (
	newline       = []byte("\n")
	byteOrderMark = []byte("\ufeff")
)

// split cuts a file into its objects, as JSON.
func (r *reader) split(file string, text []byte) ([]object, error) {
	replaceLoneReturns(text)
	docs, err := documents(span{origin{file: file, line: 1}, text})
	if err != nil {
		return nil, err
	}
	objects, err := mapParallel(docs, r.splitDocument)
	return slices.Concat(objects...), err
}

// replaceLoneReturns makes every line end in a line feed. YAML also ends a line, and a comment, at a carriage return.
func replaceLoneReturns(text []byte) {
	for {
		i := bytes.IndexByte(text, '\r')
		if i < 0 {
			return
		}
		if !bytes.HasPrefix(text[i+1:], newline) {
			text[i] = '\n'
		}
		text = text[i+1:]
	}
}

// documents cuts a file at its "---" lines. Each document starts at its first line of content, and empty ones are left out.
func documents(file span) ([]span, error) {
	var docs []span
	start, offset, lines := -1, 0, 0
	finish := func() {
		if start >= 0 {
			docs[len(docs)-1].text, start = file.text[start:offset], -1
		}
	}
	for line := range bytes.Lines(file.text) {
		// Files that were joined with cat keep their marks.
		content := bytes.TrimPrefix(line, byteOrderMark)
		if isMarker(content, "---") || isMarker(content, "...") {
			finish()
			content = content[len("---"):]
		}
		if start < 0 && !isBlank(content) && !bytes.HasPrefix(content, []byte("%YAML")) {
			if len(docs) == maxObjects {
				return nil, file.below(lines).errorf("%w", errTooManyObjects)
			}
			start = offset + len(line) - len(content)
			docs = append(docs, span{origin: file.below(lines)})
		}
		offset += len(line)
		lines++
	}
	finish()
	return docs, nil
}

// isMarker reports whether a line starts with marker as a word of its own.
func isMarker(line []byte, marker string) bool {
	rest, found := bytes.CutPrefix(line, []byte(marker))
	return found && (len(rest) == 0 || rest[0] <= ' ')
}

// isBlank reports whether a line holds nothing but space and a comment.
func isBlank(line []byte) bool {
	line = bytes.TrimSpace(line)
	return len(line) == 0 || line[0] == '#'
}

// trimComments cuts blank and comment lines from the end.
func trimComments(text []byte) []byte {
	for {
		end := bytes.LastIndexByte(text, '\n')
		if end < 0 || !isBlank(text[end:]) {
			return text
		}
		text = text[:end]
	}
}

func (r *reader) splitDocument(doc span) ([]object, error) {
	if first := bytes.TrimSpace(doc.text)[0]; first != '{' && first != '[' {
		return r.splitYAML(doc)
	}
	objects, err := splitJSON(span{doc.origin, trimComments(doc.text)}, typeMeta{}, 0)
	if errors.Is(err, errNotJSON) {
		// YAML's flow style and JSON with comments start the same way.
		fromYAML, yamlErr := r.splitYAML(doc)
		if yamlErr == nil || errors.Is(yamlErr, errAliasBomb) || errors.Is(yamlErr, errTemplate) {
			return fromYAML, yamlErr
		}
	}
	return objects, err
}
