package distribute_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir"
	"github.com/weir/weir/capture"
	"github.com/weir/weir/distribute"
	"github.com/weir/weir/drivers"
	"github.com/weir/weir/drivers/sqlite"
	"github.com/weir/weir/drivers/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

func openSQLite(t testing.TB, path string) *drivers.DB {
	db, err := sqlite.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(1)
	_, err = db.Exec("PRAGMA synchronous = OFF")
	require.NoError(t, err)
	return db
}

func openStore(t testing.TB, db *drivers.DB) *store.Store {
	st, err := store.Open(t.Context(), db)
	require.NoError(t, err)
	return st
}

func newStore(t testing.TB) *store.Store {
	return openStore(t, openSQLite(t, filepath.Join(t.TempDir(), "weir.db")))
}

var people = weir.MustSchema([]string{"id", "a", "b"}, "id")

// person makes a row in which "" is absent.
func person(id int, a, b string) weir.Row {
	values := []weir.Value{weir.Int(int64(id)), {}, {}}
	for i, text := range []string{a, b} {
		if text != "" {
			values[i+1] = weir.Text(text)
		}
	}
	return people.Row(values...)
}

func insert(id int, a, b string) weir.Change {
	return weir.Change{Table: "people", Op: weir.OpInsert, After: person(id, a, b)}
}

func update(from, to int, a, b string) weir.Change {
	return weir.Change{Table: "people", Op: weir.OpUpdate, Before: person(from, "", ""), After: person(to, a, b)}
}

func remove(id int) weir.Change {
	return weir.Change{Table: "people", Op: weir.OpDelete, Before: person(id, "", "")}
}

// A loggedTable is a real table with a log in memory, which has minimal row images.
type loggedTable struct {
	db *drivers.DB

	mu       sync.Mutex
	log      [][]weir.Change
	emitted  int
	failures []error
	// afterRead runs between a chunk's read and its emission.
	afterRead func()
}

func newLoggedTable(t testing.TB) *loggedTable {
	db := openSQLite(t, filepath.Join(t.TempDir(), "his.db"))
	_, err := db.Exec("CREATE TABLE people (id INTEGER PRIMARY KEY, a TEXT, b TEXT)")
	require.NoError(t, err)
	return &loggedTable{db: db}
}

func (s *loggedTable) commit(changes ...weir.Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range changes {
		var args []any
		for _, v := range slices.Concat(c.After.Values(), c.Before.Key()) {
			if args = append(args, v.String()); v.IsAbsent() {
				args[len(args)-1] = nil
			}
		}
		_, err := s.db.Exec(map[weir.Op]string{
			weir.OpInsert:   "INSERT INTO people VALUES (?, ?, ?)",
			weir.OpUpdate:   "UPDATE people SET id = ?, a = coalesce(?, a), b = coalesce(?, b) WHERE id = ?",
			weir.OpDelete:   "DELETE FROM people WHERE id = ?",
			weir.OpTruncate: "DELETE FROM people",
		}[c.Op], args...)
		if err != nil {
			panic(err)
		}
	}
	s.log = append(s.log, changes)
}

func (s *loggedTable) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = append(s.failures, err)
}

func (s *loggedTable) Capture(ctx context.Context, from capture.Position, emit capture.Emit) error {
	next, _ := strconv.Atoi(string(from.Checkpoint))
	s.mu.Lock()
	s.emitted = next // or CatchUp would count what an earlier run has emitted
	s.mu.Unlock()
	for batch := (capture.Batch{}); ctx.Err() == nil; {
		batch.Checkpoint = []byte(strconv.Itoa(next))
		if err := emit(ctx, batch); err != nil {
			return err
		}
		for batch.Changes = nil; batch.Changes == nil && ctx.Err() == nil; {
			s.mu.Lock()
			var err error
			if s.emitted = next; next < len(s.log) {
				batch.Changes, next = slices.Clone(s.log[next]), next+1
			} else if len(s.failures) > 0 {
				err, s.failures = s.failures[0], s.failures[1:]
			}
			s.mu.Unlock()
			if err != nil {
				return err
			} else if batch.Changes == nil {
				time.Sleep(time.Millisecond)
			}
		}
	}
	return ctx.Err()
}

func (s *loggedTable) Tables() []string             { return []string{"people"} }
func (s *loggedTable) Settle(context.Context) error { return nil }
func (s *loggedTable) Table(ctx context.Context, name string) (*drivers.Table, error) {
	return s.db.Table(ctx, name)
}

func (s *loggedTable) CatchUp(ctx context.Context) error {
	if s.afterRead != nil {
		s.afterRead()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for end := len(s.log); s.emitted < end && ctx.Err() == nil; {
		s.mu.Unlock()
		time.Sleep(time.Millisecond)
		s.mu.Lock()
	}
	return ctx.Err()
}

func (s *loggedTable) rows(t testing.TB) (rows []string) {
	table, err := s.db.Table(t.Context(), "people")
	require.NoError(t, err)
	for row, err := range table.Read(t.Context(), drivers.Query{}) {
		require.NoError(t, err)
		rows = append(rows, row.String())
	}
	slices.Sort(rows)
	return rows
}

// A centre is the plainest receiver that keeps the promises of one.
type centre struct {
	mu     sync.Mutex
	last   weir.Header
	seen   map[string]bool
	pages  []weir.Page
	byKey  map[string]weir.Row
	refuse func(weir.Record) bool
	outage error
}

func newCentre() *centre { return &centre{seen: map[string]bool{}, byKey: map[string]weir.Row{}} }

func (c *centre) set(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *centre) Send(_ context.Context, page weir.Page) (weir.Receipt, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.outage != nil:
		return weir.Receipt{}, c.outage
	case c.seen[page.ID]:
		return weir.Receipt{Page: c.last.Number, PageID: c.last.ID, Repeat: true}, nil
	case !page.Resync && page.Previous != c.last.ID:
		return weir.Receipt{}, &weir.GapError{Publisher: page.Publisher, Want: c.last.Number + 1, Got: page.Number, Fork: page.Number <= c.last.Number+1}
	}
	c.last, c.seen[page.ID], c.pages = page.Header, true, append(c.pages, page)
	receipt := weir.Receipt{Page: page.Number, PageID: page.ID}
	for _, r := range page.Records() {
		if c.refuse != nil && c.refuse(r) {
			receipt.Refusals = append(receipt.Refusals, weir.Refusal{RecordID: r.ID, Reason: "no"})
		} else {
			c.apply(r)
		}
	}
	return receipt, nil
}

func (c *centre) apply(r weir.Record) {
	key, former := fmt.Sprint(r.Dataset, r.Key()), fmt.Sprint(r.Dataset, r.Key())
	if r.FormerKey != nil {
		former = fmt.Sprint(r.Dataset, r.FormerKey)
	}
	old, exists := c.byKey[former]
	delete(c.byKey, former)
	if r.Op == weir.OpTruncate {
		clear(c.byKey)
	} else if r.Op == weir.OpUpsert || r.Op == weir.OpPatch && exists {
		c.byKey[key] = r.Row.Over(old)
	}
}

func (c *centre) rows() (rows []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for row := range maps.Values(c.byKey) {
		rows = append(rows, row.String())
	}
	slices.Sort(rows)
	return rows
}

// A flow is a publisher between a loggedTable and a centre.
type flow struct {
	*distribute.Publisher
	t      *testing.T
	config distribute.Config
	source *loggedTable
	centre *centre
	cancel func()
	ended  func() error
}

func newFlow(t *testing.T) *flow {
	f := &flow{t: t, source: newLoggedTable(t), centre: newCentre()}
	f.config = distribute.Config{Code: "HIS01", Source: f.source, Store: newStore(t),
		Sinks: map[string]distribute.Sink{"centre": f.centre}, Logger: slog.New(slog.DiscardHandler)}
	return f
}

func (f *flow) start() *flow {
	publisher, err := distribute.NewPublisher(f.config)
	require.NoError(f.t, err)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	done := make(chan error, 1)
	go func() { done <- publisher.Run(ctx) }()
	ended := sync.OnceValue(func() error { return <-done })
	f.Publisher, f.cancel, f.ended = publisher, cancel, ended
	f.t.Cleanup(func() { cancel(); _ = ended() })
	return f
}

func (f *flow) stop() *flow {
	f.cancel()
	require.NoError(f.t, f.ended())
	return f
}

func (f *flow) flush(changes ...weir.Change) {
	f.t.Helper()
	if changes != nil {
		f.source.commit(changes...)
	}
	require.NoError(f.t, f.Flush(f.t.Context()))
}

func (f *flow) requireEqual() {
	f.t.Helper()
	f.flush()
	require.Equal(f.t, f.source.rows(f.t), f.centre.rows())
}

func (f *flow) rejects() []weir.Reject {
	rejects, err := f.Rejects(f.t.Context(), weir.RejectQuery{})
	require.NoError(f.t, err)
	return rejects
}

func (f *flow) replay() int {
	released, err := f.Replay(f.t.Context(), weir.RejectQuery{})
	require.NoError(f.t, err)
	f.flush()
	return released
}

func (f *flow) await(holds func(distribute.Status) bool) (status distribute.Status) {
	f.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(2 * time.Millisecond) {
		status, err := f.Status(f.t.Context())
		require.NoError(f.t, err)
		if len(status.Sinks) > 0 && holds(status) {
			return status
		}
		require.True(f.t, time.Now().Before(deadline), "%+v", status)
	}
}
