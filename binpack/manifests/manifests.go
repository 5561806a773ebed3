// Package manifests reads Kubernetes files into what a packer takes, as the nodepack command does.
//
// It takes rendered charts, kustomize output and kubectl's dumps, in YAML or JSON. It makes the pods that controllers
// and well-known operators would make, and turns Karpenter's pools and node classes into pools.
// What it does not understand it reports in [Cluster.Warnings]. docs/manifests.md has the details.
package manifests

import (
	"io"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/manifest"
)

// Options say how to read. The zero value takes the files as they are, at the built-in prices.
type Options struct {
	// Catalog is what can be bought. Node classes and overlays are worked out against it, and it is not changed.
	Catalog *instancetype.Catalog
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Namespace is given to objects that have none. It defaults to "default".
	Namespace string
	// HPAMax sizes each autoscaled workload for its maximum.
	HPAMax bool
	// FromScratch takes running pods off their nodes and leaves the nodes out, but for those that cannot be replaced.
	FromScratch bool
	// KindFiles name files that say which pods your own operators' kinds make, in the form of docs/kinds.md.
	KindFiles []string
}

// A Cluster is what a set of files describes.
type Cluster struct {
	Request binpack.Request
	// Catalog and Pools are for [binpack.New]. The catalog has the prices of any NodeOverlays.
	// Where the files have no pools, they are the catalog's default ones. Nodes that belong to none form node groups, which come last.
	Catalog *instancetype.Catalog
	Pools   []constraints.Pool
	// Budgets are for [binpack.Disruption].
	Budgets []*policyv1.PodDisruptionBudget
	// Occasional says why a pending pod in the request is no steady load, such as "CronJob" or "hook", by "namespace/name".
	Occasional map[string]string
	Warnings   []Warning
}

// A Warning tells of something in the files that was passed over or had to be assumed.
type Warning struct {
	// Event is a constant that names the kind of warning. There is one warning for each.
	Event string
	// Message is a sentence for people, with a count and examples. Its wording may change.
	Message string
	// ChangesFigures is set if the true cost or pod count may differ from a plan's because of it.
	ChangesFigures bool
}

// Read reads files, folders and, for "-", [Options.Stdin]. An error names the file, the line, the object and the field.
func Read(paths []string, options Options) (*Cluster, error) {
	return readWith(manifest.Read, paths, options)
}

// ReadObjects is [Read] for objects that a client has fetched, such as Karpenter's NodePools and node classes.
// They may be typed or unstructured, and are not changed. Each must be one object, not a list, with its kind set.
func ReadObjects(objects []runtime.Object, options Options) (*Cluster, error) {
	return readWith(manifest.ReadObjects, objects, options)
}

func readWith[T any](reader func(T, manifest.Options) (*manifest.Cluster, error), input T, options Options) (*Cluster, error) {
	if options.Catalog == nil {
		options.Catalog = instancetype.Builtin()
	} else if err := options.Catalog.Validate(); err != nil {
		return nil, err
	}
	read, err := reader(input, manifest.Options(options))
	if err != nil {
		return nil, err
	}
	c := &Cluster{Request: read.Request, Catalog: read.Catalog, Pools: read.Pools, Budgets: read.Budgets, Occasional: read.Occasional}
	for _, w := range read.Warnings {
		c.Warnings = append(c.Warnings, Warning{Event: w.Event, Message: w.Message, ChangesFigures: w.ChangesFigures})
	}
	return c, nil
}
