package series

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/cell"
	"github.com/weir/weir/internal/tabular"
	"github.com/weir/weir/openmi"
)

const (
	maxFileBytes = 1 << 30
	maxTitleRows = 100
)

// Files is the [Source] of CSV and xlsx files. A query's location is a path in FS, so it cannot lead out of it.
type Files struct{ FS fs.FS }

// Read implements [Source]. It returns the whole file.
func (f Files) Read(ctx context.Context, q Query) (Table, error) {
	file, err := f.FS.Open(q.Location)
	if err != nil {
		return Table{}, fmt.Errorf("series: %w", err)
	}
	defer file.Close()
	return Read(ctx, file, q)
}

// Read reads a CSV or xlsx file of up to 1 GiB, whose header may follow a title. Rows may come in any order. An empty
// cell, or a mark such as -- or NA, is a missing value. The query's location only names the file in errors.
func Read(ctx context.Context, file io.Reader, q Query) (Table, error) {
	table, err := read(ctx, file, q)
	if err != nil {
		return Table{}, fmt.Errorf("series: %s: %w", cmp.Or(q.Location, "file"), err)
	}
	return table, nil
}

func read(ctx context.Context, file io.Reader, q Query) (Table, error) {
	rows, err := tabular.NewReader(file, tabular.Options{Charset: q.Charset, MaxBytes: maxFileBytes})
	if err != nil {
		return Table{}, err
	}
	defer rows.Close()
	header, cols, err := findHeader(rows, q)
	if err != nil {
		return Table{}, err
	}
	if note := cell.Key(cols.timeNote); note == "utc" || note == "gmt" {
		q.Zone = time.UTC
	} else if zone := zoneAtEnd(cols.timeNote); zone != nil {
		q.Zone = zone
	}
	times, err := newClock(q, rows.Separator == 0, rows.Date1904)
	if err != nil {
		return Table{}, err
	}
	table := Table{Units: cols.units}
	var numbers []string // Read last, since a later row may show what an earlier row's comma means.
	for {
		row, err := rows.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return Table{}, err
		}
		if cols.time == 0 && isComment(row) || slices.Equal(row.Cells, header) {
			continue
		}
		if len(row.Cells) > len(header) && strings.Join(row.Cells[len(header):], "") != "" {
			return Table{}, fmt.Errorf("line %d has more cells than the header: quote a number that has a comma", row.Line)
		}
		at, err := times.read(cellAt(row, cols.time))
		if err != nil && len(table.Rows) == 0 && table.takeUnits(row, cols) {
			continue
		}
		if err != nil {
			return Table{}, fmt.Errorf("line %d: the time %w", row.Line, err)
		}
		if len(numbers)+max(len(cols.values), 1) > MaxValues {
			return Table{}, fmt.Errorf("it has more than the limit of %d values", MaxValues)
		}
		table.Rows = append(table.Rows, Row{Time: at, Line: row.Line})
		for _, column := range cols.values {
			numbers = append(numbers, cellAt(row, column))
		}
	}
	if len(table.Rows) == 0 {
		return Table{}, errors.New("there are no rows below the header")
	}
	if err := table.readNumbers(numbers, q); err != nil {
		return Table{}, err
	}
	return table, table.order()
}

// sheetError matches what a spreadsheet saves for a time that it could not compute or show.
var sheetError = regexp.MustCompile(`^#(N/A|[A-Z/0]+[!?]|#+)$`)

func isComment(row tabular.Row) bool {
	return strings.HasPrefix(row.Cells[0], "#") && (!sheetError.MatchString(row.Cells[0]) || strings.Join(row.Cells[1:], "") == "")
}

func cellAt(row tabular.Row, column int) string {
	if column >= len(row.Cells) {
		return ""
	}
	return row.Cells[column]
}

func findHeader(rows *tabular.Reader, q Query) ([]string, columns, error) {
	if len(q.Fields) == 0 {
		return nil, columns{}, errors.New("the query names no fields")
	}
	nearest := fmt.Errorf("no header names the columns %q", append([]string{cmp.Or(q.TimeField, "time")}, q.Fields...))
	for range maxTitleRows {
		row, err := rows.Next()
		if _, inTitle := errors.AsType[*tabular.RowError](err); inTitle {
			continue
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, columns{}, err
		}
		cols, err := findColumns(row.Cells, q)
		if err == nil {
			return slices.Clone(row.Cells), cols, nil
		}
		if cols.time >= 0 || !errors.Is(err, errNoColumn) {
			nearest = fmt.Errorf("line %d: %w", row.Line, err)
		}
	}
	if len(rows.OtherSheets) > 0 {
		nearest = fmt.Errorf("%w; only the first sheet is read", nearest)
	}
	return nil, columns{}, nearest
}

// takeUnits reads a row of units below the header, and reports whether row is one: it has neither a time nor a number.
func (t *Table) takeUnits(row tabular.Row, cols columns) bool {
	hasNumber := slices.ContainsFunc(cols.values, func(column int) bool {
		_, _, withPoint := cell.Number(cellAt(row, column), cell.Point)
		_, _, withComma := cell.Number(cellAt(row, column), cell.Comma)
		return withPoint == nil || withComma == nil
	})
	if hasNumber || strings.ContainsAny(cellAt(row, cols.time), "0123456789") {
		return false
	}
	for i, column := range cols.values {
		if unit := strings.Trim(cellAt(row, column), "()[]"); !cell.IsMissing(unit) {
			t.Units[i] = cmp.Or(t.Units[i], unit)
		}
	}
	return true
}

func (t *Table) readNumbers(numbers []string, q Query) error {
	decimal, err := decimalMark(numbers, q.DecimalMark)
	if err != nil {
		return err
	}
	values, width := make([]float64, len(numbers)), len(q.Fields)
	for i, text := range numbers {
		if cell.IsMissing(text) {
			values[i] = math.NaN()
			continue
		}
		var below bool
		if values[i], below, err = cell.Number(text, decimal); below {
			err = errors.New("is marked as below detection: put the number that the model should use")
		}
		if err != nil {
			return fmt.Errorf("line %d: %s %w", t.Rows[i/width].Line, q.Fields[i%width], err)
		}
	}
	for i := range t.Rows {
		t.Rows[i].Values = values[i*width : (i+1)*width : (i+1)*width]
	}
	return nil
}

func decimalMark(numbers []string, stated string) (cell.Decimal, error) {
	switch stated {
	case ".":
		return cell.Point, nil
	case ",":
		return cell.Comma, nil
	case "":
	default:
		return 0, fmt.Errorf(`the decimal mark %q is neither "." nor ","`, stated)
	}
	if !slices.ContainsFunc(numbers, func(text string) bool { return strings.ContainsAny(text, ",，") }) {
		return cell.Point, nil
	}
	shown := map[cell.Decimal]bool{}
	for _, text := range numbers {
		shown[cell.DecimalOf(text)] = true
	}
	switch {
	case shown[cell.Point] && shown[cell.Comma]:
		return cell.LikelyComma, nil
	case shown[cell.Comma]:
		return cell.Comma, nil
	case shown[cell.Point]:
		return cell.Point, nil
	}
	return cell.Unknown, nil
}

// WriteCSV writes a series with RFC 3339 times, and values that read back exactly; a missing one is an empty cell.
// The header is time, then end for a series of spans, then the item's ID or the IDs of its elements.
func WriteCSV(w io.Writer, s *openmi.Series) error {
	spans := s.Item.Timing == openmi.Mean || s.Item.Timing == openmi.Total
	cells := []string{"time"}
	if spans {
		cells = append(cells, "end")
	}
	for i := range s.Item.Len() {
		name := s.Item.ID
		if set := s.Item.Elements; set != nil {
			name = cmp.Or(set.Elements[i].ID, strconv.Itoa(i))
		}
		if name != "" && strings.ContainsRune("=+-@\t\r", rune(name[0])) {
			name = "'" + name // A spreadsheet would run it as a formula.
		}
		cells = append(cells, name)
	}
	out := csv.NewWriter(w)
	_ = out.Write(cells) // The writer keeps its first error for Error.
	for _, r := range s.Records {
		cells = append(cells[:0], r.Start.Format(time.RFC3339Nano))
		if spans {
			cells = append(cells, r.End.Format(time.RFC3339Nano))
		}
		for _, v := range r.Values {
			cells = append(cells, formatValue(v))
		}
		_ = out.Write(cells)
	}
	out.Flush()
	return out.Error()
}

func formatValue(v float64) string {
	switch size := math.Abs(v); {
	case math.IsNaN(v):
		return ""
	case size != 0 && size < 1e-6, size >= 1e21:
		return strconv.FormatFloat(v, 'e', -1, 64)
	}
	return strconv.FormatFloat(v, 'f', -1, 64)
}
