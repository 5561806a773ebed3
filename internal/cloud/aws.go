package cloud

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/ec2"
)

// awsType is an entry of describe-instance-types.
type awsType struct {
	InstanceType          string
	Hypervisor            string
	SupportedUsageClasses []string
	VCpuInfo              struct{ DefaultVCpus int64 }
	MemoryInfo            struct{ SizeInMiB int64 }
	ProcessorInfo         struct {
		SupportedArchitectures []string
		Manufacturer           string
	}
	GpuInfo             struct{ Gpus []awsDevice }
	NeuronInfo          struct{ NeuronDevices []awsDevice }
	InstanceStorageInfo struct {
		TotalSizeInGB int64
		NvmeSupport   string
		Disks         []awsDevice
	}
	EbsInfo struct {
		MaximumEbsAttachments int64
		AttachmentLimitType   string
	}
	NetworkInfo struct {
		MaximumNetworkInterfaces, Ipv4AddressesPerInterface int64
		DefaultNetworkCardIndex                             int64
		NetworkCards                                        []struct{ NetworkCardIndex, MaximumNetworkInterfaces int64 }
	}
}

type awsDevice struct {
	Name, Manufacturer string
	Count              int64
	MemoryInfo         struct{ SizeInMiB int64 }
}

func (im *Importer) addAWSType(t *awsType) error {
	facts := ec2.Type{
		Name: t.InstanceType, CPUs: t.VCpuInfo.DefaultVCpus, MemoryMiB: t.MemoryInfo.SizeInMiB,
		CPUMaker: labelValue(t.ProcessorInfo.Manufacturer), Hypervisor: t.Hypervisor,
	}
	switch architectures := t.ProcessorInfo.SupportedArchitectures; {
	case slices.Contains(architectures, "x86_64"):
		facts.Arch = "amd64"
	case slices.Contains(architectures, "arm64"):
		facts.Arch = "arm64"
	default:
		im.notes.add("left out, as they do not run 64-bit Linux", t.InstanceType)
		return nil
	}
	devices := map[corev1.ResourceName]int64{}
	for _, gpu := range t.GpuInfo.Gpus {
		facts.GPUs, facts.GPUMemoryMiB = facts.GPUs+gpu.Count, gpu.MemoryInfo.SizeInMiB
		facts.GPUMaker, facts.GPUName = labelValue(gpu.Manufacturer), labelValue(gpu.Name)
		if name, ok := map[string]corev1.ResourceName{"nvidia": nvidiaGPU, "amd": amdGPU, "habana": "habana.ai/gaudi"}[facts.GPUMaker]; ok {
			devices[name] += gpu.Count
		}
	}
	for _, neuron := range t.NeuronInfo.NeuronDevices {
		devices["aws.amazon.com/neuron"] += neuron.Count
	}
	if t.InstanceStorageInfo.NvmeSupport != "unsupported" {
		facts.LocalNVMeGB = t.InstanceStorageInfo.TotalSizeInGB
	}

	s := awsSize(facts)
	s.devices = devices
	s.noSpot = len(t.SupportedUsageClasses) > 0 && !slices.Contains(t.SupportedUsageClasses, "spot")
	s.machine.Interfaces, s.machine.AddressesPerInterface = t.podInterfaces(), t.NetworkInfo.Ipv4AddressesPerInterface
	if s.machine.Interfaces == 0 || s.machine.AddressesPerInterface == 0 {
		return fmt.Errorf("%.100q: NetworkInfo: lacks the limits that decide the number of pods", t.InstanceType)
	}
	s.volumeLimits = volumeLimit(ec2.EBSDriver, t.volumes(facts.GPUs))
	return im.addSize(t.InstanceType, s)
}

// podInterfaces counts those of the default network card, the only one that the VPC CNI uses.
func (t *awsType) podInterfaces() int64 {
	for _, card := range t.NetworkInfo.NetworkCards {
		if card.NetworkCardIndex == t.NetworkInfo.DefaultNetworkCardIndex {
			return card.MaximumNetworkInterfaces
		}
	}
	return t.NetworkInfo.MaximumNetworkInterfaces
}

// volumes falls back on the general rules for exports from before AWS listed each type's limit.
func (t *awsType) volumes(gpus int64) int64 {
	const xenAttachments = 40
	if t.Hypervisor == "xen" {
		return ec2.VolumeLimit(xenAttachments, false, 0)
	}
	general := ec2.SharedAttachments - gpus
	for _, disks := range t.InstanceStorageInfo.Disks {
		general -= disks.Count
	}
	return ec2.VolumeLimit(cmp.Or(t.EbsInfo.MaximumEbsAttachments, general), t.EbsInfo.AttachmentLimitType != "dedicated", t.podInterfaces())
}

var gravitonName = regexp.MustCompile(`^(a1|[a-z]+\d+g[a-z]*)\.`)

func awsSizeNamed(name, arch string, cpus, memoryMiB int64) *size {
	return awsSize(ec2.Type{Name: name, Arch: cmp.Or(arch, archOf(gravitonName.MatchString(name))), CPUs: cpus, MemoryMiB: memoryMiB})
}

func awsSize(facts ec2.Type) *size {
	return &size{
		machine: instancetype.Machine{CPUs: facts.CPUs, MemoryMiB: facts.MemoryMiB, Graviton: facts.Arch == "arm64"},
		labels:  facts.Labels(),
	}
}

func archOf(arm bool) string {
	if arm {
		return "arm64"
	}
	return "amd64"
}

func labelValue(name string) string { return strings.ToLower(strings.ReplaceAll(name, " ", "-")) }

// awsOffering is an entry of describe-instance-type-offerings.
type awsOffering struct{ InstanceType, LocationType, Location string }

func (im *Importer) addAWSOffering(o *awsOffering) error {
	switch o.LocationType {
	case "availability-zone":
		im.addPlace(o.InstanceType, awsPlace(o.Location))
	case "region":
		im.addPlace(o.InstanceType, place{region: o.Location})
	default:
		return fmt.Errorf("LocationType: %.100q does not give zone names; use --location-type availability-zone", o.LocationType)
	}
	return nil
}

// awsPlace takes a Local Zone as a region of its own, as the price list does.
func awsPlace(zone string) place {
	return place{region: strings.TrimRight(zone, "abcdefghijklmnopqrstuvwxyz"), zone: zone}
}

// awsSpotPrice is an entry of describe-spot-price-history.
type awsSpotPrice struct{ InstanceType, AvailabilityZone, ProductDescription, SpotPrice, Timestamp string }

func (im *Importer) addAWSSpotPrice(row *awsSpotPrice) error {
	if !strings.HasPrefix(row.ProductDescription, "Linux/UNIX") {
		return nil
	}
	amount, err := strconv.ParseFloat(row.SpotPrice, 64)
	if err != nil {
		return fmt.Errorf("SpotPrice: %.100q is not a number", row.SpotPrice)
	}
	since, err := parseTime("Timestamp", row.Timestamp)
	if err != nil {
		return err
	}
	return im.addListPrice(row.InstanceType, price{place: awsPlace(row.AvailabilityZone), capacityType: instancetype.Spot, amount: amount, since: since})
}

// awsProduct is an entry of get-products.
type awsProduct struct {
	Product struct{ Attributes map[string]string }
	Terms   struct {
		OnDemand map[string]struct {
			PriceDimensions map[string]struct {
				Unit         string
				PricePerUnit map[string]string
			}
		}
	}
}

func (im *Importer) addAWSProduct(p *awsProduct) error {
	attributes := p.Product.Attributes
	// The same type is also listed with licences, on dedicated hosts, as a reservation and on Outposts.
	for key, plain := range map[string]string{
		"operatingSystem": "Linux", "tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used",
		"marketoption": "OnDemand", "operation": "RunInstances", "licenseModel": "No License required",
	} {
		if value, ok := attributes[key]; ok && value != plain {
			return nil
		}
	}
	if attributes["instanceType"] == "" || attributes["locationType"] == "AWS Outposts" {
		return nil
	}
	for _, term := range p.Terms.OnDemand {
		for _, dimension := range term.PriceDimensions {
			if dimension.Unit != "Hrs" && dimension.Unit != "Hours" {
				continue
			}
			for currency, text := range dimension.PricePerUnit {
				amount, err := strconv.ParseFloat(text, 64)
				if err != nil {
					return fmt.Errorf("pricePerUnit: %.100q is not a number", text)
				}
				found := price{place: place{region: attributes["regionCode"]}, capacityType: instancetype.OnDemand, amount: amount, currency: currency}
				if err := im.addListPrice(attributes["instanceType"], found); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
