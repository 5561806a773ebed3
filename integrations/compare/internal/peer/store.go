package peer

import (
	"context"
	"strconv"
	"sync"

	"github.com/awslabs/operatorpkg/object"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/cache/informertest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllertest"
)

// A store holds a cluster's objects, and tells the informers of each change. Objects in it are replaced, never changed.
type store struct {
	informers *informertest.FakeInformers

	mutex   sync.Mutex
	tables  map[schema.GroupVersionKind]map[client.ObjectKey]client.Object
	version int
}

// newStore returns a store in which these kinds can be watched.
func newStore(watched ...client.Object) *store {
	s := &store{informers: &informertest.FakeInformers{Scheme: scheme.Scheme}, tables: map[schema.GroupVersionKind]map[client.ObjectKey]client.Object{}}
	// The informers are made on first use, with no lock.
	for _, example := range watched {
		s.informer(example)
	}
	return s
}

func (s *store) informer(o client.Object) *controllertest.FakeInformer {
	return lo.Must(s.informers.FakeInformerFor(context.Background(), o))
}

func (s *store) get(kind schema.GroupVersionKind, key client.ObjectKey) client.Object {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.tables[kind][key]
}

// list returns the objects in no order, as an informer's cache does.
func (s *store) list(kind schema.GroupVersionKind) []client.Object {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return lo.Values(s.tables[kind])
}

// put takes over the object, and gives it a new version. If it has a version that is not the latest, put refuses it.
func (s *store) put(o client.Object) (accepted bool) {
	kind, key := object.GVK(o), client.ObjectKeyFromObject(o)
	s.mutex.Lock()
	old := s.tables[kind][key]
	if version := o.GetResourceVersion(); version != "" && (old == nil || old.GetResourceVersion() != version) {
		s.mutex.Unlock()
		return false
	}
	s.version++
	o.SetResourceVersion(strconv.Itoa(s.version))
	if s.tables[kind] == nil {
		s.tables[kind] = map[client.ObjectKey]client.Object{}
	}
	s.tables[kind][key] = o
	s.mutex.Unlock() // handlers read the store

	if old == nil {
		s.informer(o).Add(o)
	} else {
		s.informer(o).Update(old, o)
	}
	return true
}

func (s *store) remove(o client.Object) {
	s.mutex.Lock()
	delete(s.tables[object.GVK(o)], client.ObjectKeyFromObject(o))
	s.mutex.Unlock()
	s.informer(o).Delete(o)
}
