package prices

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// A role is what a column holds.
type role string

const (
	roleName           role = "name"
	roleCPU            role = "cpu"
	roleMemory         role = "memory"
	rolePrice          role = "price"
	roleSpotPrice      role = "spot price"
	roleRegion         role = "region"
	roleZone           role = "zone"
	roleCapacityType   role = "capacity type"
	roleCount          role = "count"
	roleArch           role = "arch"
	roleGPU            role = "gpu"
	rolePods           role = "pods"
	roleDisk           role = "disk"
	roleReservedCPU    role = "reserved cpu"
	roleReservedMemory role = "reserved memory"
	// These two are only in a list of GCP's machine types.
	roleSharedCPU  role = "shared cpu"
	roleDeprecated role = "deprecated"
)

// roles gives the role of a heading's words, run together, once units and filler are gone.
var roles = map[string]role{
	"name": roleName, "type": roleName, "instance": roleName, "instancetype": roleName, "instancename": roleName,
	"machine": roleName, "machinetype": roleName, "sku": roleName, "model": roleName, "flavor": roleName, "apiname": roleName,
	"cpu": roleCPU, "cpus": roleCPU, "vcpu": roleCPU, "vcpus": roleCPU, "cores": roleCPU, "cpucores": roleCPU, "virtualcpus": roleCPU,
	"memory": roleMemory, "mem": roleMemory, "ram": roleMemory, "instancememory": roleMemory,
	"price": rolePrice, "cost": rolePrice, "ondemand": rolePrice, "ondemandprice": rolePrice, "ondemandcost": rolePrice,
	"spot": roleSpotPrice, "spotprice": roleSpotPrice, "spotcost": roleSpotPrice,
	"region": roleRegion, "zone": roleZone, "availabilityzone": roleZone, "capacitytype": roleCapacityType, "count": roleCount,
	"arch": roleArch, "architecture": roleArch, "gpu": roleGPU, "gpus": roleGPU, "pods": rolePods, "maxpods": rolePods,
	"disk": roleDisk, "ephemeralstorage": roleDisk, "reservedcpu": roleReservedCPU, "reservedmemory": roleReservedMemory,
	"sharedcpu": roleSharedCPU, "deprecated": roleDeprecated,
}

// Memory is sold in binary units, whatever they are called.
var bytesIn = map[string]float64{
	"kib": 1 << 10, "ki": 1 << 10, "kb": 1 << 10, "mib": 1 << 20, "mi": 1 << 20, "mb": 1 << 20, "m": 1 << 20,
	"gib": 1 << 30, "gi": 1 << 30, "gb": 1 << 30, "g": 1 << 30, "tib": 1 << 40, "ti": 1 << 40, "tb": 1 << 40, "t": 1 << 40,
}

var hoursIn = map[string]float64{
	"hour": 1, "hourly": 1, "hr": 1, "h": 1, "day": 24, "daily": 24,
	"month": 730, "monthly": 730, "mo": 730, "year": 8760, "yearly": 8760, "annual": 8760, "yr": 8760,
}

var currencies = map[string]string{
	"$": "USD", "usd": "USD", "€": "EUR", "eur": "EUR", "£": "GBP", "gbp": "GBP", "¥": "¥", "jpy": "JPY", "cny": "CNY",
	"₹": "INR", "inr": "INR", "chf": "CHF", "cad": "CAD", "aud": "AUD", "brl": "BRL", "sek": "SEK", "pln": "PLN",
}

// A unit is what words beside a number, in its cell or its heading, say about it. Zero fields were not said.
type unit struct {
	bytes, hours float64
	currency     string
}

var wordPattern = regexp.MustCompile(`[\p{L}\d]+|\p{Sc}`)

// splitUnit takes the words for units out of text, and runs the others together.
func splitUnit(text string) (u unit, rest string) {
	var others []string
	for _, word := range wordPattern.FindAllString(strings.ToLower(text), -1) {
		switch {
		case bytesIn[word] > 0:
			u.bytes = bytesIn[word]
		case hoursIn[word] > 0:
			u.hours = hoursIn[word]
		case currencies[word] != "":
			u.currency = currencies[word]
		case word != "per" && word != "in":
			others = append(others, word)
		}
	}
	return u, strings.Join(others, "")
}

type column struct {
	index   int
	heading string
	unit    unit
}

// A header is the row that names a table's columns.
type header struct {
	width   int
	columns map[role]column
	// labels are the columns whose heading is a label key with a prefix, such as "example.com/rack".
	labels  []column
	unknown []string
}

var (
	labelKey  = regexp.MustCompile(`^[a-z0-9-]+(\.[a-z0-9-]+)+/[\w.-]+$`)
	camelHump = regexp.MustCompile(`([a-z]{2})([A-Z])`)
)

// parseHeader returns nil where the cells are not a header: that needs a name, and a size or a price.
func parseHeader(cells []string) (*header, error) {
	h := &header{width: len(cells), columns: map[role]column{}}
	var twice error
	// Beside an "API Name", a plain "Name" is for display.
	hasAPIName := slices.ContainsFunc(cells, func(heading string) bool { _, words := splitUnit(heading); return words == "apiname" })
	for i, heading := range cells {
		heading = strings.TrimSpace(heading)
		u, words := splitUnit(camelHump.ReplaceAllString(heading, "$1 $2"))
		if words == "" && (u.hours > 0 || u.currency != "") {
			words = string(rolePrice)
		}
		c := column{i, heading, u}
		switch r := roles[words]; {
		case labelKey.MatchString(heading):
			h.labels = append(h.labels, c)
		case r == "" && heading != "" || hasAPIName && words == "name":
			h.unknown = append(h.unknown, heading)
		case h.has(r):
			twice = fmt.Errorf("columns %.100q and %.100q both give the %s; remove or rename one", h.columns[r].heading, heading, r)
		case r != "":
			h.columns[r] = c
		}
	}
	if !h.has(roleName) || !slices.ContainsFunc([]role{roleCPU, roleMemory, rolePrice, roleSpotPrice}, h.has) {
		return nil, nil
	}
	if !h.listsGCPTypes() {
		for _, r := range []role{roleSharedCPU, roleDeprecated} {
			if h.has(r) {
				h.unknown = append(h.unknown, h.columns[r].heading)
			}
		}
	}
	if twice == nil && h.has(roleCPU) != h.has(roleMemory) {
		return nil, errors.New("a size needs a cpu and a memory column, and this header has only one of them")
	}
	return h, twice
}

func (h *header) listsGCPTypes() bool {
	return h.has(roleSharedCPU) && h.has(roleZone) && !h.has(rolePrice) && !h.has(roleSpotPrice)
}

func (h *header) has(r role) bool {
	_, ok := h.columns[r]
	return ok
}

// takeUnits reads a second header row, such as ",cores,MiB,$/month", and reports whether the cells are one.
func (h *header) takeUnits(cells []string) bool {
	if strings.ContainsAny(strings.Join(cells, ""), "0123456789") {
		return false
	}
	for r, c := range h.columns {
		if c.index < len(cells) {
			c.unit, _ = splitUnit(camelHump.ReplaceAllString(c.heading, "$1 $2") + " " + cells[c.index])
			h.columns[r] = c
		}
	}
	return true
}

// findHeader tries each separator on the first rows, and returns a reader that stands after the header.
func findHeader(data []byte) (*header, *csv.Reader, error) {
	const maxTitleRows = 50
	for _, separator := range ",;\t|" {
		reader := csv.NewReader(bytes.NewReader(data))
		reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
		for range maxTitleRows {
			cells, err := reader.Read()
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil {
				continue // A title need not be valid CSV.
			}
			h, err := parseHeader(cells)
			if err != nil {
				line, _ := reader.FieldPos(0)
				return nil, nil, fmt.Errorf("line %d: %w", line, err)
			}
			if h != nil {
				return h, reader, nil
			}
		}
	}
	return nil, nil, errors.New(`is not JSON or Node objects, nor a table with a header such as "name,cpu,memory,price"`)
}
