package prices

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/samber/lo"
)

const (
	maxTableBytes = 64 << 20
	maxLineBytes  = 64 << 10
	maxTableRows  = 1_000_000
)

// readTable reads CSV as a spreadsheet saves it. How numbers are written shows only in the whole table, so it takes two passes.
func (im *Importer) readTable(data []byte) error {
	if len(data) > maxTableBytes {
		return fmt.Errorf("is larger than the limit of %d MiB for a table", maxTableBytes>>20)
	}
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return errors.New(`is not UTF-8 text; in a spreadsheet, save it as "CSV UTF-8"`)
	}
	if !bytes.Contains(data, []byte("\n")) {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n")) // Excel's "CSV (Macintosh)".
	}
	for line := range bytes.Lines(data) {
		if len(line) > maxLineBytes {
			return fmt.Errorf("has a line longer than the limit of %d KiB for a table", maxLineBytes>>10)
		}
	}
	h, reader, err := findHeader(data)
	if err != nil {
		return err
	}
	for _, heading := range h.unknown {
		im.notes.add("these columns are not understood, and are passed over", heading)
	}
	rows, err := im.dataRows(h, reader)
	if err != nil {
		return err
	}
	style := &numberStyle{separator: reader.Comma}
	for _, r := range rows {
		for _, numeric := range []role{roleCPU, roleMemory, rolePrice, roleSpotPrice, roleDisk, roleReservedCPU, roleReservedMemory} {
			style.observe(r.text(numeric))
		}
	}
	for _, r := range rows {
		r.style = style
		if err := im.addRow(r); err != nil {
			return fmt.Errorf("line %d: %w", r.line, err)
		}
	}
	return nil
}

func (im *Importer) dataRows(h *header, reader *csv.Reader) (rows []*row, err error) {
	names := map[string]bool{}
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		}
		if err != nil {
			return nil, err
		}
		r := &row{header: h, cells: lo.Map(cells, func(cell string, _ int) string { return strings.TrimSpace(cell) })}
		r.line, _ = reader.FieldPos(0)
		filled := lo.Compact(r.cells)
		switch name := r.text(roleName); {
		case len(filled) == 0, strings.HasPrefix(r.cells[0], "#"), name == h.columns[roleName].heading:
			// An empty row, a comment, or the header of a further page.
		case len(rows) == 0 && name == "" && h.takeUnits(r.cells):
		case isSummary(filled[0]), len(filled) == 1 && (name == "" || strings.Contains(name, " ")):
			im.notes.add("these rows are taken for notes or sums, and are passed over", filled[0])
		case len(cells) > h.width && len(lo.Compact(r.cells[h.width:])) > 0:
			return nil, fmt.Errorf("line %d: has %d cells where the header has %d; is a decimal comma not in quotes?", r.line, len(cells), h.width)
		case len(rows) == maxTableRows:
			return nil, fmt.Errorf("has more than the limit of %d rows", maxTableRows)
		default:
			rows, names[name] = append(rows, r), true
		}
		if err := checkTypeCount(len(names)); err != nil {
			return nil, err
		}
	}
}

func isSummary(cell string) bool {
	return slices.Contains([]string{"total", "totals", "subtotal", "grand total", "sum", "average"}, strings.ToLower(strings.TrimSuffix(cell, ":")))
}
