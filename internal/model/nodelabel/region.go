package nodelabel

import (
	"cmp"
	"regexp"
)

// A Cloud is one with a managed Kubernetes service.
type Cloud string

// The clouds whose labels are known.
const (
	AWS   Cloud = "aws"
	Azure Cloud = "azure"
	GCP   Cloud = "gcp"
)

var familyKeys = map[Cloud]string{
	AWS: "karpenter.k8s.aws/instance-family", Azure: "karpenter.azure.com/sku-family", GCP: "cloud.google.com/machine-family",
}

// FamilyKey returns the label for a type's family, which all of the cloud's types have, and no other's.
func (c Cloud) FamilyKey() string { return familyKeys[c] }

// zoneName finds the region in the name of a zone of AWS, Google Cloud or Azure.
var zoneName = regexp.MustCompile(`^(?:([a-z]{2}(?:-[a-z]+)+-\d)(?:[a-z]|-.+)|([a-z]+-[a-z]+\d+)-[a-z]|([a-z]{6,}\d?)-[123])$`)

// RegionOf returns the region that a zone's name tells, or "".
func RegionOf(zone string) string {
	if parts := zoneName.FindStringSubmatch(zone); parts != nil {
		return cmp.Or(parts[1:]...)
	}
	return ""
}
