package prices

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/instancetype"
)

const azureLabelPrefix = "karpenter.azure.com/sku-"

// azureSKU is an entry of the Resource SKUs list.
type azureSKU struct {
	ResourceType, Name string
	LocationInfo       []struct {
		Location string
		Zones    []string
	}
	Capabilities []struct{ Name, Value string }
	Restrictions []struct {
		Type            string
		Values          []string
		RestrictionInfo struct{ Zones []string }
	}
}

// azureAMDGPU matches the sizes whose GPUs are AMD's, which the list does not say.
var azureAMDGPU = regexp.MustCompile(`_(MI300X|V620|V710)_|^Standard_NV\d+as_v4$`)

func (im *Importer) addAzureSKU(sku *azureSKU) error {
	if sku.ResourceType != "virtualMachines" {
		return nil
	}
	text, figure := map[string]string{}, map[string]float64{}
	for _, capability := range sku.Capabilities {
		text[capability.Name] = strings.ToLower(capability.Value)
		if slices.Contains([]string{"vCPUs", "vCPUsAvailable", "MemoryGB", "GPUs", "MaxDataDiskCount"}, capability.Name) {
			value, err := strconv.ParseFloat(capability.Value, 64)
			if err != nil || !(value >= 0 && value <= maxFigure) {
				return fmt.Errorf("%.100q: capabilities: %s: %.100q is not a size", sku.Name, capability.Name, capability.Value)
			}
			figure[capability.Name] = value
		}
	}
	// A constrained size, such as E64-16s, runs fewer CPUs than it lists.
	cpus := int64(cmp.Or(figure["vCPUsAvailable"], figure["vCPUs"]))
	arch := map[string]string{"x64": "amd64", "arm64": "arm64"}[text["CpuArchitectureType"]]
	s := azureSizeNamed(sku.Name, arch, cpus, int64(figure["MemoryGB"]*1024))
	s.noSpot = text["LowPriorityCapable"] == "false"
	s.volumeLimits = volumeLimit("disk.csi.azure.com", int64(figure["MaxDataDiskCount"]))
	s.labels[azureLabelPrefix+"storage-premium-capable"] = strconv.FormatBool(text["PremiumIO"] == "true")
	s.labels[azureLabelPrefix+"networking-accelerated"] = strconv.FormatBool(text["AcceleratedNetworkingEnabled"] == "true")
	s.addAzureGPUs(sku.Name, int64(figure["GPUs"]))
	im.addAzurePlaces(sku)
	return im.addSize(sku.Name, s)
}

func (s *size) addAzureGPUs(name string, gpus int64) {
	s.labels[azureLabelPrefix+"gpu-count"] = strconv.FormatInt(gpus, 10)
	if gpus > 0 {
		maker, device := "nvidia", nvidiaGPU
		if azureAMDGPU.MatchString(name) {
			maker, device = "amd", amdGPU
		}
		s.labels[azureLabelPrefix+"gpu-manufacturer"], s.devices = maker, map[corev1.ResourceName]int64{device: gpus}
	}
}

func (im *Importer) addAzurePlaces(sku *azureSKU) {
	for _, info := range sku.LocationInfo {
		region := strings.ToLower(info.Location)
		im.regions[region] = true
		if len(info.Zones) == 0 && !sku.restricted(region, "") {
			im.addPlace(sku.Name, place{region: region})
		}
		for _, zone := range info.Zones {
			if !sku.restricted(region, zone) {
				im.addPlace(sku.Name, place{region: region, zone: region + "-" + zone})
			}
		}
	}
}

func (sku *azureSKU) restricted(region, zone string) bool {
	for _, r := range sku.Restrictions {
		here := slices.ContainsFunc(r.Values, func(value string) bool { return strings.EqualFold(value, region) })
		if here && (r.Type == "Location" || slices.Contains(r.RestrictionInfo.Zones, zone)) {
			return true
		}
	}
	return false
}

var (
	// azureName splits "Standard_E64-16pds_v5" into the family "E", the features "pds" and the version "5".
	azureName = regexp.MustCompile(`^[A-Za-z]+_([A-Z])[A-Z]*[\d-]+([a-z]*).*?(?:_[vV](\d+))?(?:_Promo)?$`)
	// azureGPUName finds the "A100" of "Standard_NC24ads_A100_v4".
	azureGPUName = regexp.MustCompile(`^Standard_N[^_]*_([A-Z]+\d+[A-Z]*)_v\d+$`)
)

// aksRefuses reports whether a size is under the 2 CPUs and 3.5 GiB that Azure's Karpenter provider asks of an AKS node.
func aksRefuses(t *instancetype.InstanceType) bool {
	return t.Capacity.Cpu().MilliValue() < 2000 || t.Capacity.Memory().Value() < 3584<<20
}

func azureSizeNamed(name, arch string, cpus, memoryMiB int64) *size {
	labels := map[string]string{
		corev1.LabelOSStable:        "linux",
		azureLabelPrefix + "name":   name,
		azureLabelPrefix + "cpu":    strconv.FormatInt(cpus, 10),
		azureLabelPrefix + "memory": strconv.FormatInt(memoryMiB, 10),
	}
	for _, fact := range []string{"cpu", "memory"} {
		labels["kubernetes.azure.com/sku-"+fact] = labels[azureLabelPrefix+fact]
	}
	if parts := azureGPUName.FindStringSubmatch(name); parts != nil {
		labels[azureLabelPrefix+"gpu-name"] = parts[1]
	}
	arm := false
	if parts := azureName.FindStringSubmatch(name); parts != nil {
		labels[azureLabelPrefix+"family"], labels[azureLabelPrefix+"version"] = parts[1], cmp.Or(parts[3], "1")
		arm = strings.Contains(parts[2], "p")
	}
	labels[corev1.LabelArchStable] = cmp.Or(arch, archOf(arm))
	return &size{machine: instancetype.Machine{CPUs: cpus, MemoryMiB: memoryMiB}, labels: labels}
}

// azurePrice is an entry of the Retail Prices list.
type azurePrice struct {
	ArmSkuName, ArmRegionName, SkuName, ProductName string
	ServiceName, Type, UnitOfMeasure, CurrencyCode  string
	EffectiveStartDate, EffectiveEndDate            string
	RetailPrice                                     float64
}

// azureOtherProduct matches products that are listed under a size's name and are not a plain Linux machine.
var azureOtherProduct = regexp.MustCompile(`(?i)\bWin(dows)?\b|Cloud ?Services|Dedicated ?Host`)

func (im *Importer) addAzurePrice(row *azurePrice) error {
	// A reservation also says "1 Hour", but prices its whole term.
	if row.ServiceName != "Virtual Machines" || row.Type != "Consumption" || row.UnitOfMeasure != "1 Hour" ||
		row.ArmSkuName == "" || strings.HasSuffix(row.SkuName, "Low Priority") || azureOtherProduct.MatchString(row.ProductName) {
		return nil
	}
	p := price{
		place: place{region: strings.ToLower(row.ArmRegionName)}, capacityType: instancetype.OnDemand,
		amount: row.RetailPrice, currency: row.CurrencyCode,
	}
	if strings.HasSuffix(row.SkuName, "Spot") {
		p.capacityType = instancetype.Spot
	}
	var err error
	if p.since, err = parseTime("effectiveStartDate", row.EffectiveStartDate); err != nil {
		return err
	}
	until, err := parseTime("effectiveEndDate", row.EffectiveEndDate)
	if err != nil || p.since.After(im.options.Now) {
		return err
	}
	if !until.IsZero() && until.Before(im.options.Now) {
		p.standing = lapsed
	}
	return im.addListPrice(row.ArmSkuName, p)
}
