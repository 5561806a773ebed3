package decode

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"sigs.k8s.io/yaml"
)

// Strict decodes JSON or one YAML document, as kubectl reads it, into a T. Names match the JSON tags in any case,
// and an unknown field is an error. An error names the line or the field.
func Strict[T any](text []byte) (value T, err error) {
	if !json.Valid(text) {
		if err := CheckYAML(text); err != nil {
			return value, err
		}
		if text, err = yaml.YAMLToJSONStrict(text); err != nil {
			return value, err
		}
	}
	if string(text) == "null" {
		return value, errors.New("starts with an empty document")
	}
	err = Guarded(text, func(text []byte) error {
		value = *new(T)
		return KnownFields(text, &value)
	})
	return value, err
}

// KnownFields is [json.Unmarshal] with an error for an unknown field.
func KnownFields[T any](text []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// Describe puts an error of a JSON decoder in the file's terms, with the line if it is given the file's text.
// Any other error, and nil, it returns as it is.
func Describe(err error, text []byte) error {
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return fmt.Errorf("holds a JSON %.100s, not %s", mismatch.Value, typeInWords(mismatch.Type))
		}
		offset, err = mismatch.Offset, fmt.Errorf("%s: a JSON %.100s does not belong here", mismatch.Field, mismatch.Value)
	}
	if offset == 0 || text == nil {
		return err
	}
	return fmt.Errorf("line %d: %w", 1+bytes.Count(text[:min(offset, int64(len(text)))], []byte("\n")), err)
}
