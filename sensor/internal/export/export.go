// Package export writes rows as CSV, xlsx or JSON lines, in flat memory.
package export

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/weir/weir/sensor/internal/fault"
)

// Computed stands for the unit of a formula's results, which an import must not take for the sensor's values.
const Computed = "computed"

// A Cell is a value in the two spellings that the formats need.
type Cell struct {
	Text    string
	Literal bool // Text is a number or a boolean; if it is empty, the value is missing
}

// A Writer takes rows whose cells match its columns. Close must be called, and does not complete the file.
type Writer interface {
	Row(cells []Cell) error
	Finish() error
	Close() error
}

// New starts a file. Tables are headed by headings, and JSON's members are named by keys.
func New(out io.Writer, format string, keys, headings []string) (Writer, error) {
	var w Writer
	switch format {
	case "jsonl":
		return newLines(out, keys)
	case "csv":
		buffered := bufio.NewWriter(out)
		_, _ = buffered.WriteString("\ufeff") // Without it Excel misreads Chinese. A failure shows at Flush.
		w = &delimited{out: csv.NewWriter(buffered)}
	case "xlsx":
		book := excelize.NewFile()
		stream, err := book.NewStreamWriter("Sheet1")
		if err != nil {
			return nil, errors.Join(err, book.Close())
		}
		w = &workbook{File: book, stream: stream, out: out}
	default:
		return nil, fault.Invalid("format must be csv, xlsx or jsonl, not %q", format)
	}
	header := make([]Cell, len(headings))
	for i, heading := range headings {
		header[i].Text = heading
	}
	if err := w.Row(header); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// Guard keeps a spreadsheet from running text as a formula, by the apostrophe that Unguard removes.
func Guard(text string) string {
	if needsGuard(text) {
		return "'" + text
	}
	return text
}

// Unguard is the inverse of Guard.
func Unguard(text string) string {
	if rest, ok := strings.CutPrefix(text, "'"); ok && needsGuard(rest) {
		return rest
	}
	return text
}

func needsGuard(text string) bool {
	text = strings.TrimLeft(text, "' ")
	return text != "" && strings.ContainsAny(text[:1], "=+-@\t\r")
}

type delimited struct {
	out    *csv.Writer
	record []string
}

func (d *delimited) Row(cells []Cell) error {
	d.record = d.record[:0]
	for _, c := range cells {
		if !c.Literal {
			c.Text = Guard(c.Text)
		}
		d.record = append(d.record, c.Text)
	}
	return d.out.Write(d.record)
}

func (d *delimited) Finish() error {
	d.out.Flush()
	return d.out.Error()
}

func (d *delimited) Close() error { return nil }

type lines struct {
	out  *bufio.Writer
	keys [][]byte
	line []byte
}

func newLines(out io.Writer, keys []string) (Writer, error) {
	l := &lines{out: bufio.NewWriter(out)}
	for i, key := range keys {
		if slices.Contains(keys[:i], key) { // A reader of JSON would keep only one of the two.
			return nil, fault.Invalid("two members of each line would be named %q: leave that sensor out, or export CSV", key)
		}
		l.keys = append(l.keys, append(quote(key), ':'))
	}
	return l, nil
}

func quote(s string) []byte {
	quoted, _ := json.Marshal(s) // A string always marshals.
	return quoted
}

func (l *lines) Row(cells []Cell) error {
	l.line = append(l.line[:0], '{')
	for i, c := range cells {
		switch l.line = append(l.line, l.keys[i]...); {
		case !c.Literal:
			l.line = append(l.line, quote(c.Text)...)
		case c.Text == "":
			l.line = append(l.line, "null"...)
		default:
			l.line = append(l.line, c.Text...)
		}
		l.line = append(l.line, ',')
	}
	l.line = append(l.line[:len(l.line)-1], '}', '\n')
	_, err := l.out.Write(l.line)
	return err
}

func (l *lines) Finish() error { return l.out.Flush() }
func (l *lines) Close() error  { return nil }

type workbook struct {
	*excelize.File
	stream *excelize.StreamWriter
	out    io.Writer
	rows   int
}

func (b *workbook) Row(cells []Cell) error {
	if b.rows++; b.rows > excelize.TotalRows {
		return fault.TooLarge("a worksheet holds at most %d rows: narrow the query, or export CSV", excelize.TotalRows)
	}
	values := make([]any, len(cells))
	for i, c := range cells {
		values[i] = spreadsheetValue(c)
	}
	return b.stream.SetRow(fmt.Sprint("A", b.rows), values)
}

// spreadsheetValue leaves as text a whole number with more digits than Excel keeps. Fractions are rounded to its 15.
func spreadsheetValue(c Cell) any {
	if c.Literal && c.Text == "" {
		return nil
	}
	if x, err := strconv.ParseFloat(c.Text, 64); err == nil && c.Literal && math.Abs(x) < 1e15 {
		return x
	}
	return c.Text
}

func (b *workbook) Finish() error {
	if err := b.stream.Flush(); err != nil {
		return err
	}
	return b.Write(b.out)
}
