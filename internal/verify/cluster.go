package verify

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
)

// A Cluster is an [Input] that has been read. It is not safe for concurrent use.
type Cluster struct {
	in Input

	types       map[string]*instancetype.InstanceType
	catalogKeys map[string]bool
	pools       map[string]*constraints.Pool
	namespaces  map[string]*corev1.Namespace
	claims      map[string]*corev1.PersistentVolumeClaim
	volumes     map[string]*corev1.PersistentVolume
	classes     map[string]*storagev1.StorageClass
	csiNodes    map[string]*storagev1.CSINode
	// devices is nil without a matcher.
	devices *deviceObjects

	// pending is sorted by name.
	pending []*pod
	daemons []*daemon
	// existing holds running and launching nodes with their residents, sorted by name.
	existing []*node
	// samples are by pool. sizes and seenLabels keep what has been worked out from them.
	samples       map[string][]*sample
	sizes         map[build][2]amounts
	seenLabels    map[model.Offering]map[string]map[string]string
	staticPods    map[*corev1.Pod]*pod
	readsFeatures bool
	// places are by storage class.
	places       map[string][]*storagev1.CSIStorageCapacity
	localClasses []string
	quotas       []*quota
	rules        topologyRules
	offers       map[string][]*corev1.Node
}

// Read prepares an input for checking. It fails where the input itself makes no sense.
func Read(in Input) (*Cluster, error) {
	if err := in.Catalog.Validate(); err != nil {
		return nil, err
	}
	return read(in)
}

func read(in Input) (*Cluster, error) {
	c := &Cluster{in: in, offers: map[string][]*corev1.Node{}}
	c.rules.watching = map[clue][]int{}
	c.readCatalog()
	if err := c.readPools(); err != nil {
		return nil, err
	}
	var errs [8]error
	c.namespaces, errs[0] = index("Namespaces", in.Namespaces, metav1.Object.GetName)
	c.claims, errs[1] = index("Claims", in.Claims, fullName)
	c.volumes, errs[2] = index("Volumes", in.Volumes, metav1.Object.GetName)
	c.classes, errs[3] = index("StorageClasses", in.StorageClasses, metav1.Object.GetName)
	c.csiNodes, errs[4] = index("CSINodes", in.CSINodes, metav1.Object.GetName)
	_, errs[5] = index("Pods", in.Pods, fullName)
	_, errs[6] = index("DaemonSets", in.DaemonSets, fullName)
	_, errs[7] = index("Nodes", in.Nodes, metav1.Object.GetName)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	if err := c.readDeviceObjects(); err != nil {
		return nil, err
	}
	c.readSpace()
	c.readSamples()
	c.readDaemons()
	if err := c.readNodes(); err != nil {
		return nil, err
	}
	c.readPods()
	c.readQuotas()
	return c, nil
}

func (c *Cluster) readCatalog() {
	c.types = map[string]*instancetype.InstanceType{}
	c.catalogKeys = map[string]bool{}
	for i := range c.in.Catalog.InstanceTypes {
		t := &c.in.Catalog.InstanceTypes[i]
		c.types[t.Name] = t
		for key := range t.Labels {
			c.catalogKeys[key] = true
		}
		for _, offering := range t.Offerings {
			for key := range offering.Labels {
				c.catalogKeys[key] = true
			}
		}
	}
}

func (c *Cluster) readPools() error {
	if len(c.in.Pools) == 0 {
		c.in.Pools = c.in.Catalog.Pools()
	}
	c.pools = map[string]*constraints.Pool{}
	for i := range c.in.Pools {
		pool := &c.in.Pools[i]
		if c.pools[pool.Name] != nil {
			return fmt.Errorf("pool %q: name: is used twice", pool.Name)
		}
		c.pools[pool.Name] = pool
	}
	return nil
}

// readPods sorts the pods into pending ones and residents of the nodes.
func (c *Cluster) readPods() {
	nodes := nodesByName(c.existing)
	awaited := map[string][]*pod{}
	nominated := lo.Filter(c.in.Pods, func(p *corev1.Pod, _ int) bool {
		return p.Status.NominatedNodeName != "" && p.Spec.NodeName == "" && p.DeletionTimestamp == nil && !isFinished(p) && !c.in.asItIs
	})
	preempts := func(victim *corev1.Pod) func(*corev1.Pod) bool {
		return func(p *corev1.Pod) bool {
			return p.Status.NominatedNodeName == victim.Spec.NodeName && lo.FromPtr(p.Spec.Priority) > lo.FromPtr(victim.Spec.Priority)
		}
	}
	for _, object := range c.in.Pods {
		switch home := nodes[object.Spec.NodeName]; {
		case isFinished(object):
		case object.DeletionTimestamp != nil && lo.SomeBy(nominated, preempts(object)):
		case object.Spec.NodeName == "" && object.DeletionTimestamp == nil:
			p := c.readPod(object, pending)
			c.pending = append(c.pending, p)
			awaited[p.pinnedNode()] = append(awaited[p.pinnedNode()], p)
		case object.Spec.NodeName != "" && home != nil:
			home.residents = append(home.residents, c.readPod(object, bound))
		}
	}
	slices.SortFunc(c.pending, func(a, b *pod) int { return cmp.Compare(a.name, b.name) })
	for _, n := range c.existing {
		c.addDaemons(n, slices.Concat(n.residents, awaited[n.Name]))
	}
}

func index[T any, P interface {
	*T
	metav1.Object
}](field string, objects []P, name func(metav1.Object) string) (map[string]P, error) {
	byName := make(map[string]P, len(objects))
	for i, object := range objects {
		if object == nil {
			return nil, fmt.Errorf("%s[%d]: is nil", field, i)
		}
		if byName[name(object)] != nil {
			return nil, fmt.Errorf("%s[%d]: the name %q is used twice", field, i, name(object))
		}
		byName[name(object)] = object
	}
	return byName, nil
}

func namespaceOf(object metav1.Object) string {
	return cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
}

func fullName(object metav1.Object) string {
	return namespaceOf(object) + "/" + object.GetName()
}
