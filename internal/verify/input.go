// Package verify checks a plan against its request.
//
// It is a second, plain reading of the scheduling rules. It repeats the compile step on purpose and shares no
// code with it or with the solver, so that one mistake cannot hide in both. It builds every node with its real
// labels, puts the pods on them, and asks of each pod what kube-scheduler would ask.
package verify

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// Input is all that a plan was made from. The fields mean what their namesakes in package binpack do.
type Input struct {
	Catalog    *instancetype.Catalog
	Pools      []constraints.Pool
	Limits     []constraints.Limit
	MinOptions int

	Pods           []*corev1.Pod
	DaemonSets     []*appsv1.DaemonSet
	Nodes          []*corev1.Node
	Launching      []Launch
	Unavailable    []Offering
	Namespaces     []*corev1.Namespace
	Claims         []*corev1.PersistentVolumeClaim
	Volumes        []*corev1.PersistentVolume
	StorageClasses []*storagev1.StorageClass
	CSINodes       []*storagev1.CSINode
	Devices        DeviceInput
	Groups         []Group
}

// An Offering names one way to buy an instance type.
type Offering struct {
	InstanceType, Zone, CapacityType string
}

// A Spec says what to launch.
type Spec struct {
	Pool string
	Offering
	Labels map[string]string
}

// A Launch is a node on its way.
type Launch struct {
	Name string
	Spec
}

// A Plan is what is checked. Pods are named "namespace/name".
type Plan struct {
	Cost, LowerBound float64
	Packings         []Packing
	Existing         []Assignment
	Unschedulable    []Unschedulable
	// RelaxedSpread lists the pods that get Kubernetes' own reading of spread.
	RelaxedSpread []string
	Order         []string
}

// A Packing is a set of equal new nodes.
type Packing struct {
	Spec
	Price   float64
	Options []Option
	// Nodes lists the pods of each node.
	Nodes [][]string
}

// An Option is an instance type that a packing may take. A Price of 0 is not checked, as a plan file may omit it.
type Option struct {
	InstanceType string
	Price        float64
}

// An Assignment is the pods placed on a running or launching node.
type Assignment struct {
	Node string
	Pods []string
}

// Unschedulable is a pod that is left out.
type Unschedulable struct {
	Pod, Reason string
}
