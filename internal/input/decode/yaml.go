package decode

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

const (
	// A YAML parser needs many times the text's size in memory.
	maxYAMLBytes = 16 << 20
	// maxWeight is above every limit on what YAML expands to. Sums stop there, so that they cannot overflow.
	maxWeight = 4 * maxYAMLBytes
)

// CheckYAML refuses text, which is not JSON, unless it is one YAML document that is cheap to decode.
func CheckYAML(text []byte) error {
	if len(text) > maxYAMLBytes {
		return fmt.Errorf("is not valid JSON, and is larger than the limit of %d MiB for YAML", maxYAMLBytes>>20)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for found := false; ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && found:
			return nil
		case errors.Is(err, io.EOF):
			return errors.New("is empty")
		case err != nil:
			return err
		case document.Content[0].Tag == "!!null":
			continue
		case found:
			return errors.New("has more than one YAML document")
		}
		found = true
		if whole, _, loop := Weigh(&document, decodingCost); loop != nil {
			return fmt.Errorf("line %d: an alias contains itself", loop.Line)
		} else if whole >= maxWeight {
			return fmt.Errorf("its aliases or keys expand beyond the limit of %d MiB", maxWeight>>20)
		}
	}
}

// decodingCost allows for a decoder that compares each key with its siblings.
func decodingCost(node *yaml.Node) int64 {
	if keys := int64(len(node.Content) / 2); node.Kind == yaml.MappingNode {
		return 8 + keys*keys
	}
	return int64(8 + len(node.Value))
}

// Weigh sums the weights of a document's nodes as if its aliases were expanded, and the part that they add.
// Loop is an alias that contains itself, if there is one.
func Weigh(document *yaml.Node, weight func(*yaml.Node) int64) (whole, aliased int64, loop *yaml.Node) {
	anchored := map[*yaml.Node]int64{}
	var walk func(*yaml.Node) int64
	walk = func(node *yaml.Node) int64 {
		repeated, known := anchored[node.Alias]
		if node.Alias != nil && !known {
			loop = node
		}
		aliased += repeated
		sum := weight(node) + repeated
		for _, child := range node.Content {
			sum = min(sum+walk(child), maxWeight)
		}
		if node.Anchor != "" {
			anchored[node] = sum
		}
		return sum
	}
	whole = walk(document)
	return whole, aliased, loop
}
