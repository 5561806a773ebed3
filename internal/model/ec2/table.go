package ec2

import (
	_ "embed"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Region and PriceDate say where and when the table's prices held.
const (
	Region    = "us-east-1"
	PriceDate = "2026-07-06"
)

// table is written by ./gen. docs/catalogs.md credits its sources.
//
//go:embed types.csv
var table string

const tableHeader = "name,arch,cpuMaker,hypervisor,encryptsInTransit,gpuMaker,gpuName,neuronName," +
	"cpus,memoryMiB,clockMHz,instanceStoreGB,localNVMeGB,volumes,ebsMbps,interfaces,addresses,podENIs,efas,networkMbps," +
	"gpus,gpuMemoryMiB,neuronDevices,neuronCores,price"

// columns returns the fields in the table's order. The price follows them.
func (t *Type) columns() (texts []*string, numbers []*int64) {
	return []*string{&t.Name, &t.Arch, &t.CPUMaker, &t.Hypervisor, &t.EncryptsInTransit, &t.GPUMaker, &t.GPUName, &t.NeuronName},
		[]*int64{
			&t.CPUs, &t.MemoryMiB, &t.ClockMHz, &t.InstanceStoreGB, &t.LocalNVMeGB, &t.Volumes, &t.EBSMbps,
			&t.Interfaces, &t.AddressesPerInterface, &t.PodENIs, &t.EFAs, &t.NetworkMbps,
			&t.GPUs, &t.GPUMemoryMiB, &t.NeuronDevices, &t.NeuronCores,
		}
}

// Types returns the table, by family and then by size. The caller must not change it.
var Types = sync.OnceValue(func() []Type {
	rows := strings.Fields(table)[1:]
	types := make([]Type, len(rows))
	for i, row := range rows {
		cells := strings.Split(row, ",")
		texts, numbers := types[i].columns()
		for c, text := range texts {
			*text = cells[c]
		}
		// A test writes the table back, which would show a cell that does not parse.
		for c, number := range numbers {
			if cell := cells[len(texts)+c]; cell != "" {
				*number, _ = strconv.ParseInt(cell, 10, 64)
			}
		}
		types[i].Price, _ = strconv.ParseFloat(cells[len(cells)-1], 64)
	}
	return types
})

var rowOf = sync.OnceValue(func() map[string]int {
	rows := map[string]int{}
	for i := range Types() {
		rows[Types()[i].Name] = i
	}
	return rows
})

// Lookup returns a type's row of the table, or else a Type with only its name.
func Lookup(name string) (t Type, known bool) {
	if i, known := rowOf()[name]; known {
		return Types()[i], true
	}
	return Type{Name: name}, false
}

// WriteTable writes types in the form of the embedded table.
func WriteTable(w io.Writer, types []Type) error {
	lines := []string{tableHeader}
	for t := range slices.Values(types) {
		var cells []string
		texts, numbers := t.columns()
		for _, text := range texts {
			cells = append(cells, *text)
		}
		for _, n := range numbers {
			cells = append(cells, number(*n))
		}
		lines = append(lines, strings.Join(append(cells, strconv.FormatFloat(t.Price, 'f', -1, 64)), ","))
	}
	_, err := fmt.Fprintln(w, strings.Join(lines, "\n"))
	return err
}
