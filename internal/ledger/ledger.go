// Package ledger is the one SQL implementation of a publisher's store, over any dialect.
package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/weir/weir"
	"github.com/weir/weir/drivers"
)

// A Ledger is an open store. It is safe for concurrent use.
type Ledger struct {
	db                                              *drivers.DB
	publisher, state, pages, sends, rejects, audits *drivers.Table

	// writing keeps writers out of SQLite's busy handler, which sleeps.
	writing *semaphore.Weighted
	timeout atomic.Int64
	token   atomic.Int64
	term    atomic.Int64 // of the lease
	lastID  atomic.Int64
	spare   atomic.Pointer[[]byte] // the buffer in which the last commit compressed its pages
}

// Open creates the tables that are missing, and checks the format.
func Open(ctx context.Context, db *drivers.DB) (*Ledger, error) {
	l := &Ledger{db: db, writing: semaphore.NewWeighted(1)}
	l.SetTimeout(DefaultTimeout)
	for i, table := range []**drivers.Table{&l.publisher, &l.state, &l.pages, &l.sends, &l.rejects, &l.audits} {
		var err error
		if *table, err = l.Ensure(ctx, Tables()[i]); err == nil && table == &l.publisher {
			err = l.checkFormat(ctx)
		}
		if err != nil {
			return nil, fmt.Errorf("store: %w", err)
		}
	}
	return l, nil
}

// DB returns the store's database, for reading.
func (l *Ledger) DB() *drivers.DB { return l.db }

// Ensure creates a table if it is missing, and describes just its wanted columns, in their order
// and with their kinds.
func (l *Ledger) Ensure(ctx context.Context, wanted drivers.Table) (*drivers.Table, error) {
	var found *drivers.Table
	err := l.call(ctx, func(ctx context.Context) (err error) {
		found, err = l.db.EnsureTable(ctx, wanted)
		return err
	})
	if err == nil {
		err = found.CheckRollback()
	}
	if err != nil {
		return nil, err
	}
	table := *found
	table.Columns = nil
	for _, c := range wanted.Columns {
		column, ok := found.Column(c.Name)
		if !ok {
			return nil, weir.Fatal(fmt.Errorf("table %s has no column %s", wanted.Name, c.Name),
				"it is not of this version's store: upgrade Weir, or give the store a database of its own")
		}
		table.Columns = append(table.Columns, column)
	}
	return &table, nil
}

func (l *Ledger) checkFormat(ctx context.Context) error {
	row, err := l.publisherRow(ctx)
	if errors.Is(err, errNoRow) {
		zero := weir.Int(0)
		err = l.transact(ctx, func(ctx context.Context, s *drivers.Session) error {
			return Write(ctx, s, l.publisher, weir.OpInsert, []weir.Value{weir.Int(1), weir.Int(format), weir.Null(), zero, zero, zero, zero, weir.Null()})
		})
		if err == nil || drivers.ClassOf(err) == drivers.Duplicate {
			row, err = l.publisherRow(ctx)
		}
	}
	if stored := Int(row.Get("store_format")); err == nil && stored > format {
		return weir.Fatal(fmt.Errorf("the store has format %d, and this version of Weir reads up to %d", stored, format), "upgrade Weir")
	}
	return err
}

var errNoRow = errors.New("the store has lost its publisher's row")

func (l *Ledger) publisherRow(ctx context.Context) (weir.Row, error) {
	return l.readOne(ctx, l.publisher, drivers.Query{})
}

func (l *Ledger) readOne(ctx context.Context, t *drivers.Table, q drivers.Query) (row weir.Row, err error) {
	err = l.call(ctx, func(ctx context.Context) error {
		row, err = first(t.Read(ctx, q))
		return err
	})
	return row, err
}

func first(rows func(func(weir.Row, error) bool)) (weir.Row, error) {
	for row, err := range rows {
		return row, err
	}
	return weir.Row{}, errNoRow
}

// NewID returns an ID that sorts after those before it.
func (l *Ledger) NewID() string {
	for {
		last := l.lastID.Load()
		if next := max(time.Now().UnixMicro(), last+1); l.lastID.CompareAndSwap(last, next) {
			return fmt.Sprintf("%014x%04x", next, rand.N(1<<16))
		}
	}
}

// Write writes whole rows of a table from [Ledger.Ensure] or, for a delete, the leading key columns.
func Write(ctx context.Context, s *drivers.Session, t *drivers.Table, op weir.Op, rows ...[]weir.Value) error {
	w := drivers.Write{Table: t, Op: op, Columns: t.Columns}
	if op == weir.OpDelete {
		w.Columns = t.Columns[:len(t.Key)]
	}
	const rowsAtOnce = 2000
	for w.Rows = range slices.Chunk(rows, rowsAtOnce) {
		if err := s.Write(ctx, w); err != nil {
			return err
		}
		answered(ctx)
	}
	return nil
}

// Int reads an integer column, which some products give as a decimal. Null is 0.
func Int(v weir.Value) int64 {
	if v, err := v.Convert(weir.KindInt); err == nil && v.Kind() == weir.KindInt {
		return v.Int()
	}
	return 0
}

// Micros writes a time.
func Micros(t time.Time) weir.Value { return weir.Int(t.UnixMicro()) }

// Time reads what Micros wrote.
func Time(v weir.Value) time.Time { return time.UnixMicro(Int(v)).UTC() }

// OrNull writes "" as NULL, which every product gives back unchanged.
func OrNull(text string) weir.Value {
	if text == "" {
		return weir.Null()
	}
	return weir.Text(text)
}

// Marshal encodes one of our own types, none of which can fail.
func Marshal[T any](v T) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic("ledger: " + err.Error())
	}
	return data
}

// Unmarshal decodes what Marshal wrote.
func Unmarshal[T any](data []byte) (v T, err error) {
	if json.Unmarshal(data, &v) != nil { // its error may quote a value
		return v, weir.Fatal(fmt.Errorf("the store holds a damaged %T", v), "restore it from a backup")
	}
	return v, nil
}
