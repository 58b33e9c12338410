// Package journal makes live readings durable with one small commit for all who are waiting.
// Rewriting their chunks is dearer, and is put off until many have gathered or someone reads.
package journal

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/sensor/internal/fault"
	"github.com/weir/weir/sensor/internal/series"
	"github.com/weir/weir/sensor/internal/sqldb"
)

// Table holds the entries. One that was acknowledged before another was sent has the lower id.
const Table = `CREATE TABLE weir_sensor_journal (id SERIAL_KEY, data BLOB NOT NULL)`

const (
	commitPatience = time.Minute
	drainBytes     = 8 << 20
	drainFetch     = 32
)

// ErrStale says that the models changed after the entry was checked against them. Nothing was stored.
var ErrStale = errors.New("the models have changed")

// A Journal is safe for concurrent use. It has no goroutine: the first writer of a group commits for all.
type Journal struct {
	db        *sqldb.DB
	component string
	maxQueued int
	turn      sync.Mutex // held while a group commits

	mu     sync.Mutex
	open   map[int64]*group // by the generation of the models
	queued int
}

type group struct {
	data []byte
	done chan struct{}
	err  error
}

// New returns a Journal that refuses entries while maxQueued bytes are waiting.
func New(db *sqldb.DB, component string, maxQueued int) *Journal {
	return &Journal{db: db, component: component, maxQueued: maxQueued, open: map[int64]*group{}}
}

// Append returns nil once entry is durable.
func (j *Journal) Append(ctx context.Context, generation int64, entry Entry) error {
	j.mu.Lock()
	if j.queued > 0 && j.queued+len(entry) > j.maxQueued {
		j.mu.Unlock()
		return fault.New(fault.ErrOverloaded, "readings arrive faster than the database takes them: send these again shortly")
	}
	g, joined := j.open[generation]
	if !joined {
		g = &group{done: make(chan struct{})}
		j.open[generation] = g
	}
	g.data = append(g.data, entry...)
	j.queued += len(entry)
	j.mu.Unlock()

	if !joined {
		j.commit(ctx, generation, g)
		return g.err
	}
	select {
	case <-g.done:
		return g.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (j *Journal) commit(ctx context.Context, generation int64, g *group) {
	// Others depend on this commit, so it outlasts its own caller's context.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitPatience)
	defer cancel()
	j.turn.Lock()
	defer j.turn.Unlock()
	runtime.Gosched() // Writers that are ready to run join this commit, and need not wait for the next.
	j.mu.Lock()
	delete(j.open, generation)
	j.mu.Unlock()

	stored, err := j.db.Exec(ctx, `INSERT INTO weir_sensor_journal (data)
		SELECT $1 FROM weir_sensor_meta WHERE component = $2 AND generation = $3`, g.data, j.component, generation)
	if g.err = err; err == nil && stored == 0 {
		g.err = ErrStale
	}
	j.mu.Lock()
	j.queued -= len(g.data)
	j.mu.Unlock()
	close(g.done)
}

// AppendIn adds an entry as part of the component's writing transaction.
func AppendIn(tx sqldb.Tx, entry Entry) error {
	if len(entry) == 0 {
		return nil
	}
	_, err := tx.Exec(`INSERT INTO weir_sensor_journal (data) VALUES ($1)`, []byte(entry))
	return err
}

// Newest is the id of the newest entry, or 0 if the journal is empty.
func Newest(tx sqldb.Tx) (id int64, err error) {
	err = tx.Row(`SELECT COALESCE(MAX(id), 0) FROM weir_sensor_journal`).Scan(&id)
	return id, err
}

// Drain removes the entries that the journal now holds, and hands each station's points to store in order, in
// bounded memory. tx must be the component's writer, and store must not keep the points.
func Drain(tx sqldb.Tx, store func(series.Station, series.Sensors) error) error {
	newest, err := Newest(tx)
	if err != nil || newest == 0 {
		return err
	}
	taken, size := backlog{}, 0
	for {
		entries, err := take(tx, newest)
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			return taken.flush(store)
		}
		for _, e := range entries {
			if err := taken.add(e.data); err != nil {
				return err
			}
			if size += len(e.data); size >= drainBytes {
				if err := taken.flush(store); err != nil {
					return err
				}
				size = 0
			}
		}
	}
}

type storedEntry struct {
	id   int64
	data Entry
}

// take reads and deletes in one statement: on PostgreSQL, an entry with a lower id can commit between two.
func take(tx sqldb.Tx, newest int64) ([]storedEntry, error) {
	scan := func(rows *sql.Rows, e *storedEntry) error { return rows.Scan(&e.id, (*[]byte)(&e.data)) }
	entries, err := sqldb.All(tx, scan, `DELETE FROM weir_sensor_journal WHERE id IN
		(SELECT id FROM weir_sensor_journal WHERE id <= $1 ORDER BY id LIMIT $2) RETURNING id, data`, newest, drainFetch)
	slices.SortFunc(entries, func(a, b storedEntry) int { return cmp.Compare(a.id, b.id) })
	return entries, err
}
