package compile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// maxAmount bounds every amount, so that a few can be added in an int64. CPU counts in millicores.
const maxAmount = 1 << 60

// inRange goes by a float, because exact arithmetic on a quantity such as 1e999999999 does not end.
func inRange(name corev1.ResourceName, quantity *resource.Quantity) bool {
	value := quantity.AsApproximateFloat64()
	if name == corev1.ResourceCPU {
		value *= 1000
	}
	return quantity.Sign() >= 0 && value <= maxAmount || quantity.IsZero()
}

// checkList returns the first quantity out of range, by name.
func checkList(field string, list corev1.ResourceList) error {
	for name, quantity := range list {
		if !inRange(name, &quantity) {
			return firstOutOfRange(field, list)
		}
	}
	return nil
}

func firstOutOfRange(field string, list corev1.ResourceList) error {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		if quantity := list[name]; quantity.Sign() < 0 {
			return fmt.Errorf("%s[%q]: %g is negative", field, name, quantity.AsApproximateFloat64())
		} else if !inRange(name, &quantity) {
			return fmt.Errorf("%s[%q]: %g is too large", field, name, quantity.AsApproximateFloat64())
		}
	}
	return nil
}

// amountOf rounds a quantity that is in range as the scheduler does.
func amountOf(name corev1.ResourceName, quantity resource.Quantity) int64 {
	switch {
	case quantity.IsZero():
		return 0
	case name == corev1.ResourceCPU:
		return quantity.MilliValue()
	default:
		return quantity.Value()
	}
}

func quantityOf(name corev1.ResourceName, amount int64) resource.Quantity {
	switch {
	case name == corev1.ResourceCPU:
		return *resource.NewMilliQuantity(amount, resource.DecimalSI)
	case isBytes(name):
		return *resource.NewQuantity(amount, resource.BinarySI)
	default:
		return *resource.NewQuantity(amount, resource.DecimalSI)
	}
}

func isBytes(name corev1.ResourceName) bool {
	return name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// describeAmount returns text such as "cpu 1500m".
func describeAmount(name corev1.ResourceName, amount int64) string {
	quantity := quantityOf(name, amount)
	return string(name) + " " + quantity.String()
}

// times and plus saturate.
func times(amount int64, n int) int64 {
	if n > 0 && amount > 2*maxAmount/int64(n) {
		return 2 * maxAmount
	}
	return amount * int64(n)
}

func plus(a, b int64) int64 { return min(a+b, 2*maxAmount) }
