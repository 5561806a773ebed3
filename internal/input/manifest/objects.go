package manifest

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime"
)

// ReadObjects is [Read] for objects that are in memory. It does not change them.
func ReadObjects(objects []runtime.Object, options Options) (*Cluster, error) {
	r, err := newReader(options)
	if err != nil {
		return nil, err
	}
	var all []object
	for i, given := range objects {
		at := origin{item: i + 1}
		// JSON is what another module's types, such as Karpenter's, have in common with ours.
		text, err := json.Marshal(given)
		if err != nil {
			return nil, at.errorf("%w", err)
		}
		o := object{span: span{at, text}}
		if json.Unmarshal(text, &o.head) != nil || o.Kind == "" {
			return nil, at.errorf("kind: is missing")
		}
		all = append(all, o)
	}
	if err := r.take(all); err != nil {
		return nil, err
	}
	return r.cluster()
}
