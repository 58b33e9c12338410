package sheet

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/cell"
	"github.com/weir/weir/internal/tabular"
	"github.com/weir/weir/sensor/internal/calendar"
	"github.com/weir/weir/sensor/internal/export"
)

var zoneLike = regexp.MustCompile(`^[A-Z]{1,4}T$|(?i:utc|gmt|世界时)`)

// A layout says which column holds what.
type layout struct {
	time, date int   // date is -1 unless the day has a column of its own
	ids        []int // by id field; -1 where the file has none
	sensors    []binding
	width      int // the most cells that a row may fill
	needed     int // the fewest that it may have
}

type binding struct{ column, field int }

func headingsOf(cells []string) []heading {
	headings := make([]heading, filled(cells))
	for i := range headings {
		headings[i] = newHeading(cells[i])
	}
	return headings
}

func (r *Reader) namesField(h heading) bool {
	field, _ := r.names.field(h)
	return field != nothing
}

func (r *Reader) namesSensor(h heading) bool {
	field, _ := r.names.field(h)
	return field == ambiguous || field >= 0 && !r.Fields[field].IsID
}

func (r *Reader) isHeader(cells []string) bool {
	headings := headingsOf(cells)
	return find(headings, r.names.times) >= 0 && slices.ContainsFunc(headings, r.namesSensor)
}

// findLayout leaves only the rows after the header, or after the titles, pending.
func (r *Reader) findLayout() error {
	header := slices.IndexFunc(r.pending, func(row pendingRow) bool { return r.isHeader(row.Cells) })
	data := slices.IndexFunc(r.pending, func(row pendingRow) bool { return len(row.Cells) > 1 && r.Clock.LooksLikeTime(row.Cells[0]) })
	// A title can start with a date too, but does not fill a row.
	if header >= 0 && (data < 0 || header < data || filled(r.pending[data].Cells) < filled(r.pending[header].Cells)) {
		row := r.pending[header].Row
		r.HeaderLine, r.pending = row.Line, r.pending[header+1:]
		return r.useHeader(row)
	}
	above := r.pending
	if data >= 0 {
		above = r.pending[:data]
	}
	if err := r.explainHeader(above); err != nil {
		return err
	}
	if data < 0 {
		return errors.New("no row is a header with a time column, and none starts with a time: " +
			"name the time column time or 监测时间, or set the options timeColumn and timeLayout")
	}
	return r.useModelOrder(data)
}

// explainHeader finds a row that was meant as the header. To read on as if there were none could swap columns.
func (r *Reader) explainHeader(rows []pendingRow) error {
	for _, row := range slices.Backward(rows) {
		switch headings := headingsOf(row.Cells); {
		case len(headings) < 2:
		case slices.ContainsFunc(headings, r.namesSensor):
			return fmt.Errorf("line %d: the header has no time column: name it time or 监测时间, or set the option timeColumn", row.Line)
		case find(headings, r.names.times) >= 0 && !slices.ContainsFunc(row.Cells, r.Clock.LooksLikeTime):
			return fmt.Errorf("line %d: no column of the header is named after a sensor of the model: set the option columns", row.Line)
		}
	}
	return nil
}

func (r *Reader) useModelOrder(data int) error {
	first := r.pending[data]
	if len(r.Columns) > 0 || r.TimeColumn != "" {
		return errors.New("the options name columns, and no header has them")
	}
	for data > 0 {
		above := r.pending[data-1]
		if above.err == nil && (filled(above.Cells) < max(2, filled(first.Cells)) || strings.HasPrefix(above.Cells[0], "#")) {
			break
		}
		if above.err == nil && !slices.ContainsFunc(above.Cells[1:], isNumber) {
			return fmt.Errorf("line %d looks like a header, but names neither the time nor a sensor: set the options timeColumn and columns", above.Line)
		}
		data-- // a bad row of data, to be refused by its line
	}
	r.pending = r.pending[data:]
	widest := 0
	for _, row := range r.pending {
		widest = max(widest, filled(row.Cells))
	}
	// With the option station, the file may leave out the id fields.
	withoutIDs := len(r.IDDefaults) > 0 && r.IDDefaults[0] != "" && len(first.Cells) <= len(r.Fields) && widest <= 1+len(r.Fields)-len(r.IDDefaults)
	l := &layout{date: -1, width: 1}
	for i, f := range r.Fields {
		switch {
		case f.IsID && withoutIDs:
			l.ids = append(l.ids, -1)
			continue
		case f.IsID:
			l.ids = append(l.ids, l.width)
		default:
			l.sensors = append(l.sensors, binding{l.width, i})
		}
		l.width++
	}
	if r.layout, l.needed = l, l.width; r.Clock.Serials && widest < l.width { // A workbook does not tell an empty cell from none.
		return fmt.Errorf("the file has no header and %d columns, and the time and the model's fields make %d", widest, l.width)
	}
	return nil
}

func isNumber(s string) bool {
	_, _, err := cell.Number(s, cell.Unknown)
	return err == nil || s != "" && cell.IsMissing(s)
}

func (r *Reader) useHeader(row tabular.Row) error {
	l, err := r.headerLayout(row.Cells)
	if err != nil {
		return fmt.Errorf("line %d: %w", row.Line, err)
	}
	r.layout = l
	return nil
}

func (r *Reader) headerLayout(cells []string) (*layout, error) {
	headings := headingsOf(cells)
	l := &layout{time: find(headings, r.names.times), date: find(headings, dateNames()), width: len(headings)}
	if l.date == l.time || l.date >= 0 && r.namesField(headings[l.date]) {
		l.date = -1
	}
	if err := r.checkHeadings(headings, l.time); err != nil {
		return nil, err
	}
	l.needed = max(l.time, l.date) + 1
	columnOf := map[int]int{}
	for column, h := range headings {
		field, unit := r.names.field(h)
		_, twice := columnOf[field]
		switch {
		case column == l.time || column == l.date:
		case field == nothing:
			if cells[column] != "" && !slices.Contains(r.Ignored, cells[column]) && len(r.Ignored) < 1000 {
				r.Ignored = append(r.Ignored, strings.Clone(cells[column]))
			}
		case field == ambiguous:
			return nil, fmt.Errorf("several sensors have the name of column %d: set the option columns", column+1)
		case twice:
			return nil, fmt.Errorf("columns %d and %d are both %s: set the option columns", columnOf[field]+1, column+1, r.Fields[field].ID)
		default:
			if err := checkUnit(&r.Fields[field], unit); err != nil {
				return nil, err
			}
			if columnOf[field], l.needed = column, max(l.needed, column+1); !r.Fields[field].IsID {
				l.sensors = append(l.sensors, binding{column, field})
			}
		}
	}
	return l, r.placeIDs(l, columnOf)
}

func (r *Reader) placeIDs(l *layout, columnOf map[int]int) error {
	for i, f := range r.Fields {
		if !f.IsID {
			continue
		}
		column, found := columnOf[i]
		if !found {
			if column = -1; r.IDDefaults[len(l.ids)] == "" {
				return fmt.Errorf("the header has no column for the id field %s: set the option station, or columns", f.ID)
			}
		}
		l.ids = append(l.ids, column)
	}
	return nil
}

func (r *Reader) checkHeadings(headings []heading, timeColumn int) error {
	for _, key := range slices.Sorted(maps.Keys(r.names.mapped)) {
		if find(headings, []string{key}) < 0 {
			return fmt.Errorf("the option columns names %q, and the header has no such column", r.names.mapped[key])
		}
	}
	time := headings[timeColumn]
	if other := slices.IndexFunc(headings[timeColumn+1:], func(h heading) bool { return h.name == time.name }); other >= 0 && r.TimeColumn == "" {
		return fmt.Errorf("columns %d and %d are both the time: set the option timeColumn", timeColumn+1, timeColumn+other+2)
	}
	r.Clock.SetZone(r.zone) // Of joined files, an earlier one may have named another.
	return r.useZone(time.unit)
}

// useZone reads what stands in brackets after the time column's name, or below it.
func (r *Reader) useZone(note string) error {
	if note == "北京时间" {
		note = calendar.DefaultZone
	}
	zone, err := calendar.Zone(note)
	switch {
	case r.ZoneNamed || note == "":
	case err == nil && (strings.ContainsAny(note, "/+-") || note == "UTC" || note == "GMT"):
		r.Clock.SetZone(zone)
	case zoneLike.MatchString(note):
		return fmt.Errorf("the time column is in %q, which is no certain zone: set the option timeZone", note)
	}
	return nil
}

func checkUnit(f *Field, unit string) error {
	if unit == export.Computed {
		return fmt.Errorf("the file has the results of a formula for %s, and not its values", f.ID)
	}
	if f.Unit == "" || f.IsID || cell.UnitKey(unit) == "" || cell.UnitKey(unit) == cell.UnitKey(f.Unit) {
		return nil
	}
	return fmt.Errorf("the file has %s in %s, and the sensor is in %s: convert the values, or import them to a sensor of that unit", f.ID, unit, f.Unit)
}

// notData deals with a row that is no reading and no fault: another header, as in joined files, or a row of units.
func (r *Reader) notData(row tabular.Row) (handled bool, err error) {
	if r.isHeader(row.Cells) {
		return true, r.useHeader(row)
	}
	at := func(column int) string {
		if column < len(row.Cells) {
			return row.Cells[column]
		}
		return ""
	}
	if r.Clock.LooksLikeTime(at(r.layout.time)) {
		return false, nil
	}
	units := false
	for _, b := range r.layout.sensors {
		f, text := &r.Fields[b.field], at(b.column)
		if _, _, err := cell.Number(text, cell.Unknown); err == nil && !f.IsText {
			return false, nil
		}
		units = units || !f.IsText && (cell.LooksLikeUnit(text) || f.Unit != "" && cell.Key(text) == cell.Key(f.Unit))
	}
	if !units {
		return !r.sawData && !slices.ContainsFunc(row.Cells, func(s string) bool { return cell.UnitKey(s) != "" }), nil
	}
	for _, b := range r.layout.sensors {
		err = errors.Join(err, checkUnit(&r.Fields[b.field], at(b.column)))
	}
	if err = errors.Join(err, r.useZone(strings.Trim(at(r.layout.time), "()[]"))); err != nil {
		return true, fmt.Errorf("line %d: %w", row.Line, err)
	}
	return true, nil
}
