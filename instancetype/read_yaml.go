package instancetype

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodepack/nodepack/internal/input/decode"
)

func decodeYAML(data []byte) (*catalogFile, error) {
	if err := decode.CheckYAML(data); err != nil {
		return nil, err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	var file *catalogFile
	var err error
	// Empty documents may come first.
	for file == nil && err == nil {
		err = decoder.Decode(&file)
	}
	// A newer version explains unknown fields, so it is reported first.
	if file != nil {
		err = cmp.Or(refuseNewer(file.Version), err)
	}
	if mismatch, ok := errors.AsType[*yaml.TypeError](err); ok {
		return nil, describeMismatch(mismatch.Errors[0])
	}
	return file, err
}

// describeMismatch rewords the YAML decoder's message, which names Go types and quotes the file's text unescaped.
func describeMismatch(message string) error {
	if field, _, ok := strings.Cut(message, " not found in type "); ok {
		message = field + " is unknown"
	} else if value, _, ok := strings.Cut(message, " into "); ok {
		message = strings.Replace(value, "cannot unmarshal !!", "a YAML ", 1) + " does not belong here"
	}
	escaped := strconv.Quote(message)
	return fmt.Errorf("%.300s", strings.ReplaceAll(escaped[1:len(escaped)-1], `\"`, `"`))
}
