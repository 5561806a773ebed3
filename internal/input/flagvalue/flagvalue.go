// Package flagvalue parses the values of the flags that the command and the controller share.
package flagvalue

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

// The help for the flags of [ParseShare] and [ParseHeadroom].
const (
	ShareUsage    = "cap the share of CPUs on nodes with equal labels, as `KEY[,KEY]=FRACTION`; may be repeated"
	HeadroomUsage = "keep room for every workload to grow by this `percent`"
)

// ParseNumber reads a number of 0 or more, which may end in a percent sign.
func ParseNumber(text string) (number float64, percent, ok bool) {
	text, percent = strings.CutSuffix(strings.TrimSpace(text), "%")
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return number, percent, err == nil && number >= 0 && !math.IsInf(number, 0)
}

// A Share caps the fraction of the CPUs that nodes with equal labels may have.
type Share struct {
	Keys     []string
	Fraction float64
}

// ParseShare reads KEY[,KEY]=FRACTION.
func ParseShare(text string) (Share, error) {
	keys, value, found := strings.Cut(text, "=")
	if !found {
		return Share{}, errors.New("must be KEY[,KEY]=FRACTION, such as topology.kubernetes.io/zone=0.4")
	}
	fraction, percent, ok := ParseNumber(value)
	if percent {
		fraction /= 100
	}
	if !ok || fraction == 0 || fraction > 1 {
		return Share{}, fmt.Errorf("%q is not a fraction above 0 and at most 1, such as 0.4 or 40%%", value)
	}
	s := Share{Fraction: fraction}
	for key := range strings.SplitSeq(keys, ",") {
		if key = strings.TrimSpace(key); len(content.IsLabelKey(key)) > 0 {
			return Share{}, fmt.Errorf("%q is not the key of a label", key)
		}
		s.Keys = append(s.Keys, key)
	}
	return s, nil
}

// ParseHeadroom reads a percentage.
func ParseHeadroom(text string) (float64, error) {
	const most = 1000
	percent, _, ok := ParseNumber(text)
	if !ok || percent > most {
		return 0, fmt.Errorf("must be a percentage from 0 to %d, such as 20", most)
	}
	return percent, nil
}
