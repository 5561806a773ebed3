package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"sigs.k8s.io/yaml"
)

// WriteJSON writes a value as indented JSON that is safe to print.
func WriteJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(InertJSON(w))
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func writeYAML[T any](w io.Writer, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	// YAML reads no surrogate pairs, and its writer escapes by itself the characters that would need one.
	if data, err = yaml.JSONToYAML(escapeInvisible(data, '\uffff')); err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}

// InertJSON returns a writer for whole JSON values. It escapes the characters that JSON allows in a string and a terminal may obey.
func InertJSON(out io.Writer) io.Writer { return inertJSON{out} }

type inertJSON struct{ out io.Writer }

func (w inertJSON) Write(value []byte) (int, error) {
	_, err := w.out.Write(escapeInvisible(value, unicode.MaxRune))
	return len(value), err
}

// escapeInvisible escapes the invisible characters up to last that encoding/json leaves as they are.
func escapeInvisible(data []byte, last rune) []byte {
	invisible := func(r rune) bool { return r >= 0x7f && r <= last && !strconv.IsGraphic(r) }
	var out []byte
	for {
		at := bytes.IndexFunc(data, invisible)
		if at < 0 {
			return append(out, data...)
		}
		r, width := utf8.DecodeRune(data[at:])
		out, data = append(out, data[:at]...), data[at+width:]
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
}
