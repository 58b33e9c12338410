package subscribe

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/drivers"
	"github.com/weir/weir/mapping"
)

// markLife is how long a write is remembered. A capturer that is further behind sends it back once.
const markLife = 7 * 24 * time.Hour

// A mark is one state that the applier gave a row: a hash of each cell, or none for a delete.
type mark struct {
	row   digest
	image []byte
}

const cellHashSize = 8

func rowDigest(table string, key weir.Key) digest {
	return keyDigest(append(weir.Key{weir.Text(bareName(table))}, key...))
}

// An imager gives the image of one state of a row.
type imager func(weir.Row) []byte

func imageOf(row weir.Row) (image []byte) {
	var cell []byte
	for name, v := range row.All() {
		cell = weir.Key{weir.Text(strings.ToLower(name)), v}.Append(cell[:0])
		hash := digestOf(cell)
		image = append(image, hash[:cellHashSize]...)
	}
	return image
}

// shows reports whether a change left its row as the mark has it.
func (m mark) shows(change *weir.Change) bool {
	if change.Op == weir.OpDelete || len(m.image) == 0 {
		return change.Op == weir.OpDelete && len(m.image) == 0
	}
	cells := map[uint64]bool{}
	for hash := range slices.Chunk(m.image, cellHashSize) {
		cells[binary.BigEndian.Uint64(hash)] = true
	}
	for hash := range slices.Chunk(imageOf(change.After), cellHashSize) {
		if !cells[binary.BigEndian.Uint64(hash)] {
			return false
		}
	}
	return true
}

// markWritten reads rows back, since defaults and triggers have their part in what a capturer will see.
func (w *writer) markWritten(ctx context.Context, t *target, rows [][]weir.Value) error {
	if !w.cfg.NoEcho {
		return nil
	}
	keys, seen := make([][]weir.Value, 0, len(rows)), map[string]bool{}
	for _, row := range rows {
		if key := pick(row, t.key); !seen[t.idOf(key)] {
			keys, seen[t.idOf(key)] = append(keys, key), true
		}
	}
	return w.mark(ctx, t, drivers.Query{Keys: asKeys(keys)}, imageOf)
}

// markDeleted is called before rows are deleted or moved.
func (w *writer) markDeleted(ctx context.Context, t *target, keys [][]weir.Value) error {
	if !w.cfg.NoEcho {
		return nil
	}
	return w.mark(ctx, t, drivers.Query{Keys: asKeys(keys)}, noImage)
}

func noImage(weir.Row) []byte { return nil }

// markOrigin marks every row that a truncate touches, since the target's log shows them one by one.
func (w *writer) markOrigin(ctx context.Context, t *target, origin string, states ...imager) error {
	if !w.cfg.NoEcho {
		return nil
	}
	var q drivers.Query
	if t.origin >= 0 {
		q = drivers.Query{By: []string{t.table.Columns[t.origin].Name}, Keys: []weir.Key{{weir.Text(origin)}}}
	}
	return w.mark(ctx, t, q, states...)
}

func (w *writer) mark(ctx context.Context, t *target, q drivers.Query, states ...imager) error {
	own := t.key
	if len(t.ownKey) > 0 {
		own = positionsOf(t.table, t.ownKey)
	}
	for row, err := range w.session.Read(ctx, t.table, q) {
		if err != nil {
			return err
		}
		id := rowDigest(t.table.Name, pick(row.Values(), own))
		for _, image := range states {
			w.marks = append(w.marks, mark{id, image(row)})
		}
	}
	return nil
}

func (p *pass) saveMarks(ctx context.Context, session *drivers.Session) error {
	const marksAtOnce = 8192 // a truncate has some for each row of its table
	for marks := range slices.Chunk(p.marks, marksAtOnce) {
		rows := make([][]weir.Value, len(marks))
		for i, m := range marks {
			rows[i] = []weir.Value{weir.Text(p.applier.cfg.Code), m.row.value(), weir.Int(p.applier.stamp(0)), weir.Bytes(m.image), weir.Null()}
		}
		if err := insert(ctx, session, p.state.marks, rows...); err != nil {
			return err
		}
	}
	return nil
}

// WithoutEcho returns a mapper for a publisher that captures the tables that this applier writes.
// It filters each change that leaves a row exactly as the applier left it, and gives next the others.
// It needs [Config.NoEcho], and works with logs and polling, across restarts and across processes.
// Make it the outermost mapper, so that reconciliation can look past it.
// In doubt it sends: a row may go back once, but a local change is not lost.
func (a *TableApplier) WithoutEcho(next mapping.Mapper) mapping.Mapper { return echoFilter{a, next} }

type echoFilter struct {
	applier *TableApplier
	next    mapping.Mapper
}

// Unwrap lets reconciliation see the rows that came from the other side too.
func (f echoFilter) Unwrap() mapping.Mapper { return f.next }

func (f echoFilter) Feeds(table string) []mapping.Feed {
	if describer, ok := f.next.(mapping.Describer); ok {
		return describer.Feeds(table)
	}
	return []mapping.Feed{{Table: table}}
}

func (f echoFilter) Archived(record weir.Record, now time.Time) bool {
	describer, ok := f.next.(mapping.Describer)
	return ok && describer.Archived(record, now)
}

func (f echoFilter) Prepare(ctx context.Context, source drivers.Catalog) error {
	if _, err := f.marks(ctx); weir.IsFatal(err) {
		return err
	}
	if preparer, ok := f.next.(mapping.Preparer); ok {
		return preparer.Prepare(ctx, source)
	}
	return nil
}

func (f echoFilter) marks(ctx context.Context) (*drivers.Table, error) {
	if !f.applier.cfg.NoEcho {
		return nil, weir.Fatal(errors.New("subscribe: the applier does not remember what it writes"), "set Config.NoEcho")
	}
	st, err := f.applier.open(ctx)
	if err != nil {
		return nil, err
	}
	return st.marks, nil
}

// awaitCommits waits for the locks of the pages in flight. A log can show their rows before a query sees their marks.
func (f echoFilter) awaitCommits(ctx context.Context) error {
	t := f.applier.state.Load().positions
	code, revision := t.Columns[0], column(t, "revision")
	return stateError(t.DB.TransactWithin(ctx, f.applier.cfg.IdleTimeout, func(s *drivers.Session) error {
		_, err := s.Exec(ctx, t.DB.Statement("UPDATE ", t.SQL, " SET ").Name("", revision).Add(" = ").Name("", revision).
			Add(" WHERE ").Compare("", code, "=", weir.Text(f.applier.cfg.Code)))
		return err
	}))
}

func (f echoFilter) Map(ctx context.Context, changes []weir.Change) ([]mapping.Outcome, error) {
	echoes, err := f.findEchoes(ctx, changes)
	if err != nil {
		return nil, err
	}
	var local []weir.Change
	var indexes []int
	var outcomes []mapping.Outcome
	for i, change := range changes {
		if echoes[i] {
			outcomes = append(outcomes, mapping.Outcome{Index: i, Verdict: mapping.Filtered})
		} else {
			local, indexes = append(local, change), append(indexes, i)
		}
	}
	if len(local) == 0 {
		return outcomes, nil
	}
	mapped, err := f.next.Map(ctx, local)
	if err != nil {
		return nil, err
	}
	for _, outcome := range mapped {
		if outcome.Index < 0 || outcome.Index >= len(indexes) {
			return nil, weir.Fatal(errors.New("subscribe: the mapper gave an outcome for a change that it was not given"), "mend the mapper")
		}
		outcome.Index = indexes[outcome.Index]
		outcomes = append(outcomes, outcome)
	}
	slices.SortStableFunc(outcomes, func(a, b mapping.Outcome) int { return a.Index - b.Index })
	return outcomes, nil
}

// findEchoes also forgets the marks that a row has moved on from, so that a local change
// back to such a state is not taken for an echo.
func (f echoFilter) findEchoes(ctx context.Context, changes []weir.Change) ([]bool, error) {
	t, err := f.marks(ctx)
	if err == nil {
		err = f.awaitCommits(ctx)
	}
	if err != nil {
		return nil, err
	}
	type stored struct {
		mark
		key weir.Key
		// echo is the place in the log of the change that the mark has explained, or null.
		echo weir.Value
	}
	rows, marks := make([]digest, len(changes)), map[digest][]stored{}
	var wanted []weir.Key
	for i := range changes {
		rows[i] = rowDigest(changes[i].Table, changes[i].Row().Key())
		if _, listed := marks[rows[i]]; !listed {
			marks[rows[i]], wanted = nil, append(wanted, weir.Key{rows[i].value()})
		}
	}
	for chunk := range slices.Chunk(wanted, t.DB.KeysPerStatement(1)) {
		query := f.applier.selecting(t, t.Columns)
		query.Add(" AND ").In("", t.Columns[1:2], chunk).Add(" ORDER BY ").Names("", t.Columns[1:3])
		err := query.each(ctx, t.Columns, func(row weir.Row) error {
			v := row.Values()
			m := mark{parseDigest(v[1]), v[3].Bytes()}
			marks[m.row] = append(marks[m.row], stored{m, v[:3:3], v[4]})
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	echoes := make([]bool, len(changes))
	var passed, explained [][]weir.Value
	for i := range changes {
		change, known := &changes[i], marks[rows[i]]
		first, place := 0, weir.Null()
		if change.Op == weir.OpUpsert || change.Op == weir.OpRead { // a query sees only the last state
			first = max(len(known)-1, 0)
		} else if change.Position != "" {
			place = digestOf([]byte(change.Position)).value()
		}
		// A write is logged once. The same state at another place is a local change, as after a truncate.
		isSpent := func(m stored) bool { return !m.echo.IsNull() && !place.IsNull() && m.echo != place }
		for first < len(known) && (change.Fault != "" || isSpent(known[first]) || !known[first].shows(change)) {
			first++
		}
		if first < len(known) && known[first].echo.IsNull() && !place.IsNull() {
			known[first].echo, explained = place, append(explained, append(known[first].key, place))
		}
		for _, m := range known[:first] {
			passed = append(passed, m.key)
		}
		echoes[i], marks[rows[i]] = first < len(known), known[first:]
	}
	if len(passed)+len(explained) == 0 {
		return echoes, nil
	}
	return echoes, stateError(t.DB.TransactWithin(ctx, f.applier.cfg.IdleTimeout, func(s *drivers.Session) error {
		if err := s.Write(ctx, drivers.Write{Table: t, Op: weir.OpUpdate, Columns: pick(t.Columns, []int{0, 1, 2, 4}), Rows: explained}); err != nil {
			return err
		}
		return s.Write(ctx, drivers.Write{Table: t, Op: weir.OpDelete, Columns: t.Columns[:3], Rows: passed})
	}))
}
