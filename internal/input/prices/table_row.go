package prices

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodepack/nodepack/instancetype"
)

// A row is one line of a table. Its getters return zero for an empty cell, and keep the first fault in err.
type row struct {
	*header
	style *numberStyle
	line  int
	cells []string
	err   error
}

func (r *row) cell(c column) string {
	if c.index >= len(r.cells) || slices.Contains([]string{"-", "–", "—", "n/a", "na", "#n/a", "null", "none", "tbd", "unavailable"}, strings.ToLower(r.cells[c.index])) {
		return ""
	}
	return r.cells[c.index]
}

func (r *row) text(of role) string {
	if !r.has(of) {
		return ""
	}
	return r.cell(r.columns[of])
}

func (r *row) fail(of role, why string) {
	if c := r.columns[of]; r.err == nil {
		r.err = fmt.Errorf("column %.100q: %.100q %s", c.heading, lo.NthOrEmpty(r.cells, c.index), why)
	}
}

// number returns a cell's value and the text around it.
func (r *row) number(of role) (value float64, around string) {
	if r.text(of) == "" {
		return 0, ""
	}
	value, around, err := r.style.parse(r.text(of))
	if err != nil {
		r.fail(of, err.Error())
	}
	return value, strings.TrimSpace(around)
}

// whole rounds a figure that must fit the formulas.
func (r *row) whole(of role, value float64) int64 {
	if value > maxFigure {
		r.fail(of, "is too large")
		return 0
	}
	return int64(math.Round(value))
}

func (r *row) count(of role) int64 {
	value, around := r.number(of)
	if around != "" || value != math.Trunc(value) {
		r.fail(of, "is not a whole number")
	}
	return r.whole(of, value)
}

func (r *row) millicores(of role) int64 {
	value, around := r.number(of)
	if around == "m" {
		return r.whole(of, value)
	}
	around, _, _ = strings.Cut(around, " for ") // as in "2 vCPUs for a 7h 12m burst"
	if around != "" && roles[strings.ToLower(around)] != roleCPU && !strings.EqualFold(around, "core") {
		r.fail(of, "is not a number of CPUs")
	}
	return r.whole(of, value*1000)
}

// mebibytes also reports whether the cell or its heading gave a unit. Without one, GiB is meant.
func (r *row) mebibytes(of role) (mib int64, explicit bool) {
	value, around := r.number(of)
	u, rest := splitUnit(around)
	if rest != "" || u != (unit{bytes: u.bytes}) {
		r.fail(of, "is not a size such as 16, 16 GiB or 512Mi")
	}
	bytes := cmp.Or(u.bytes, r.columns[of].unit.bytes)
	return r.whole(of, value*cmp.Or(bytes, 1<<30)/(1<<20)), bytes > 0
}

func (r *row) price(of role) price {
	value, around := r.number(of)
	u, rest := splitUnit(around)
	heading := r.columns[of].unit
	if rest != "" || u.bytes > 0 || heading.bytes > 0 {
		r.fail(of, "is not the price of a node")
	}
	if u.currency == "USD" && strings.Contains(around, "$") && heading.currency != "" {
		u.currency = "" // The heading says which dollar.
	}
	return price{
		place: place{region: r.text(roleRegion), zone: r.text(roleZone)}, standing: negotiated,
		amount: value / cmp.Or(u.hours, heading.hours, 1), currency: cmp.Or(u.currency, heading.currency),
	}
}

// choice looks a cell up by its letters and digits.
func (r *row) choice(of role, options map[string]string, hint string) string {
	text := strings.Join(wordPattern.FindAllString(strings.ToLower(r.text(of)), -1), "")
	if text != "" && options[text] == "" {
		r.fail(of, "is not "+hint)
	}
	return options[text]
}

func (r *row) size() *tableSize {
	s := &tableSize{
		millicores: r.millicores(roleCPU), reservedMillicores: r.millicores(roleReservedCPU),
		gpus: r.count(roleGPU), pods: r.count(rolePods), labels: map[string]string{},
		arch: r.choice(roleArch, map[string]string{
			"amd64": "amd64", "x8664": "amd64", "x64": "amd64", "x86": "amd64", "arm64": "arm64", "aarch64": "arm64", "arm": "arm64",
			"ppc64le": "ppc64le", "s390x": "s390x", "riscv64": "riscv64",
		}, "an architecture such as amd64 or arm64"),
	}
	// No machine has this much for each CPU, so the figure is more likely MiB.
	const implausibleMiBPerMillicore = 256
	var explicit bool
	if s.memoryMiB, explicit = r.mebibytes(roleMemory); !explicit && s.millicores > 0 && s.memoryMiB > s.millicores*implausibleMiBPerMillicore {
		r.fail(roleMemory, `is very large as GiB; put the unit in the heading, as in "memory (MiB)"`)
	}
	s.reservedMiB, _ = r.mebibytes(roleReservedMemory)
	s.diskMiB, _ = r.mebibytes(roleDisk)
	if s.millicores == 0 && s.memoryMiB > 0 {
		r.fail(roleCPU, "gives no CPUs, though the row has memory")
	}
	if s.memoryMiB == 0 && s.millicores > 0 {
		r.fail(roleMemory, "gives no memory, though the row has CPUs")
	}
	for _, c := range r.labels {
		if value := r.cell(c); value != "" {
			s.labels[c.heading] = value
		}
	}
	return s
}

func (r *row) prices() (prices []price) {
	if r.text(rolePrice) != "" {
		p := r.price(rolePrice)
		p.capacityType = cmp.Or(r.choice(roleCapacityType, map[string]string{
			"ondemand": instancetype.OnDemand, "spot": instancetype.Spot, "preemptible": instancetype.Spot, "reserved": instancetype.Reserved,
		}, "on-demand, spot or reserved"), instancetype.OnDemand)
		if r.text(roleCount) != "" {
			p.count = new(int32(r.count(roleCount)))
		}
		prices = append(prices, p)
	}
	if r.text(roleSpotPrice) != "" {
		p := r.price(roleSpotPrice)
		p.capacityType = instancetype.Spot
		prices = append(prices, p)
	}
	return prices
}

// addRow takes a type's further rows, which price other zones or capacity types, to repeat its size or leave it out.
func (im *Importer) addRow(r *row) error {
	name, s, prices := r.text(roleName), r.size(), r.prices()
	if name == "" {
		return errors.New("has no name")
	}
	if r.err != nil {
		return r.err
	}
	if r.listsGCPTypes() {
		return im.addGCPRow(r, s)
	}
	if len(validation.IsValidLabelValue(name)) > 0 {
		im.notes.add("Kubernetes would not take these names as the value of an instance type label", name)
	}
	switch held := im.rows[name]; {
	case held == nil || held.empty():
		im.rows[name] = s
	case !s.empty() && !reflect.DeepEqual(held, s):
		return fmt.Errorf("%.100q has another size or other labels in an earlier row", name)
	}
	for _, p := range prices {
		key := tableQuote{name, p.place, p.capacityType}
		if held, ok := im.quoted[key]; ok && !reflect.DeepEqual(held, p) {
			return fmt.Errorf("%.100q has another %s price or count in an earlier row", name, p.capacityType)
		}
		im.quoted[key] = p
		im.addPrice(name, p)
	}
	return nil
}

// A tableQuote names what a table may price only once.
type tableQuote struct {
	name string
	place
	capacityType string
}
