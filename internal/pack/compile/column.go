package compile

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/bitset"
)

// A column holds one label of many nodes, so that a requirement is tested once for each distinct value.
type column struct {
	// ids index values, and are negative where the label is absent.
	ids    []int32
	values []string
	index  map[string]int32
	// rows lists those of each value. It is made once a few of many values are looked for.
	rows     [][]int32
	listRows sync.Once
}

const fewValues = 6

func newColumn(rows int) *column { return &column{ids: make([]int32, rows), index: map[string]int32{}} }

func (c *column) intern(value string) int32 {
	if value == noLabel {
		return -1
	}
	// Most labels have a few values, which are quicker to compare than to hash.
	if len(c.values) <= fewValues {
		if id := slices.Index(c.values, value); id >= 0 {
			return int32(id)
		}
	}
	id, known := c.index[value]
	if !known {
		id = int32(len(c.values))
		c.index[value], c.values = id, append(c.values, value)
	}
	return id
}

func (c *column) id(row int) int32 { return c.ids[row] }

func (c *column) value(row int) string {
	if id := c.ids[row]; id >= 0 {
		return c.values[id]
	}
	return noLabel
}

// mark adds the rows that pass to a set, shifted by offset. Rows without the label are read as having the fallback.
func (c *column) mark(r constraints.Requirement, into bitset.Set, offset int, fallback string) {
	absentPasses := r.Matches(fallback, fallback != noLabel)
	if !absentPasses && len(c.values) == 0 {
		return
	}
	if !absentPasses && r.Operator == corev1.NodeSelectorOpIn && len(c.values) > fewValues*len(r.Values) {
		for _, value := range r.Values {
			for _, row := range c.rowsOf(value) {
				into.Add(offset + int(row))
			}
		}
		return
	}
	passes := make([]bool, len(c.values)+1)
	passes[0] = absentPasses
	if r.Operator == corev1.NodeSelectorOpIn {
		for _, value := range r.Values {
			if id, known := c.index[value]; known {
				passes[id+1] = true
			}
		}
	} else {
		for id, value := range c.values {
			passes[id+1] = r.Matches(value, true)
		}
	}
	for row, id := range c.ids {
		if passes[id+1] {
			into.Add(offset + row)
		}
	}
}

func (c *column) rowsOf(value string) []int32 {
	id, known := c.index[value]
	if !known {
		return nil
	}
	c.listRows.Do(func() {
		c.rows = make([][]int32, len(c.values))
		for row, id := range c.ids {
			if id >= 0 {
				c.rows[id] = append(c.rows[id], int32(row))
			}
		}
	})
	return c.rows[id]
}
