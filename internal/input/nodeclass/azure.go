package nodeclass

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// AKSSpec is the spec of an AKSNodeClass.
type AKSSpec struct {
	OSDiskSizeGB int32  `json:"osDiskSizeGB"`
	MaxPods      int32  `json:"maxPods"`
	ImageFamily  string `json:"imageFamily"`
	FIPSMode     string `json:"fipsMode"`

	// These may draw a warning.
	Kubelet  map[string]Unused `json:"kubelet"`
	GPU      *Unused           `json:"gpu"`
	LocalDNS struct {
		Mode             string `json:"mode"`
		VnetDNSOverrides Unused `json:"vnetDNSOverrides"`
		KubeDNSOverrides Unused `json:"kubeDNSOverrides"`
	} `json:"localDNS"`

	Security map[string]Unused `json:"security"`

	ArtifactStreaming struct {
		Enabled bool `json:"enabled"`
	} `json:"artifactStreaming"`
	ImageVersion  Unused `json:"imageVersion"`
	LinuxOSConfig Unused `json:"linuxOSConfig"`
	Tags          Unused `json:"tags"`
	VNETSubnetID  Unused `json:"vnetSubnetID"`
}

// harmlessAKSKubelet lists the kubelet's settings that leave allocatable as it is.
var harmlessAKSKubelet = []string{
	"allowedUnsafeSysctls", "containerLogMaxFiles", "containerLogMaxSize", "cpuCFSQuota", "cpuCFSQuotaPeriod", "cpuManagerPolicy",
	"failSwapOn", "imageGCHighThresholdPercent", "imageGCLowThresholdPercent", "podPidsLimit", "topologyManagerPolicy",
}

// overlayPods is the pod limit on the overlay network, which is the provider's default.
const overlayPods = 250

// Class returns an error that starts with the field of the spec that is at fault.
func (s *AKSSpec) Class() (*Class, error) {
	const labelOSSKU = "kubernetes.azure.com/os-sku"
	if min(s.OSDiskSizeGB, s.MaxPods) < 0 {
		return nil, errors.New("osDiskSizeGB or maxPods: is negative")
	}
	c := &Class{Kubelet: Kubelet{MaxPods: cmp.Or(s.MaxPods, overlayPods)}, onAKS: true, disk: int64(s.OSDiskSizeGB) * gibibyte}
	switch family := cmp.Or(s.ImageFamily, "Ubuntu"); {
	case strings.HasPrefix(family, "Ubuntu"):
		c.Labels, c.linux = map[string]string{labelOSSKU: "Ubuntu"}, true
	case strings.HasPrefix(family, "Azure"):
		c.Labels, c.linux = map[string]string{labelOSSKU: family}, true
	case strings.HasPrefix(family, "Windows"):
		c.Labels, c.image.windows = map[string]string{labelOSSKU: family}, true
		c.Requirements = append(c.Requirements, In(corev1.LabelArchStable, "amd64"))
		c.Unmodelled = append(c.Unmodelled, "the reserves of imageFamily "+family)
		if build := amiFamilies[strings.ToLower(family)].windowsBuild; build != "" {
			c.Labels[corev1.LabelWindowsBuild] = build
		}
	default:
		return nil, fmt.Errorf("imageFamily: %.40q is no Ubuntu, Azure Linux or Windows image", family)
	}
	if s.FIPSMode == "FIPS" {
		c.Labels["kubernetes.azure.com/fips_enabled"] = "true"
	}
	if s.ArtifactStreaming.Enabled {
		c.Requirements = append(c.Requirements, In(corev1.LabelArchStable, "amd64"))
	}
	set := map[string]bool{
		"gpu": s.GPU != nil, "localDNS.mode": s.LocalDNS.Mode == "Required", "security": len(s.Security) > 0,
		"no maxPods, which is taken to be 250 but is 30 on a node subnet": s.MaxPods == 0,
	}
	for key := range s.Kubelet {
		set["kubelet."+key] = !slices.Contains(harmlessAKSKubelet, key)
	}
	c.noteUnmodelled(set)
	return c, nil
}

var (
	// refusedOnAKS matches the sizes that the provider never launches: confidential ones, and those with constrained CPUs.
	refusedOnAKS = regexp.MustCompile(`^Standard_([DE]C|[A-Z]+\d+-\d)`)
	// azureSeries finds "NC", "ads" and "_v4" in "Standard_NC24ads_A100_v4".
	azureSeries = regexp.MustCompile(`^Standard_([A-Z]+)[\d-]+([a-z]*).*?(_[vV]\d+)?(?:_Promo)?$`)
)

// narrowToAKS keeps a pool to the sizes that the provider launches, and lets its pods choose a mode.
func narrowToAKS(pool *constraints.Pool, catalog *instancetype.Catalog) {
	const labelMode = "kubernetes.azure.com/mode"
	refused := lo.FilterMap(catalog.InstanceTypes, func(t instancetype.InstanceType, _ int) (string, bool) {
		return t.Name, refusedOnAKS.MatchString(t.Name)
	})
	if len(refused) > 0 {
		pool.Requirements = append(pool.Requirements,
			constraints.Requirement{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpNotIn, Values: refused})
	}
	if pool.Labels[labelMode] == "" {
		pool.Requirements = append(pool.Requirements, In(labelMode, "user", "system"))
	}
}

// aksMemory returns what the provider takes a size to keep. It still has the brackets that AKS used before Kubernetes 1.29.
func aksMemory(t *instancetype.InstanceType) int64 {
	_, overhead := instancetype.Machine{MemoryMiB: amountOf(t.Capacity, corev1.ResourceMemory) / mebibyte, KubernetesMinor: 28}.AKS()
	return amountOf(overhead, corev1.ResourceMemory)
}

// WithAKSLabels returns the catalog with the labels that Azure's Karpenter provider gives its nodes, and plain AKS does not.
func WithAKSLabels(catalog *instancetype.Catalog) *instancetype.Catalog {
	return cluster.Edited(catalog, func(t *instancetype.InstanceType) {
		parts := azureSeries.FindStringSubmatch(t.Name)
		if parts == nil {
			return
		}
		t.Labels = labels.Merge(labels.Set{"karpenter.azure.com/sku-series": strings.Join(parts[1:], "")}, t.Labels)
		for j, o := range t.Offerings {
			t.Offerings[j].Labels = labels.Merge(labels.Set{
				"karpenter.azure.com/placement-scope":       lo.Ternary(o.Zone == "", "regional", "zonal"),
				"karpenter.azure.com/sku-storage-ultra-ssd": "false",
				"kubernetes.azure.com/scalesetpriority":     lo.Ternary(o.CapacityType == instancetype.Spot, "spot", "regular"),
			}, o.Labels)
		}
	})
}
