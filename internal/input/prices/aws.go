package prices

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/ec2"
)

func (im *Importer) addAWSType(d *ec2.Description) error {
	facts := d.Type()
	if facts.Arch == "" {
		im.notes.add("left out, as they do not run 64-bit Linux", facts.Name)
		return nil
	}
	if facts.Interfaces == 0 || facts.AddressesPerInterface == 0 {
		return fmt.Errorf("%.100q: NetworkInfo: lacks the limits that decide the number of pods", facts.Name)
	}
	known, _ := ec2.Lookup(facts.Name) // EC2's API tells neither of these.
	facts.PodENIs, facts.NetworkMbps = known.PodENIs, known.NetworkMbps
	s := awsSize(facts)
	s.noSpot = len(d.SupportedUsageClasses) > 0 && !slices.Contains(d.SupportedUsageClasses, "spot")
	return im.addSize(facts.Name, s)
}

var gravitonName = regexp.MustCompile(`^(a1|[a-z]+\d+g[a-z]*)\.`)

func awsSizeNamed(name, arch string, cpus, memoryMiB int64) *size {
	facts, _ := ec2.Lookup(name)
	facts.Arch, facts.CPUs, facts.MemoryMiB = cmp.Or(arch, archOf(gravitonName.MatchString(name))), cpus, memoryMiB
	return awsSize(facts)
}

func awsSize(facts ec2.Type) *size {
	return &size{
		machine: instancetype.Machine{
			CPUs: facts.CPUs, MemoryMiB: facts.MemoryMiB, Graviton: facts.Arch == "arm64",
			Interfaces: facts.Interfaces, AddressesPerInterface: facts.AddressesPerInterface,
		},
		labels: facts.Labels(), devices: facts.ExtendedResources(), volumeLimits: volumeLimit(ec2.EBSDriver, facts.Volumes),
	}
}

func archOf(arm bool) string {
	if arm {
		return "arm64"
	}
	return "amd64"
}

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

// isPlainLinux is false for the same type with licences, on dedicated hosts, as a reservation and on Outposts.
func isPlainLinux(attributes map[string]string) bool {
	for key, plain := range plainLinux {
		if value, ok := attributes[key]; ok && value != plain {
			return false
		}
	}
	return attributes["instanceType"] != "" && attributes["locationType"] != "AWS Outposts"
}

var plainLinux = map[string]string{
	"operatingSystem": "Linux", "tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used",
	"marketoption": "OnDemand", "operation": "RunInstances", "licenseModel": "No License required",
}

func (im *Importer) addAWSProduct(p *awsProduct) error {
	attributes := p.Product.Attributes
	if !isPlainLinux(attributes) {
		return nil
	}
	im.sketchAWSSize(attributes["instanceType"], attributes["vcpu"], attributes["memory"])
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
