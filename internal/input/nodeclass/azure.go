package nodeclass

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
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

	ArtifactStreaming Unused `json:"artifactStreaming"`
	ImageVersion      Unused `json:"imageVersion"`
	LinuxOSConfig     Unused `json:"linuxOSConfig"`
	Security          Unused `json:"security"`
	Tags              Unused `json:"tags"`
	VNETSubnetID      Unused `json:"vnetSubnetID"`
}

// harmlessAKSKubelet lists the kubelet's settings that leave allocatable as it is.
var harmlessAKSKubelet = []string{
	"allowedUnsafeSysctls", "containerLogMaxFiles", "containerLogMaxSize", "cpuCFSQuota", "cpuCFSQuotaPeriod", "cpuManagerPolicy",
	"failSwapOn", "imageGCHighThresholdPercent", "imageGCLowThresholdPercent", "podPidsLimit", "topologyManagerPolicy",
}

// Class returns an error that starts with the field of the spec that is at fault.
func (s *AKSSpec) Class() (*Class, error) {
	const labelOSSKU = "kubernetes.azure.com/os-sku"
	if min(s.OSDiskSizeGB, s.MaxPods) < 0 {
		return nil, errors.New("osDiskSizeGB or maxPods: is negative")
	}
	c := &Class{Kubelet: Kubelet{MaxPods: s.MaxPods}, image: image{reserveFollowsPods: true}, disk: int64(s.OSDiskSizeGB) * gibibyte}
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
	set := map[string]bool{"gpu": s.GPU != nil, "localDNS.mode": s.LocalDNS.Mode == "Required"}
	for key := range s.Kubelet {
		set["kubelet."+key] = !slices.Contains(harmlessAKSKubelet, key)
	}
	c.noteUnmodelled(set)
	return c, nil
}
