package compile

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/internal/model/units"
)

// Keys are bytes that are equal only for values that every rule reads alike. They let 150,000 separate
// pod objects be compiled as the few hundred workloads that they are.

func appendStrings(key []byte, values ...string) []byte {
	for _, value := range values {
		key = append(binary.AppendUvarint(key, uint64(len(value))), value...)
	}
	return key
}

func appendInts[T int | int32 | int64](key []byte, values ...T) []byte {
	key = binary.AppendUvarint(key, uint64(len(values)))
	for _, value := range values {
		key = binary.AppendVarint(key, int64(value))
	}
	return key
}

func appendBool(key []byte, value bool) []byte {
	if value {
		return append(key, 1)
	}
	return append(key, 0)
}

func appendMap(key []byte, values map[string]string) []byte {
	key = appendInts(key, len(values))
	if len(values) == 0 {
		return key
	}
	keys := make([]string, 0, 8)
	for k := range values {
		keys = append(keys, k)
	}
	slices.Sort(keys)
	for _, k := range keys {
		key = appendStrings(key, k, values[k])
	}
	return key
}

// A message is an API type with its generated protobuf encoding, which sorts map keys.
type message interface {
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
}

func appendMessage(key []byte, m message) []byte {
	size := m.Size()
	key = slices.Grow(appendInts(key, size), size)
	// The generated code fails only on quantities and times, which these messages do not hold.
	_, _ = m.MarshalToSizedBuffer(key[len(key) : len(key)+size])
	return key[:len(key)+size]
}

func appendTolerations(key []byte, tolerations []corev1.Toleration) []byte {
	key = appendInts(key, len(tolerations))
	for i := range tolerations {
		t := &tolerations[i]
		key = appendStrings(key, t.Key, string(t.Operator), t.Value, string(t.Effect))
	}
	return key
}

func appendQuantity(key []byte, quantity *resource.Quantity) []byte {
	value := quantity.AsApproximateFloat64()
	switch {
	case value > 0 && value < 1e15:
		return binary.LittleEndian.AppendUint64(append(key, 1), uint64(quantity.MilliValue()))
	case value > 0 && value <= units.Max:
		return binary.LittleEndian.AppendUint64(append(key, 2), uint64(quantity.Value()))
	default:
		return binary.LittleEndian.AppendUint64(append(key, 3), math.Float64bits(value))
	}
}

func appendResources(key []byte, list corev1.ResourceList) []byte {
	key = binary.AppendUvarint(key, uint64(len(list)))
	if len(list) == 0 {
		return key
	}
	// Two look-ups cost less than ranging over a map and sorting, and most lists hold nothing else.
	rest := len(list)
	for _, name := range [...]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if quantity, has := list[name]; has {
			key, rest = appendQuantity(key, &quantity), rest-1
		} else {
			key = append(key, 0)
		}
	}
	if rest > 0 {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			quantity := list[name]
			key = appendQuantity(appendStrings(key, string(name)), &quantity)
		}
	}
	return key
}

// numberOf numbers keys in the order in which they are first seen.
func numberOf(numbers map[string]int, key []byte) int {
	number, known := numbers[string(key)]
	if !known {
		number = len(numbers)
		numbers[string(key)] = number
	}
	return number
}
