package nodelabel

import (
	"cmp"
	"regexp"
)

// zoneName finds the region in the name of a zone of AWS, Google Cloud or Azure.
var zoneName = regexp.MustCompile(`^(?:([a-z]{2}(?:-[a-z]+)+-\d)(?:[a-z]|-.+)|([a-z]+-[a-z]+\d+)-[a-z]|([a-z]{6,}\d?)-[123])$`)

// RegionOf returns the region that a zone's name tells, or "".
func RegionOf(zone string) string {
	if parts := zoneName.FindStringSubmatch(zone); parts != nil {
		return cmp.Or(parts[1:]...)
	}
	return ""
}
