// Command gen writes the table of EC2 types from public sources:
//
//	go run ./internal/model/ec2/gen DESCRIPTIONS KARPENTER_PROVIDER_AWS EBS_CSI_DRIVER > types.csv && mv types.csv internal/model/ec2
//
// DESCRIPTIONS is a JSON object of DescribeInstanceTypes entries by name, such as moto's ec2/resources/instance_types.json.
// The other two are the folders of those projects. Set ec2.PriceDate to the date in the provider's price table.
package main

import (
	"cmp"
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/ec2"
)

// siblings serves families that are newer than the descriptions. Each has the CPUs, memory and local disks of the
// family named here, size for size. Their clock speed, EBS bandwidth and EFAs differ, and stay unknown.
var siblings = map[string]string{
	"c8ib": "c8i", "c8in": "c8i", "c8ine": "c8i", "c9g": "c8g", "c9gd": "c8gd",
	"m8ib": "m8i", "m8in": "m8i", "m8ine": "m8i", "m8idb": "m8id", "m8idn": "m8id", "m9g": "m8g", "m9gd": "m8gd",
	"r8ib": "r8i", "r8in": "r8i", "r8idb": "r8id", "r8idn": "r8id",
}

// A source is a generated Go table: for each type, the groups of a pattern that follow its quoted name.
type source map[string][]string

func readSource(path, pattern string) source {
	rows := source{}
	for _, match := range regexp.MustCompile(`"([\w-]+\.[\w-]+)":\s+`+pattern).FindAllStringSubmatch(string(lo.Must(os.ReadFile(path))), -1) {
		rows[match[1]] = match[2:]
	}
	if len(rows) == 0 {
		log.Fatalf("%s: has no rows of the form %s", path, pattern)
	}
	return rows
}

func integer(text string) int64 { return lo.Must(strconv.ParseInt(text, 10, 64)) }

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: gen DESCRIPTIONS KARPENTER_PROVIDER_AWS EBS_CSI_DRIVER")
	}
	var descriptions map[string]ec2.Description
	lo.Must0(json.Unmarshal(lo.Must(os.ReadFile(os.Args[1])), &descriptions))
	providers := filepath.Join(os.Args[2], "pkg/providers")
	prices := readSource(filepath.Join(providers, "pricing/zz_generated.pricing_aws.go"), `([\d.]+),`)
	bandwidths := readSource(filepath.Join(providers, "instancetype/zz_generated.bandwidth.go"), `(\d+),`)
	networks := readSource(filepath.Join(providers, "instancetype/zz_generated.vpclimits.go"),
		`(?s)\{.*?IPv4PerInterface:\s+(\d+).*?IsTrunkingCompatible:\s+(\w+).*?BranchInterface:\s+(\d+).*?MaximumNetworkInterfaces:\s+(\d+)`)
	attachments := readSource(filepath.Join(os.Args[3], "pkg/cloud/limits/volume_limits_table.go"), `\{(\d+), "(\w+)"\}`)

	var types []ec2.Type
	for name, price := range prices {
		d, ok := describe(descriptions, name, networks)
		if !ok {
			log.Printf("%s has a price and no description", name)
			continue
		}
		if limit := attachments[name]; limit != nil {
			d.EbsInfo.MaximumEbsAttachments, d.EbsInfo.AttachmentLimitType = integer(limit[0]), limit[1]
		}
		t := d.Type()
		t.Price = lo.Must(strconv.ParseFloat(price[0], 64))
		if network := networks[name]; network != nil && network[1] == "true" {
			t.PodENIs = integer(network[2])
		}
		if bandwidth := bandwidths[name]; bandwidth != nil {
			t.NetworkMbps = integer(bandwidth[0])
		}
		if strings.HasSuffix(family(name), "8gn") && strings.HasSuffix(name, "48xl") || strings.HasSuffix(name, "8gn.48xlarge") {
			t.EBSMbps = 120_000 // as the provider's manual has it; the descriptions give half
		}
		if t.Arch != "" && t.Price > 0 {
			types = append(types, t)
		}
	}
	slices.SortFunc(types, func(a, b ec2.Type) int {
		return cmp.Or(cmp.Compare(family(a.Name), family(b.Name)), cmp.Compare(a.CPUs, b.CPUs), cmp.Compare(a.MemoryMiB, b.MemoryMiB),
			cmp.Compare(a.Name, b.Name))
	})
	lo.Must0(ec2.WriteTable(os.Stdout, types))
}

func family(name string) string { return strings.Split(name, ".")[0] }

func describe(descriptions map[string]ec2.Description, name string, networks source) (ec2.Description, bool) {
	if d, ok := descriptions[name]; ok {
		return d, true
	}
	d, ok := descriptions[siblings[family(name)]+strings.TrimPrefix(name, family(name))]
	network := networks[name]
	if network == nil && strings.HasPrefix(name, "c9g") {
		network = networks["m"+name[1:]] // The provider's table lacks c9g, which holds as many pods as m9g.
	}
	if !ok || network == nil {
		return d, false
	}
	d.InstanceType, d.ProcessorInfo.SustainedClockSpeedInGhz, d.EbsInfo.EbsOptimizedSupport = name, 0, ""
	d.NetworkInfo.NetworkCards, d.NetworkInfo.EfaInfo.MaximumEfaInterfaces = nil, 0
	d.NetworkInfo.Ipv4AddressesPerInterface, d.NetworkInfo.MaximumNetworkInterfaces = integer(network[0]), integer(network[3])
	return d, true
}
