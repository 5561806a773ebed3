package nodeclass

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model/units"
)

// Kubelet holds the kubelet's settings, as every version of Karpenter's API spells them.
type Kubelet struct {
	MaxPods        int32               `json:"maxPods"`
	PodsPerCore    int32               `json:"podsPerCore"`
	KubeReserved   corev1.ResourceList `json:"kubeReserved"`
	SystemReserved corev1.ResourceList `json:"systemReserved"`
	EvictionHard   map[string]string   `json:"evictionHard"`

	// Only the hard threshold comes out of allocatable.
	EvictionSoft                Unused `json:"evictionSoft"`
	EvictionSoftGracePeriod     Unused `json:"evictionSoftGracePeriod"`
	EvictionMaxPodGracePeriod   Unused `json:"evictionMaxPodGracePeriod"`
	ClusterDNS                  Unused `json:"clusterDNS"`
	ContainerRuntime            Unused `json:"containerRuntime"`
	CPUCFSQuota                 Unused `json:"cpuCFSQuota"`
	ImageGCHighThresholdPercent Unused `json:"imageGCHighThresholdPercent"`
	ImageGCLowThresholdPercent  Unused `json:"imageGCLowThresholdPercent"`
}

var evictionSignals = map[corev1.ResourceName]string{
	corev1.ResourceMemory: "memory.available", corev1.ResourceEphemeralStorage: "nodefs.available",
}

// Validate returns an error that starts with the field at fault.
func (k *Kubelet) Validate() error {
	if min(k.MaxPods, k.PodsPerCore) < 0 {
		return errors.New("maxPods or podsPerCore: is negative")
	}
	for _, name := range slices.Sorted(maps.Keys(evictionSignals)) {
		if text, set := k.EvictionHard[evictionSignals[name]]; set {
			if _, err := threshold(name, text, 0); err != nil {
				return fmt.Errorf("evictionHard.%s: %w", evictionSignals[name], err)
			}
		}
	}
	return cmp.Or(units.CheckList("kubeReserved", k.KubeReserved), units.CheckList("systemReserved", k.SystemReserved))
}

// Or returns these settings with those of other where they are silent.
func (k Kubelet) Or(other Kubelet) Kubelet {
	k.MaxPods, k.PodsPerCore = cmp.Or(k.MaxPods, other.MaxPods), cmp.Or(k.PodsPerCore, other.PodsPerCore)
	if k.KubeReserved == nil {
		k.KubeReserved = other.KubeReserved
	}
	if k.SystemReserved == nil {
		k.SystemReserved = other.SystemReserved
	}
	if k.EvictionHard == nil {
		k.EvictionHard = other.EvictionHard
	}
	return k
}

// keeps returns the overhead of a resource once these settings have replaced the defaults.
func (k *Kubelet) keeps(name corev1.ResourceName, capacity int64, defaults reserve) int64 {
	kept := defaults
	if _, set := k.KubeReserved[name]; set {
		kept.kube = amountOf(k.KubeReserved, name)
	}
	if text, set := k.EvictionHard[evictionSignals[name]]; set && name != corev1.ResourceCPU {
		kept.eviction, _ = threshold(name, text, capacity-kept.lost)
	}
	return kept.lost + kept.kube + kept.eviction + amountOf(k.SystemReserved, name)
}

// threshold reads a quantity or a share of capacity. 100% turns the signal off.
func threshold(name corev1.ResourceName, text string, capacity int64) (int64, error) {
	fault := fmt.Errorf("%.40q is neither a quantity nor a percentage", text)
	digits, isShare := strings.CutSuffix(text, "%")
	if !isShare {
		quantity, err := units.Parse(text)
		if err != nil || units.Check(name, quantity) != nil {
			return 0, fault
		}
		return units.Amount(name, quantity), nil
	}
	percent, err := strconv.ParseFloat(digits, 64)
	if err != nil || !(percent >= 0 && percent <= 100) {
		return 0, fault
	}
	return int64(math.Ceil(float64(capacity) * math.Mod(percent, 100) / 100)), nil
}
