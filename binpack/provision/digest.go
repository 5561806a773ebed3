package provision

import (
	"fmt"
	"hash/maphash"
	"reflect"
)

// A digest tells whether the input of a search has changed since the last one, so that an idle cluster costs nothing.
type digest uint64

// digestOf covers every field of the structs, such as a Request and a Disruption, and so any that they gain.
// The order within a list makes no difference, as it makes none to a plan.
func (l *ledger) digestOf(structs ...any) digest {
	var sum uint64
	for _, s := range structs {
		for field, value := range reflect.ValueOf(s).Fields() {
			add := func(item reflect.Value) {
				sum += maphash.Comparable(l.seed, [2]uint64{maphash.String(l.seed, field.Name), maphash.Bytes(l.seed, encode(item))})
			}
			if value.Kind() != reflect.Slice {
				add(value)
				continue
			}
			for i := range value.Len() {
				add(value.Index(i))
			}
		}
	}
	return digest(sum)
}

// encode uses the protocol buffer form of Kubernetes' objects, which is quick and the same each time.
func encode(item reflect.Value) []byte {
	if object, ok := item.Interface().(interface{ Marshal() ([]byte, error) }); ok && !item.IsZero() {
		if encoded, err := object.Marshal(); err == nil {
			return encoded
		}
	}
	return fmt.Append(nil, item.Interface())
}
