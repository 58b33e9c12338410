package tabular

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"
)

// maxMerges bounds the library's work, which compares each merged range with every other.
const maxMerges = 20_000

// A merge is a cell that spans rows. The file has its text in the first of them alone.
type merge struct {
	column, top, bottom int // the column from 0, the lines from 1
	text                string
}

type merges struct{ coming, open []merge }

func countMerges(book *excelize.File) (n int) {
	for _, part := range book.Pkg.Range {
		if xml, ok := part.([]byte); ok {
			n += bytes.Count(xml, []byte("mergeCell ref="))
		}
	}
	return n
}

func mergesOf(book *excelize.File, sheet string) (m merges, err error) {
	if n := countMerges(book); n == 0 {
		return m, nil
	} else if n > maxMerges {
		return m, fmt.Errorf("the workbook has more than %d merged cells: unmerge them, and fill in each row", maxMerges)
	}
	ranges, err := book.GetMergeCells(sheet, true)
	for _, r := range ranges {
		first, last, _ := strings.Cut(r[0], ":")
		column, top, firstErr := excelize.CellNameToCoordinates(first)
		_, bottom, lastErr := excelize.CellNameToCoordinates(cmp.Or(last, first))
		if err = cmp.Or(err, firstErr, lastErr); bottom > top {
			m.coming = append(m.coming, merge{column: column - 1, top: top, bottom: bottom})
		}
	}
	slices.SortFunc(m.coming, func(a, b merge) int { return a.top - b.top })
	return m, err
}

// fill gives a row, unless it is empty, the text of the cells that reach down into it. It must see every line, in order.
func (m *merges) fill(line int, cells []string) []string {
	for ; len(m.coming) > 0 && m.coming[0].top <= line; m.coming = m.coming[1:] {
		if next := m.coming[0]; next.column < len(cells) {
			next.text = cells[next.column]
			m.open = append(m.open, next)
		}
	}
	if len(cells) == 0 {
		return cells
	}
	m.open = slices.DeleteFunc(m.open, func(o merge) bool { return o.bottom < line })
	for _, o := range m.open {
		cells = append(cells, make([]string, max(0, o.column+1-len(cells)))...)
		cells[o.column] = o.text
	}
	return cells
}
