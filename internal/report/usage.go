package report

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
)

// amounts are resources in cores, bytes or pieces: exact enough to show, never to decide a fit.
type amounts map[corev1.ResourceName]float64

func amountsOf(list corev1.ResourceList) amounts {
	a := make(amounts, len(list))
	for name, quantity := range list {
		a[name] = quantity.AsFloat64Slow() // the same for every spelling of a quantity
	}
	return a
}

func (a amounts) add(other amounts) {
	for name, amount := range other {
		a[name] += amount
	}
}

// per divides a in place.
func (a amounts) per(n int) amounts {
	for name := range a {
		a[name] = ratio(a[name], float64(n))
	}
	return a
}

// names lists CPU and memory, then the other resources in alphabetical order.
func (a amounts) names() []corev1.ResourceName {
	first := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}
	rest := slices.DeleteFunc(slices.Sorted(maps.Keys(a)), func(name corev1.ResourceName) bool { return slices.Contains(first, name) })
	return append(first, rest...)
}

func ratio(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return part / whole
}

// Usage says where a packing's capacity goes.
type Usage struct {
	// Fullest is the resource of which requests take the largest part of what is allocatable.
	Fullest   corev1.ResourceName           `json:"fullest"`
	Resources map[corev1.ResourceName]Split `json:"resources"`
}

// A Split divides the capacity of one resource into fractions that add up to 1.
type Split struct {
	Pods       float64 `json:"pods"`
	DaemonSets float64 `json:"daemonSets"`
	Reserve    float64 `json:"reserve"`
	Waste      float64 `json:"waste"`
}

// utilisation is the requested part of what is allocatable.
func (s Split) utilisation() float64 { return ratio(s.Pods+s.DaemonSets, 1-s.Reserve) }

// parts returns the four fractions in order, rounded so that they add up to total.
func (s Split) parts(total float64, decimals int) []float64 {
	return apportion([]float64{s.Pods, s.DaemonSets, s.Reserve, s.Waste}, total, decimals)
}

func usageOf(resources binpack.Resources) Usage {
	capacity, allocatable := amountsOf(resources.Capacity), amountsOf(resources.Allocatable)
	pods, daemonSets := amountsOf(resources.Pods), amountsOf(resources.DaemonSets)
	usage := Usage{Fullest: corev1.ResourceCPU, Resources: map[corev1.ResourceName]Split{}}
	fullest := 0.0
	for _, name := range capacity.names() {
		if capacity[name] <= 0 {
			continue
		}
		used := pods[name] + daemonSets[name]
		exact := Split{pods[name], daemonSets[name], capacity[name] - allocatable[name], max(0, allocatable[name]-used)}
		parts := exact.parts(1, 6)
		usage.Resources[name] = Split{parts[0], parts[1], parts[2], parts[3]}
		if utilisation := ratio(used, allocatable[name]); utilisation > fullest {
			usage.Fullest, fullest = name, utilisation
		}
	}
	return usage
}

// notable lists the resources that are worth a line: CPU, memory, the fullest, and others that pods request.
func (u Usage) notable() []corev1.ResourceName {
	notable := amounts{u.Fullest: 1}
	for name, split := range u.Resources {
		if split.Pods > 0 && name != corev1.ResourcePods {
			notable[name] = 1
		}
	}
	return notable.names()
}
