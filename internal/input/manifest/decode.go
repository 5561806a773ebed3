package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/nodepack/nodepack/internal/input/decode"
)

// An entry is a decoded object.
type entry struct {
	origin
	id    Workload
	value metav1.Object
	// ignored lists the faults of fields that were passed over.
	ignored []error
}

func (e *entry) errorf(format string, args ...any) error {
	err := fmt.Errorf("%s: %w", e.id, fmt.Errorf(format, args...))
	if e.file == "" {
		return err
	}
	return e.origin.errorf("%w", err)
}

// decode returns nil for an object of a kind that is not read.
func (r *reader) decode(o object) (*entry, error) {
	if o.Kind == "" && (o.HasMetadata || o.HasItems) {
		return nil, o.errorf("kind: is missing")
	}
	k, isRead := r.lookup(o.typeMeta)
	if !isRead {
		return nil, nil //nolint:nilnil // Not an error.
	}
	if o.Kind == kindPod && r.podCount.Add(1) > maxPods {
		return nil, o.errorf("%w", errTooManyPods)
	}
	if len(o.text) > maxObjectBytes {
		return nil, o.errorf("%s: %w", o.Kind, errObjectTooLarge)
	}
	value, ignored, err := unmarshal(o.text, k)
	e := &entry{origin: o.origin, value: value, ignored: ignored}
	if err != nil {
		// Decoding may have stopped before the name.
		var named struct {
			Metadata struct{ Name, Namespace, GenerateName string }
		}
		_ = json.Unmarshal(o.text, &named)
		e.id = r.identify(o.Kind, k, named.Metadata.Namespace, cmp.Or(named.Metadata.Name, named.Metadata.GenerateName))
		return nil, e.errorf("%w", err)
	}
	e.id = r.identify(o.Kind, k, e.value.GetNamespace(), e.value.GetName())
	if e.id.Name == "" && e.value.GetGenerateName() == "" {
		return nil, o.errorf("%s: metadata.name: is missing", o.Kind)
	}
	if k.partial {
		e.ignored = nil
	}
	if custom, ok := e.value.(*operatorObject); ok {
		custom.typeMeta, custom.text = o.typeMeta, canonical(o.text)
	}
	e.value.SetNamespace(e.id.Namespace)
	e.value.SetManagedFields(nil)
	return e, e.complete(o.typeMeta)
}

// unmarshal also returns the faults of fields that it passed over.
func unmarshal(text []byte, k kind) (value metav1.Object, ignored []error, err error) {
	err = decode.Guarded(text, func(text []byte) (err error) {
		value = k.empty()
		ignored, err = strictjson.UnmarshalStrict(withGroupsAsAnnotations(text), value)
		return err
	})
	return value, ignored, err
}

func (r *reader) identify(kindName string, k kind, namespace, name string) Workload {
	if k.clusterWide {
		return Workload{Kind: kindName, Name: name}
	}
	return Workload{kindName, cmp.Or(namespace, r.Namespace), name}
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// warnOfFields warns once for each field of a kind. A newer cluster's additions to status are of no concern.
func (r *reader) warnOfFields(e *entry) {
	for _, fault := range e.ignored {
		var field strictjson.FieldError
		if !errors.As(fault, &field) || strings.HasPrefix(field.FieldPath(), "status.") {
			continue
		}
		topic := warnUnknownField
		if strings.HasPrefix(fault.Error(), "duplicate") {
			topic = warnRepeatedKey
		}
		r.warnOfField(topic, e, field.FieldPath())
	}
	e.ignored = nil
}

func (r *reader) warnOfField(t topic, e *entry, path string) {
	key := e.id.Kind + " " + listIndex.ReplaceAllString(path, "")
	r.warnings.addOnce(t, key, func() string { return fmt.Sprintf("%s in %s (%s)", path, e.id, e.origin) })
}
