// Package units is the one guard against huge quantities, and converts the others to the scheduler's integers.
//
// Parsing 1e-999999999, or exact arithmetic on 1e999999999, takes hours. So text is judged by its form before it is
// parsed, and a parsed quantity by its float before it is added or compared.
package units

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	// Max bounds every amount, so that a few can be added in an int64. CPU counts in millicores.
	Max = 1 << 60

	maxLength         = 64
	maxExponentDigits = 2
)

// TooLong reports whether a number has too many characters to be parsed.
func TooLong(number []byte) bool { return len(number) > maxLength }

// LongExponent reports whether a number's exponent has too many digits for it to be parsed.
func LongExponent(number []byte) bool {
	rest := bytes.TrimRight(number, "0123456789")
	if len(number)-len(rest) <= maxExponentDigits {
		return false
	}
	rest = bytes.TrimLeft(bytes.Trim(rest, "+-"), "0123456789.")
	return bytes.EqualFold(rest, []byte("e"))
}

// Parse reads a quantity, unless that would take long.
func Parse(text string) (resource.Quantity, error) {
	text = strings.TrimSpace(text)
	if number := []byte(text); !TooLong(number) && !LongExponent(number) {
		if quantity, err := resource.ParseQuantity(text); err == nil {
			return quantity, nil
		}
	}
	return resource.Quantity{}, fmt.Errorf("%.64q is not a quantity such as 2, 500m or 8Gi", text)
}

// Check refuses a quantity that is negative, above [Max], or not safe for exact arithmetic.
func Check(name corev1.ResourceName, quantity resource.Quantity) error {
	limit := float64(Max)
	if name == corev1.ResourceCPU {
		limit /= 1000
	}
	switch value := quantity.AsApproximateFloat64(); {
	case quantity.Sign() < 0:
		return fmt.Errorf("%g is negative", value)
	case value > limit:
		return fmt.Errorf("%g is too large", value)
	case math.IsNaN(value):
		return errors.New("its exponent is too large")
	default:
		return nil
	}
}

// CheckList checks a list that is read only through [Amount] or [Bounded], which take any zero.
// It names the least faulty key, so that map order does not choose the message.
func CheckList(field string, list corev1.ResourceList) error {
	var first error
	var firstName corev1.ResourceName
	for name, quantity := range list {
		if err := Check(name, quantity); err != nil && !quantity.IsZero() && (first == nil || name < firstName) {
			first, firstName = fmt.Errorf("%s[%q]: %w", field, name, err), name
		}
	}
	return first
}

// Bounded returns a deep copy that is safe for exact arithmetic. It is at most 2^63-1 from zero.
func Bounded(quantity resource.Quantity) resource.Quantity {
	switch {
	case quantity.IsZero():
		return resource.Quantity{Format: quantity.Format}
	case math.Abs(quantity.AsApproximateFloat64()) > math.MaxInt64:
		return *resource.NewQuantity(int64(quantity.Sign())*math.MaxInt64, resource.DecimalSI)
	default:
		return quantity.DeepCopy()
	}
}

// Amount rounds a checked quantity as the scheduler does.
func Amount(name corev1.ResourceName, quantity resource.Quantity) int64 {
	switch {
	case quantity.IsZero():
		return 0
	case name == corev1.ResourceCPU:
		return quantity.MilliValue()
	default:
		return quantity.Value()
	}
}

// Quantity is the inverse of [Amount].
func Quantity(name corev1.ResourceName, amount int64) resource.Quantity {
	switch {
	case name == corev1.ResourceCPU:
		return *resource.NewMilliQuantity(amount, resource.DecimalSI)
	case InBytes(name):
		return *resource.NewQuantity(amount, resource.BinarySI)
	default:
		return *resource.NewQuantity(amount, resource.DecimalSI)
	}
}

// InBytes reports whether a resource is measured in bytes.
func InBytes(name corev1.ResourceName) bool {
	return name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || IsClassStorage(name) ||
		strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

const classStorageSuffix = ".storageclass.storage.k8s.io/requests.storage"

// ClassStorage returns the resource that stands for a storage class's space, by its name in a ResourceQuota.
func ClassStorage(class string) corev1.ResourceName {
	return corev1.ResourceName(class + classStorageSuffix)
}

// IsClassStorage reports whether a resource is one of those.
func IsClassStorage(name corev1.ResourceName) bool {
	return strings.HasSuffix(string(name), classStorageSuffix)
}

// Money rounds to a billionth, so that two sums of prices that should be equal have no difference.
func Money(sum float64) float64 { return math.Round(sum*1e9) / 1e9 }

// Tidy rounds to 12 digits, which drops the noise of binary fractions and nothing else.
func Tidy(amount float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(amount, 'e', 11, 64), 64)
	return rounded
}

// IsExtended reports whether a resource is a vendor's, such as nvidia.com/gpu.
func IsExtended(name corev1.ResourceName) bool { return strings.Contains(string(name), "/") }
