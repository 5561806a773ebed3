package nodeclass

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/ec2"
	"github.com/nodepack/nodepack/internal/model/units"
)

// EC2Spec is the spec of an EC2NodeClass, or of the AWSNodeTemplate that came before it.
type EC2Spec struct {
	AMIFamily        string `json:"amiFamily"`
	AMISelectorTerms []struct {
		Alias        string `json:"alias"`
		ID           Unused `json:"id"`
		Name         Unused `json:"name"`
		Owner        Unused `json:"owner"`
		SSMParameter Unused `json:"ssmParameter"`
		Tags         Unused `json:"tags"`
	} `json:"amiSelectorTerms"`
	BlockDeviceMappings []blockDevice `json:"blockDeviceMappings"`
	InstanceStorePolicy string        `json:"instanceStorePolicy"`
	Kubelet             Kubelet       `json:"kubelet"`
	ConnectionTracking  *Unused       `json:"connectionTracking"`
	SubnetSelectorTerms *Unused       `json:"subnetSelectorTerms"`
	SubnetSelector      *Unused       `json:"subnetSelector"`

	// These draw a warning.
	CapacityReservationSelectorTerms []Unused `json:"capacityReservationSelectorTerms"`
	CPUOptions                       struct {
		NestedVirtualization string `json:"nestedVirtualization"`
	} `json:"cpuOptions"`
	LaunchTemplate         string   `json:"launchTemplate"`
	NetworkInterfaces      []Unused `json:"networkInterfaces"`
	PlacementGroupSelector *Unused  `json:"placementGroupSelector"`
	UserData               string   `json:"userData"`

	AMISelector                Unused `json:"amiSelector"`
	APIVersion                 Unused `json:"apiVersion"`
	AssociatePublicIPAddress   Unused `json:"associatePublicIPAddress"`
	Context                    Unused `json:"context"`
	DetailedMonitoring         Unused `json:"detailedMonitoring"`
	InstanceProfile            Unused `json:"instanceProfile"`
	IPPrefixCount              Unused `json:"ipPrefixCount"`
	Kind                       Unused `json:"kind"`
	MetadataOptions            Unused `json:"metadataOptions"`
	Role                       Unused `json:"role"`
	SecurityGroupSelector      Unused `json:"securityGroupSelector"`
	SecurityGroupSelectorTerms Unused `json:"securityGroupSelectorTerms"`
	Tags                       Unused `json:"tags"`
}

type blockDevice struct {
	DeviceName string `json:"deviceName"`
	RootVolume bool   `json:"rootVolume"`
	EBS        struct {
		VolumeSize               resource.Quantity `json:"volumeSize"`
		DeleteOnTermination      Unused            `json:"deleteOnTermination"`
		Encrypted                Unused            `json:"encrypted"`
		IOPS                     Unused            `json:"iops"`
		KMSKeyID                 Unused            `json:"kmsKeyID"`
		SnapshotID               Unused            `json:"snapshotID"`
		Throughput               Unused            `json:"throughput"`
		VolumeInitializationRate Unused            `json:"volumeInitializationRate"`
		VolumeType               Unused            `json:"volumeType"`
	} `json:"ebs"`
}

// EC2Status is what Karpenter has found for a class's selectors.
type EC2Status struct {
	Subnets []struct {
		Zone   string `json:"zone"`
		ZoneID string `json:"zoneID"`
	} `json:"subnets"`
	AMIs []struct {
		Requirements []constraints.Requirement `json:"requirements"`
	} `json:"amis"`
	CapacityReservations []Unused `json:"capacityReservations"`
}

type amiFamily struct {
	image
	// device holds ephemeral storage. For a custom image it is the last that is mapped.
	device, windowsBuild string
}

const windowsDisk = 50 * gibibyte

var (
	windowsImage = image{reserveFollowsPods: true, windows: true, pods: 110}
	// amiFamilies are in lower case, as aliases have them.
	amiFamilies = map[string]amiFamily{
		"al2":          {device: "/dev/xvda"},
		"al2023":       {device: "/dev/xvda"},
		"ubuntu":       {device: "/dev/sda1"},
		"custom":       {},
		"bottlerocket": {image: image{reserveFollowsPods: true, ignoresPodsPerCore: true}, device: "/dev/xvdb"},
		"windows2019":  {windowsImage, "/dev/sda1", "10.0.17763"},
		"windows2022":  {windowsImage, "/dev/sda1", "10.0.20348"},
		"windows2025":  {windowsImage, "/dev/sda1", "10.0.26100"},
	}
	// nodeSettings finds, in a boot script or a NodeConfig, words that may change a node's size, labels or taints.
	nodeSettings = regexp.MustCompile(`(?i)max-?pods|pods-?per-?core|(kube|system)-?reserved|eviction-?hard|node-?labels|taints|` +
		`local-?(storage|disks)|huge-?pages`)
)

// Class returns an error that starts with the field of the spec that is at fault.
func (s *EC2Spec) Class(status EC2Status) (*Class, error) {
	name, field := strings.ToLower(s.AMIFamily), "amiFamily"
	for i, term := range s.AMISelectorTerms {
		if name == "" && term.Alias != "" {
			name, _, _ = strings.Cut(strings.ToLower(term.Alias), "@")
			field = fmt.Sprintf("amiSelectorTerms[%d].alias", i)
		}
	}
	family, known := amiFamilies[cmp.Or(name, "al2")]
	if !known {
		return nil, fmt.Errorf("%s: %.40q is none of AL2, AL2023, Bottlerocket, Windows2019, Windows2022, Windows2025 and Custom", field, name)
	}
	if err := s.Kubelet.Validate(); err != nil {
		return nil, fmt.Errorf("kubelet.%w", err)
	}
	c := &Class{Kubelet: s.Kubelet, image: family.image, linux: name != "custom" && !family.windows}
	var err error
	if c.disk, err = s.disk(family); err != nil {
		return nil, err
	}
	switch s.InstanceStorePolicy {
	case "RAID0":
		c.prefersInstanceStore = new(int64)
	case "":
	default:
		return nil, fmt.Errorf("instanceStorePolicy: must be RAID0, not %.40q", s.InstanceStorePolicy)
	}
	if family.windows {
		c.Labels = map[string]string{corev1.LabelWindowsBuild: family.windowsBuild}
		c.Requirements = append(c.Requirements, In(corev1.LabelArchStable, "amd64"))
	}
	if name == "al2023" {
		c.Requirements = append(c.Requirements, notIn(ec2.LabelPrefix+"family", "a1"))
	}
	if s.ConnectionTracking != nil {
		c.Requirements = append(c.Requirements, In(ec2.LabelPrefix+"hypervisor", "nitro"))
	}
	c.SelectsSubnets = s.SubnetSelectorTerms != nil || s.SubnetSelector != nil
	c.noteUnmodelled(map[string]bool{
		"capacityReservationSelectorTerms": len(s.CapacityReservationSelectorTerms) > 0,
		"cpuOptions.nestedVirtualization":  s.CPUOptions.NestedVirtualization == "enabled",
		"launchTemplate":                   s.LaunchTemplate != "",
		"networkInterfaces":                len(s.NetworkInterfaces) > 0,
		"placementGroupSelector":           s.PlacementGroupSelector != nil,
		"userData":                         nodeSettings.MatchString(s.UserData),
	})
	status.applyTo(c)
	return c, nil
}

func notIn(key string, values ...string) constraints.Requirement {
	return constraints.Requirement{Key: key, Operator: corev1.NodeSelectorOpNotIn, Values: values}
}

// disk returns the size of the volume that holds ephemeral storage, or 0 if the class does not set it.
func (s *EC2Spec) disk(family amiFamily) (int64, error) {
	mappings := s.BlockDeviceMappings
	i := slices.IndexFunc(mappings, func(d blockDevice) bool { return d.RootVolume && !d.EBS.VolumeSize.IsZero() })
	if i < 0 && family.device == "" {
		i = len(mappings) - 1
	} else if i < 0 {
		i = slices.IndexFunc(mappings, func(d blockDevice) bool { return d.DeviceName == family.device })
	}
	if i < 0 {
		return 0, nil
	}
	return diskBytes(fmt.Sprintf("blockDeviceMappings[%d].ebs.volumeSize", i), mappings[i].EBS.VolumeSize)
}

func diskBytes(field string, size resource.Quantity) (int64, error) {
	if err := units.Check(corev1.ResourceEphemeralStorage, size); err != nil {
		return 0, fmt.Errorf("%s: %w", field, err)
	}
	bytes := units.Amount(corev1.ResourceEphemeralStorage, size)
	if bytes > 0 && bytes < 1e9 {
		return 0, fmt.Errorf("%s: %s is under 1G; it needs a unit, as in 100Gi", field, &size)
	}
	return bytes, nil
}

func (s EC2Status) applyTo(c *Class) {
	for _, subnet := range s.Subnets {
		if c.Zones == nil {
			c.Zones = map[string]string{}
		}
		c.Zones[subnet.Zone] = subnet.ZoneID
	}
	delete(c.Zones, "")
	// A node can be launched only where there is an image for its architecture.
	var architectures []string
	for _, arch := range []string{"amd64", "arm64"} {
		for _, ami := range s.AMIs {
			if !slices.ContainsFunc(ami.Requirements, func(r constraints.Requirement) bool {
				return r.Key == corev1.LabelArchStable && !r.Matches(arch, true)
			}) {
				architectures = append(architectures, arch)
				break
			}
		}
	}
	if len(architectures) == 1 {
		c.Requirements = append(c.Requirements, In(corev1.LabelArchStable, architectures...))
	}
	c.noteUnmodelled(map[string]bool{"status.capacityReservations": len(s.CapacityReservations) > 0})
}

// notInAutoMode are the older families that its user guide does not list. New ones are taken to be added as they come.
var notInAutoMode = strings.Fields("a1 c1 c3 d2 dl1 f1 h1 hpc7g i2 m1 m2 m3 p3 r3 t1 vt1 x1 x1e")

// AutoModeSpec is the part of EKS Auto Mode's NodeClass that bears on a plan.
type AutoModeSpec struct {
	EphemeralStorage struct {
		Size resource.Quantity `json:"size"`
	} `json:"ephemeralStorage"`
	SubnetSelectorTerms              *Unused  `json:"subnetSelectorTerms"`
	CapacityReservationSelectorTerms []Unused `json:"capacityReservationSelectorTerms"`
	PlacementGroupSelector           *Unused  `json:"placementGroupSelector"`
	AdvancedCompute                  *Unused  `json:"advancedCompute"`
}

// Class returns an error that starts with the field of the spec that is at fault.
func (s *AutoModeSpec) Class(status EC2Status) (*Class, error) {
	disk, err := diskBytes("ephemeralStorage.size", s.EphemeralStorage.Size)
	disk = cmp.Or(disk, 80*gibibyte)
	c := &Class{
		Labels: map[string]string{"eks.amazonaws.com/compute-type": "auto"},
		Requirements: []constraints.Requirement{
			notIn(ec2.LabelPrefix+"cpu", "1"), notIn(ec2.LabelPrefix+"size", "nano", "micro", "small"),
			notIn(ec2.LabelPrefix+"family", notInAutoMode...),
		},
		SelectsSubnets: s.SubnetSelectorTerms != nil,
		image:          image{reserveFollowsPods: true, mostPods: 110}, linux: true, disk: disk, prefersInstanceStore: &disk,
	}
	c.noteUnmodelled(map[string]bool{
		"capacityReservationSelectorTerms": len(s.CapacityReservationSelectorTerms) > 0,
		"placementGroupSelector":           s.PlacementGroupSelector != nil,
		"advancedCompute":                  s.AdvancedCompute != nil,
	})
	status.applyTo(c)
	return c, err
}
