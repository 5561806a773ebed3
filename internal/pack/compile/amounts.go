package compile

import (
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model/units"
)

// describeAmount returns text such as "cpu 1.5". A resource always has the same unit, so that two figures compare by eye.
// Bytes are rounded down, so that a request of the room that is named fits.
func describeAmount(name corev1.ResourceName, amount int64) string {
	figure, unit := float64(amount), ""
	switch {
	case name == corev1.ResourceCPU:
		figure /= 1000
	case units.InBytes(name):
		figure, unit = math.Floor(figure/(1<<30)*1e3)/1e3, "Gi"
	}
	return string(name) + " " + strconv.FormatFloat(figure, 'f', -1, 64) + unit
}

// times and plus saturate.
func times(amount int64, n int) int64 {
	if n > 0 && amount > 2*units.Max/int64(n) {
		return 2 * units.Max
	}
	return amount * int64(n)
}

func plus(a, b int64) int64 { return min(a+b, 2*units.Max) }

func addTo(total, amounts []int64) {
	for d, amount := range amounts {
		total[d] = plus(total[d], amount)
	}
}

func atMost(a, b []int64) bool {
	for d, amount := range a {
		if amount > b[d] {
			return false
		}
	}
	return true
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
