package instancetype

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

func decodeYAML(data []byte) (*catalogFile, error) {
	if err := checkYAMLSize(data); err != nil {
		return nil, err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	var found *catalogFile
	for {
		var file *catalogFile
		err := decoder.Decode(&file)
		if file != nil {
			// A newer version explains unknown fields, so it is reported first.
			if err := refuseNewer(file.Version); err != nil {
				return nil, err
			}
		}
		mismatch, mismatched := errors.AsType[*yaml.TypeError](err)
		switch {
		case mismatched:
			return nil, describeMismatch(mismatch.Errors[0])
		case errors.Is(err, io.EOF) && found == nil:
			return nil, errors.New("is empty")
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			return nil, err
		case file != nil && found != nil:
			return nil, errors.New("has more than one YAML document")
		case file != nil:
			found = file
		}
	}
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

// checkYAMLSize bounds what decoding would cost: aliases repeat what they name, and each key is compared with its siblings.
func checkYAMLSize(data []byte) error {
	const limit = 4 * maxYAMLBytes
	anchored := map[*yaml.Node]int64{}
	var cost func(*yaml.Node) int64
	cost = func(node *yaml.Node) int64 {
		sum := int64(8+len(node.Value)) + anchored[node.Alias]
		if keys := int64(len(node.Content) / 2); node.Kind == yaml.MappingNode {
			sum += keys * keys
		}
		for _, child := range node.Content {
			sum = min(sum+cost(child), limit)
		}
		if node.Anchor != "" {
			anchored[node] = sum
		}
		return sum
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for total := int64(0); total < limit; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		total += cost(&document)
	}
	return fmt.Errorf("its aliases or keys expand beyond the limit of %d MiB", limit>>20)
}
