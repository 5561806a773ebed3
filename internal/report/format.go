package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model/units"
)

const (
	hoursPerMonth = 730 // 365 × 24 / 12, as the clouds' price calculators count

	hourDecimals  = 4
	monthDecimals = 2
)

// money has no currency sign, because a catalog need not name its currency.
func money(amount float64, decimals int) string {
	return message.NewPrinter(language.English).Sprintf("%.*f", decimals, round(amount, decimals))
}

func perHour(hourly float64) string  { return money(hourly, hourDecimals) }
func perMonth(hourly float64) string { return money(hourly*hoursPerMonth, monthDecimals) }

func percent(fraction float64, decimals int) string {
	return fmt.Sprintf("%.*f%%", decimals, 100*fraction)
}

// count returns "1 node" or "2 nodes".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

func trimmed(x float64, decimals int) string {
	return strconv.FormatFloat(round(x, decimals), 'f', -1, 64)
}

// amount writes a resource as people write it in a manifest.
func amount(name corev1.ResourceName, value float64) string {
	switch {
	case value == 0:
		return "0"
	case units.InBytes(name) && (value >= 10<<30 || math.Mod(value, 1<<30) == 0):
		return trimmed(value/(1<<30), 2) + "Gi"
	case units.InBytes(name):
		return trimmed(value/(1<<20), 2) + "Mi"
	case name == corev1.ResourceCPU && value < 10 && round(value, 3) != math.Round(value):
		return trimmed(value*1000, 0) + "m"
	}
	return trimmed(value, 3)
}

// String returns "1570m cpu, 1368Mi memory".
func (a amounts) String() string { return a.join(amount) }

// inFixedUnits returns "1.57 cpu, 1.336Gi memory", for figures that are compared by eye.
func (a amounts) inFixedUnits() string {
	return a.join(func(name corev1.ResourceName, value float64) string {
		if units.InBytes(name) {
			return trimmed(value/(1<<30), 3) + "Gi"
		}
		return trimmed(value, 3)
	})
}

func (a amounts) join(write func(corev1.ResourceName, float64) string) string {
	var parts []string
	for _, name := range a.names() {
		parts = append(parts, write(name, a[name])+" "+string(name))
	}
	return strings.Join(parts, ", ")
}

// some joins the first few names and counts the rest.
func some(names []string) string {
	const shown = 3
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
