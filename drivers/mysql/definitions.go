package mysql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/capture"
	"github.com/weir/weir/drivers"
	"github.com/weir/weir/drivers/mysql/internal/binlog"
	"github.com/weir/weir/drivers/mysql/internal/schema"
	"github.com/weir/weir/internal/retry"
)

// A snapshot is a definition from the catalogue. It holds from the last statement that redefined
// the table on, and so at the checkpoint only if the log has none since.
type snapshot struct {
	table *schema.Table
	// since is the end of that statement, or the zero Position.
	since binlog.Position
}

// A layout is a table map that has been read. Its table is nil if the rows are not captured.
type layout struct {
	name  schema.Name
	body  []byte
	table *binlog.Table
}

func (r *reader) forgetLayouts() { clear(r.layouts) }

// restoreHistory takes from the catalogue the tables that the stored history does not have.
func (r *reader) restoreHistory(ctx context.Context, state capture.State) error {
	if err := eachEntry(ctx, state, schema.StatePrefix, r.history.Restore); err != nil {
		return err
	}
	var added []schema.Name
	for _, table := range r.cfg.Tables {
		found, exists := r.src.tables[table]
		if !exists {
			found = r.guess(table)
		}
		name := r.history.Name(found.database, found.name)
		r.captured[name] = table
		r.history.Watch(name)
		if r.history.Tables[name] != nil {
			continue
		}
		if added = append(added, name); !exists {
			return capture.Findings{{Problem: fmt.Sprintf("table %s: %v, or the account may not see it", table, drivers.ErrNoTable), Cure: "correct the name, or grant SELECT on it"}}.Err()
		}
	}
	if err := r.readCharsets(ctx, added); err != nil {
		return err
	}
	snapshots, err := r.snapshots(ctx, added)
	maps.Copy(r.waiting, snapshots)
	r.adoptSnapshots()
	for name, s := range r.waiting {
		r.cfg.Logger.Warn("an added table was altered after the checkpoint, so it is captured only from there on", "table", r.captured[name], "position", s.since.String())
	}
	return err
}

func (r *reader) readCharsets(ctx context.Context, tables []schema.Name) error {
	for _, name := range tables {
		if r.history.Charsets[name.Database] != "" {
			continue
		}
		rows, err := r.query(ctx, "SELECT DEFAULT_CHARACTER_SET_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = ?", name.Database)
		if err != nil {
			return err
		}
		if len(rows) == 1 {
			r.history.SetCharset(name.Database, rows[0][0])
		}
	}
	return nil
}

// adoptSnapshots takes up the definitions of added tables that the checkpoint has reached.
func (r *reader) adoptSnapshots() {
	for name, s := range r.waiting {
		if !r.at.Before(s.since) {
			r.history.Set(name, s.table)
			r.forgetLayouts()
			delete(r.waiting, name)
		}
	}
}

// snapshots reads the catalogue, and then looks ahead in the log for what it has that the checkpoint has not.
func (r *reader) snapshots(ctx context.Context, names []schema.Name) (map[schema.Name]snapshot, error) {
	if len(names) == 0 {
		return nil, nil
	}
	found := map[schema.Name]snapshot{}
	for _, name := range names {
		t, err := r.readDefinition(ctx, name)
		if err != nil {
			return nil, err
		}
		found[name] = snapshot{table: t}
	}
	status, err := r.logStatus(ctx, r.src)
	if err != nil {
		return nil, err
	}
	// The catalogue may or may not show a statement that ran while it was being read.
	var again []schema.Name
	err = r.lookAhead(ctx, status.end, func(name schema.Name, at binlog.Position) {
		if s, wanted := found[name]; wanted {
			found[name], again = snapshot{s.table, at}, append(again, name)
		}
	})
	for _, name := range slices.Compact(again) {
		if err != nil {
			break
		}
		var t *schema.Table
		if t, err = r.readDefinition(ctx, name); err == nil && !t.Equal(found[name].table) {
			err = fmt.Errorf("table %s is being altered", name)
		}
	}
	return found, err
}

func (r *reader) readDefinition(ctx context.Context, name schema.Name) (t *schema.Table, err error) {
	err = r.db.Session(ctx, func(s *drivers.Session) error {
		sql, err := showCreate(ctx, s, quote(name.Database)+"."+quote(name.Table))
		if err != nil && drivers.ClassOf(err) == drivers.Transient {
			return err
		}
		if t = (&schema.Table{Dropped: true}); err == nil {
			t = schema.Define(sql, schema.Session{MariaDB: r.src.isMariaDB(), Version: binlog.ParseVersion(r.src.version)})
			t.Doubt()
		}
		return nil
	})
	return t, err
}

// lookAhead notes the tables that are redefined after the current transaction and up to end.
func (r *reader) lookAhead(ctx context.Context, end binlog.Position, note func(schema.Name, binlog.Position)) error {
	scratch := schema.NewHistory(r.src.foldsNames)
	return r.scan(ctx, r.request(false), func(s *binlog.Stream, e *binlog.Event) (bool, error) {
		if e.Kind() == binlog.Statement && (r.stream == nil || r.stream.Position.Before(s.Position)) {
			q, err := e.Query()
			if err != nil {
				return false, err
			}
			session := r.session(q, s.Version)
			if control, _ := schema.ControlOf(q.SQL, session); control == schema.NoControl {
				sql, _, err := r.decodeStatement(ctx, q)
				if err != nil {
					return false, err
				}
				for _, name := range scratch.Apply(sql, session).Redefined {
					note(name, s.Position)
				}
			}
		}
		return s.Position.Before(end), nil
	})
}

func (r *reader) tableMap(ctx context.Context, e *binlog.Event) error {
	if known := r.layouts[e.TableID()]; known != nil && e.Describes(known.body) {
		r.tx.statement.add(known.name)
		return nil
	}
	stored, err := e.Layout()
	if err != nil {
		return err
	}
	name := r.history.Name(stored.Database, stored.Table)
	l := &layout{name: name, body: e.Body()}
	r.tx.statement.add(name)
	r.history.Written(name)
	_, waits := r.waiting[name]
	if _, captured := r.captured[name]; captured && (!waits || r.history.Tables[name].Known()) {
		if l.table, err = r.bind(ctx, name, stored); err != nil {
			return err
		}
		if l.table == nil { // skipped, but only in this transaction
			l.body = nil
		}
	}
	r.layouts[e.TableID()] = l
	return nil
}

// bind falls back on the catalogue where the history is lost, or does not fit the log because
// a statement was kept out of it.
func (r *reader) bind(ctx context.Context, name schema.Name, stored binlog.Layout) (*binlog.Table, error) {
	table, misfit := r.captured[name], errors.New("the log does not have its definition")
	for _, fromCatalogue := range []bool{false, true} {
		definition := r.history.Tables[name]
		if fromCatalogue {
			found, err := r.snapshots(ctx, []schema.Name{name})
			if err != nil {
				return nil, err
			}
			if found[name].since != (binlog.Position{}) {
				misfit = fmt.Errorf("%w, and it has been altered again since", misfit)
				break
			}
			definition = found[name].table
		}
		if !definition.Known() {
			continue
		}
		lookup, err := r.lookup(ctx, name, definition)
		if err != nil {
			return nil, err
		}
		var bound *binlog.Table
		if bound, misfit = stored.Bind(table, definition, r.cfg.Keys[table], lookup); misfit == nil {
			if fromCatalogue {
				r.history.Set(name, definition)
			}
			return bound, nil
		}
		if _, keyless := errors.AsType[*binlog.KeyError](misfit); keyless {
			return nil, r.stop(fmt.Sprintf("the rows of table %s have no key: %v", table, misfit), "name the columns that identify a row in Config.Keys")
		}
	}
	return nil, r.stop(fmt.Sprintf("the columns that table %s had then cannot be known: %v", table, misfit), "refresh and reconcile the table")
}

func (r *reader) lookup(ctx context.Context, name schema.Name, definition *schema.Table) (binlog.Lookup, error) {
	for _, c := range definition.Columns {
		if binlog.NeedsDecoder(c) {
			if _, err := r.dialect.charsets.Learn(ctx, r.db, c.Charset); err != nil {
				return binlog.Lookup{}, r.db.Classify(err)
			}
		}
	}
	type place struct {
		column   string
		position int
	}
	known, missedUntil := map[place]string{}, map[place]time.Time{}
	labels := func(c schema.Column) func(int) (string, bool) {
		if disguise := r.dialect.latin1; disguise != nil && c.Charset == "latin1" {
			return func(position int) (string, bool) { return disguise.Reveal(c.Type.Labels[position]) }
		}
		if !c.Unsure && !mayNotFit(c) {
			return nil
		}
		return func(position int) (label string, found bool) {
			at := place{c.Name, position}
			if label, found = known[at]; found || time.Now().Before(missedUntil[at]) {
				return label, found
			}
			if c.Unsure && strings.Contains(c.Type.Labels[position], "?") {
				r.awaitLoggedRows(ctx)
			}
			began := time.Now()
			if label, found = r.findLabel(ctx, name, c, position); found {
				known[at] = label
			} else { // a miss scans the table, and the rows of one statement would each miss
				missedUntil[at] = time.Now().Add(10 * time.Since(began))
			}
			return label, found
		}
	}
	return binlog.Lookup{Decoder: r.dialect.textDecoder, Labels: labels}, nil
}

// mayNotFit reports whether a statement may have given a label that the column's character set
// lacks, and for which the server kept a question mark.
func mayNotFit(c schema.Column) bool {
	labels := strings.Join(c.Type.Labels, "")
	return c.Charset != "utf8mb4" && c.Charset != "binary" && utf8.RuneCountInString(labels) != len(labels)
}

// awaitLoggedRows lets the row that is being read become visible to queries: on MySQL it may be the only
// one that has its label. One wait serves all that the log holds by then. Its error goes to lookupErr.
func (r *reader) awaitLoggedRows(ctx context.Context) {
	if r.src.isMariaDB() || r.lookupErr != nil || r.settledEnd != (binlog.Position{}) && !r.settledEnd.Before(r.stream.Position) {
		return
	}
	status, err := r.logStatus(ctx, r.src)
	if err == nil && !retry.Sleep(ctx, settleDelay) {
		err = ctx.Err()
	}
	r.settledEnd, r.lookupErr = status.end, err
}

// findLabel runs in the middle of a row, so it leaves its error in lookupErr.
func (r *reader) findLabel(ctx context.Context, name schema.Name, c schema.Column, position int) (label string, found bool) {
	if label = c.Type.Labels[position]; c.Unsure && !strings.Contains(label, "?") || r.lookupErr != nil {
		return label, true
	}
	r.lookupErr = r.db.Session(ctx, func(s *drivers.Session) (err error) {
		if found = true; !c.Unsure {
			return s.QueryRowContext(ctx, "SELECT CONVERT(CONVERT(? USING "+quote(c.Charset)+") USING utf8mb4)", label).Scan(&label)
		}
		label, found, err = readLabel(ctx, s, r.src.serverFacts, quote(name.Database)+"."+quote(name.Table), c.Name, c.Type, position)
		return err
	})
	return label, found
}
