// Package manifest turns Kubernetes files, as people have them, into a packing request.
//
// Files are cut into objects, which are decoded on all cores and gathered in an inventory. The package then
// stands in for the cluster: it makes the pods that controllers would make, admits them as the
// API server would, and provides the claims that do not exist yet.
package manifest

import (
	"cmp"
	"fmt"
	"io"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// Options say how to read. The zero value takes the files as they are.
type Options struct {
	// Catalog is what can be bought. Without it, pools do not get what depends on instance types.
	Catalog *instancetype.Catalog
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Namespace is given to objects that have none. It defaults to "default".
	Namespace string
	// HPAMax sizes each autoscaled workload for its HorizontalPodAutoscaler's maximum.
	HPAMax bool
	// FromScratch takes running pods off their nodes and leaves the nodes out of the request.
	// Nodes that cannot be replaced stay, with their pods.
	FromScratch bool
	// KindFiles hold more rows for the table of operators' kinds.
	KindFiles []string
}

// A Cluster is what a set of files describes.
type Cluster struct {
	Request binpack.Request
	Pools   []constraints.Pool
	// PoolsAreDefault is set if the files have none, so that the catalog's serve.
	PoolsAreDefault bool
	// NodeGroups lists the pools that come after those, and are formed of nodes that belong to none.
	NodeGroups []NodeGroup
	// Staying lists the nodes that are in the request in spite of [Options.FromScratch].
	Staying []Stay
	// Siblings gives, for a workload whose new pods are larger than its template, the running pod that shows it.
	Siblings map[Workload]string
	// Catalog is that of the options, with the prices of any NodeOverlays.
	Catalog *instancetype.Catalog
	Budgets []*policyv1.PodDisruptionBudget
	// Nodes are those in the files. Unlike the request's, they are kept under [Options.FromScratch].
	Nodes []*corev1.Node
	// Workloads gives the owner of each pod in the request, by "namespace/name".
	Workloads map[string]Workload
	// Occasional says why a pending pod is no steady load, such as "CronJob" or "hook", by "namespace/name".
	// Such pods are in the request.
	Occasional map[string]string
	// Ranges has the bounds of each autoscaled workload, and Recommended what VerticalPodAutoscalers recommend, by container.
	Ranges      map[Workload]Range
	Recommended map[Workload]map[string]corev1.ResourceList
	// Unread counts the objects that may make pods and gave none, because they were not understood.
	Unread []Unread
	// Objects counts all objects in the files, of kinds that matter or not.
	Objects  int
	Warnings []Warning
}

// Unread counts the objects of one type that were not understood.
type Unread struct {
	Kind, APIVersion string
	Objects          int
}

// A Workload is the topmost known controller of a pod, or the pod itself.
type Workload struct {
	Kind, Namespace, Name string
}

func (w Workload) String() string {
	if w.Namespace == "" {
		return w.Kind + " " + w.Name
	}
	return w.Kind + " " + w.Namespace + "/" + w.Name
}

// Read reads files, folders and, for "-", standard input. An error names the file, the line and the field.
func Read(paths []string, options Options) (*Cluster, error) {
	r, err := newReader(options)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if err := r.readPath(path); err != nil {
			return nil, err
		}
	}
	if r.objects == 0 && len(paths) > 0 {
		return nil, fmt.Errorf("%s: holds no Kubernetes object", lo.Ternary(len(paths) == 1 && paths[0] != "-", paths[0], "the input"))
	}
	return r.cluster()
}

func newReader(options Options) (*reader, error) {
	options.Namespace = cmp.Or(options.Namespace, corev1.NamespaceDefault)
	r := &reader{Options: options, bytesLeft: maxInputBytes, byName: map[Workload]*entry{}, unread: map[typeMeta]int{}}
	return r, r.readKinds()
}

// cluster builds the result from all that was read.
func (r *reader) cluster() (*Cluster, error) {
	r.settle()
	c := &Cluster{
		Budgets:     all[*policyv1.PodDisruptionBudget](r),
		Nodes:       all[*corev1.Node](r),
		Workloads:   map[string]Workload{},
		Occasional:  map[string]string{},
		Siblings:    map[Workload]string{},
		Recommended: map[Workload]map[string]corev1.ResourceList{},
		Objects:     r.objects,
	}
	s, err := r.fillPools(c)
	if err != nil {
		return nil, err
	}
	if err := r.fillRequest(c, s); err != nil {
		return nil, err
	}
	if err := cmp.Or(s.finish(c), r.readRecommendations(c)); err != nil {
		return nil, err
	}
	c.Warnings, c.Unread = r.warnings.list(), r.listUnread()
	return c, nil
}
