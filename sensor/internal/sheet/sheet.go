// Package sheet finds the readings in the rows of a file: its header, its columns and each row's values.
package sheet

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/cell"
	"github.com/weir/weir/internal/tabular"
	"github.com/weir/weir/sensor/internal/export"
	"github.com/weir/weir/sensor/internal/series"
)

// The header, and the evidence for the decimal mark, must be among this many rows.
const lookahead = 500

// A Field is a column that a file may have.
type Field struct {
	ID, Name, Unit        string
	IsID, IsText, IsFloat bool
	// Parse reads a sensor's cell. It reports false for a missing value.
	Parse   func(text string, decimal cell.Decimal) (series.Point, bool, error)
	Missing []string // further marks of a missing value
}

// Options say what to look for.
type Options struct {
	Fields     []Field
	Columns    map[string]string // heading to field ID, or to "" to ignore it
	TimeColumn string
	Clock      cell.Clock
	ZoneNamed  bool // so a zone in the time column's heading need not be understood
	Decimal    cell.Decimal
	IDDefaults []string // a value for each id field, where the file has none
}

// A Value belongs to Options.Fields[Field].
type Value struct {
	Field int
	series.Point
}

// A Row is one reading. Its slices last until the next.
type Row struct {
	Line     int
	IDValues []string
	Values   []Value
}

// A Reader yields a file's readings.
type Reader struct {
	HeaderLine int      // 0 if there is none
	Ignored    []string // the headings that name no field

	Options
	file    *tabular.Reader
	names   names
	pending []pendingRow
	layout  *layout
	zone    *time.Location // where a header names none
	years   years
	row     Row
	sawData bool
}

type pendingRow struct {
	tabular.Row
	err error
}

// NewReader finds the header, or the lack of one.
func NewReader(file *tabular.Reader, opts Options) (*Reader, error) {
	r := &Reader{Options: opts, file: file, names: newNames(opts), zone: opts.Clock.Zone, years: years{first: opts.Clock.Year}}
	r.Clock.Serials, r.Clock.Date1904 = file.Separator == 0, file.Date1904
	for size := 0; len(r.pending) < lookahead && size < 8<<20; {
		row, err := file.Next()
		var spoiled *tabular.RowError
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.As(err, &spoiled) {
			return nil, err
		}
		row.Cells = slices.Clone(row.Cells)
		r.pending = append(r.pending, pendingRow{row, err})
		for _, c := range row.Cells {
			size += len(c) + 16
		}
	}
	if len(r.pending) == 0 {
		return nil, errors.New("the file is empty")
	}
	if err := r.findLayout(); err != nil {
		return nil, err
	}
	if r.Decimal == cell.Unknown {
		r.Decimal = r.inferDecimal()
	}
	return r, nil
}

func (r *Reader) inferDecimal() cell.Decimal {
	seen, grouped := map[cell.Decimal]bool{}, false
	for _, row := range r.pending {
		for _, b := range r.layout.sensors {
			if b.column < len(row.Cells) && !r.Fields[b.field].IsText {
				text := row.Cells[b.column]
				mark := cell.DecimalOf(text)
				seen[mark], grouped = true, grouped || mark != cell.Unknown && strings.Contains(text, ",") && strings.Contains(text, ".")
			}
		}
	}
	switch {
	case seen[cell.Comma] == seen[cell.Point], r.Clock.Serials: // A workbook's own numbers always have a point.
	case seen[cell.Point] && grouped: // 1,234.5 shows what 1,200 means.
		return cell.Point
	case grouped:
		return cell.Comma
	case seen[cell.Comma]:
		return cell.LikelyComma
	}
	return cell.Unknown
}

// Next returns the next reading, which may have no values, or io.EOF. After a *tabular.RowError it can go on.
func (r *Reader) Next() (*Row, error) {
	for {
		var next pendingRow
		if len(r.pending) > 0 {
			next, r.pending = r.pending[0], r.pending[1:]
		} else {
			next.Row, next.err = r.file.Next()
		}
		if next.err != nil {
			return nil, next.err
		}
		cause := r.parse(next.Row)
		if cause == nil {
			r.sawData = true
			return &r.row, nil
		}
		if handled, err := r.notData(next.Row); err != nil {
			return nil, err
		} else if handled {
			continue
		}
		// Every row would fail in the same way, and one message serves better.
		if !r.sawData && (errors.Is(cause, cell.ErrAmbiguousDate) || errors.Is(cause, cell.ErrNoYear) || errors.Is(cause, cell.ErrNumberTime)) {
			return nil, fmt.Errorf("line %d: %w", next.Line, cause)
		}
		return nil, &tabular.RowError{Line: next.Line, Reason: cause.Error()}
	}
}

func (r *Reader) parse(row tabular.Row) error {
	l, cells := r.layout, row.Cells
	for r.Clock.Serials && len(cells) < l.width {
		cells = append(cells, "")
	}
	if len(cells) < l.needed || filled(cells) > l.width {
		return fmt.Errorf("the row has %d cells, and %d are expected", len(cells), l.width)
	}
	r.row.Line, r.row.IDValues, r.row.Values = row.Line, append(r.row.IDValues[:0], r.IDDefaults...), r.row.Values[:0]
	for i, column := range l.ids {
		if column >= 0 && cells[column] != "" {
			r.row.IDValues[i] = r.text(cells[column])
		}
	}
	at, err := r.time(cells)
	if err != nil {
		return fmt.Errorf("the time in column %d %w", l.time+1, err)
	}
	for _, b := range l.sensors {
		f, text := &r.Fields[b.field], cells[b.column]
		if text == "" || text == "--" || len(f.Missing) > 0 && r.marksMissing(f, text) {
			continue
		}
		if x, ok := cell.Short(text); ok && f.IsFloat && r.Decimal <= cell.Point {
			r.row.Values = append(r.row.Values, Value{b.field, series.Point{Time: at, Bits: math.Float64bits(x)}})
			continue
		}
		if f.IsText {
			text = r.text(text)
		}
		point, present, err := f.Parse(text, r.Decimal)
		if err != nil {
			return fmt.Errorf("the value of %s in column %d %w", f.ID, b.column+1, err)
		}
		if point.Time = at; present {
			r.row.Values = append(r.row.Values, Value{b.field, point})
		}
	}
	return nil
}

func (r *Reader) text(s string) string {
	if r.Clock.Serials {
		return s
	}
	return export.Unguard(s)
}

// marksMissing takes -999.0 for the mark -999.
func (r *Reader) marksMissing(f *Field, text string) bool {
	x, below, err := cell.Number(text, r.Decimal)
	return slices.ContainsFunc(f.Missing, func(mark string) bool {
		y, markErr := strconv.ParseFloat(mark, 64)
		return mark == text || err == nil && markErr == nil && !below && x == y
	})
}

// filled counts the cells up to the last that is not empty.
func filled(cells []string) int {
	n := len(cells)
	for n > 0 && cells[n-1] == "" {
		n--
	}
	return n
}
