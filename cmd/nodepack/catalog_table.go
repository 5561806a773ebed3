package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/report"
)

func writeCatalogTable(w io.Writer, catalog *instancetype.Catalog) error {
	seen := map[string]bool{}
	for _, t := range catalog.InstanceTypes {
		for _, o := range t.Offerings {
			seen[o.CapacityType] = true
		}
	}
	capacityTypes := slices.Sorted(maps.Keys(seen))

	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(cells []string) {
		fmt.Fprintln(table, strings.Join(lo.Map(cells, func(cell string, _ int) string { return cmp.Or(report.Safe(cell), "-") }), "\t"))
	}
	header := []string{"NAME", "ARCH", "CPU", "MEMORY", "FOR PODS", "PODS", "DEVICES", "ZONES"}
	for _, capacityType := range capacityTypes {
		header = append(header, strings.ToUpper(cmp.Or(capacityType, "price")))
	}
	row(header)
	for _, t := range catalog.InstanceTypes {
		cells := sizeCells(t)
		for _, capacityType := range capacityTypes {
			price := lowestPrice(t, func(o instancetype.Offering) bool { return o.CapacityType == capacityType })
			cells = append(cells, lo.Ternary(math.IsInf(price, 1), "", rounded(price, 6)))
		}
		row(cells)
	}
	if catalog.Source != "" {
		fmt.Fprintf(table, "\nHourly, from %s\n", report.Safe(catalog.Source))
	}
	return table.Flush()
}

func sizeCells(t instancetype.InstanceType) []string {
	cpus, pods := t.Capacity.Cpu().AsApproximateFloat64(), int64(instancetype.DefaultPods)
	if count, ok := t.Capacity[corev1.ResourcePods]; ok {
		pods = count.Value()
	}
	var devices []string
	for _, name := range slices.Sorted(maps.Keys(t.Capacity)) {
		if count := t.Capacity[name]; units.IsExtended(name) && !count.IsZero() {
			devices = append(devices, fmt.Sprint(&count, " ", name))
		}
	}
	zones := lo.Uniq(lo.FilterMap(t.Offerings, func(o instancetype.Offering, _ int) (string, bool) { return o.Zone, o.Zone != "" && !o.Unavailable }))
	return []string{
		t.Name, t.Labels[corev1.LabelArchStable], rounded(cpus, 3), rounded(gibibytes(t.Capacity), 2) + "Gi",
		rounded(cpus-t.Overhead.Cpu().AsApproximateFloat64(), 3) + ", " + rounded(gibibytes(t.Capacity)-gibibytes(t.Overhead), 2) + "Gi",
		strconv.FormatInt(pods-t.Overhead.Pods().Value(), 10), strings.Join(devices, ", "), strconv.Itoa(len(zones)),
	}
}

func gibibytes(list corev1.ResourceList) float64 {
	return list.Memory().AsApproximateFloat64() / (1 << 30)
}

// rounded drops zeros at the end of the decimals.
func rounded(value float64, decimals int) string {
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(value, 'f', decimals, 64), "0"), ".")
}
