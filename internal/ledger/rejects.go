package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/drivers"
)

// FormerKey returns the key that a reject's row moved from, or nil.
func FormerKey(r *weir.Reject) weir.Key {
	if r.Record.Op != 0 {
		return r.Record.FormerKey
	}
	return r.Change.FormerKey()
}

// Hashes returns the hashes of a reject's key and of its former key, which may be the same.
func Hashes(r *weir.Reject) [2]int64 {
	hash := HashKey(r.Key())
	if former := FormerKey(r); former != nil {
		return [2]int64{hash, HashKey(former)}
	}
	return [2]int64{hash, hash}
}

func (l *Ledger) writeRejects(ctx context.Context, s *drivers.Session, c *Commit) error {
	var upserts, deletes [][]weir.Value
	for id, r := range c.Rejects {
		if r == nil {
			deletes = append(deletes, []weir.Value{weir.Text(id)})
			continue
		}
		hashes := Hashes(r)
		upserts = append(upserts, []weir.Value{weir.Text(id), weir.Text(string(r.Stage)), OrNull(r.Sink),
			weir.Int(hashes[0]), weir.Int(hashes[1]), Micros(r.Time), weir.Bytes(Marshal(r))})
	}
	return replace(ctx, s, l.rejects, upserts, deletes)
}

// HeldHashes returns the key hashes of all rejects, by sink. Those of no sink are under "".
func (l *Ledger) HeldHashes(ctx context.Context) (map[string]map[int64]struct{}, error) {
	held := map[string]map[int64]struct{}{}
	columns := l.rejects.Columns[2:5]
	err := l.Each(ctx, l.selectFrom(l.rejects, columns), columns, func(values []weir.Value) error {
		sink := values[0].String()
		if held[sink] == nil {
			held[sink] = map[int64]struct{}{}
		}
		held[sink][Int(values[1])], held[sink][Int(values[2])] = struct{}{}, struct{}{}
		return nil
	})
	return held, err
}

// RejectsByHash returns the rejects whose key or former key has a hash.
func (l *Ledger) RejectsByHash(ctx context.Context, hash int64) (rejects []weir.Reject, err error) {
	body := l.rejects.Columns[6:]
	err = l.Each(ctx, l.hashIs(l.selectFrom(l.rejects, body).Add(" WHERE "), hash), body, func(values []weir.Value) error {
		r, err := Unmarshal[weir.Reject](values[0].Bytes())
		rejects = append(rejects, r)
		return err
	})
	return rejects, err
}

func (l *Ledger) hashIs(st *drivers.Statement, hash int64) *drivers.Statement {
	return st.Add("(").Compare(drivers.Alias, l.rejects.Columns[3], "=", weir.Int(hash)).
		Add(" OR ").Compare(drivers.Alias, l.rejects.Columns[4], "=", weir.Int(hash)).Add(")")
}

var errEnough = errors.New("enough rows")

// Rejects lists rejects in the order of their IDs. A list also ends once it holds 32 MB.
func (l *Ledger) Rejects(ctx context.Context, q weir.RejectQuery) (rejects []weir.Reject, err error) {
	const step, maxSize = 1000, 32 << 20
	limit, size, ids := cmp.Or(max(q.Limit, 0), 100), 0, slices.Sorted(slices.Values(q.IDs))
	body := l.rejects.Columns[6:]
	for more := true; more && err == nil; {
		var someIDs []string
		if len(ids) > 0 {
			n := min(len(ids), l.db.KeysPerStatement(1), step-1)
			someIDs, ids = ids[:n], ids[n:]
		}
		scanned := 0
		err = l.Each(ctx, l.selectRejects(q, someIDs).Limit(step), body, func(values []weir.Value) error {
			r, err := Unmarshal[weir.Reject](values[0].Bytes())
			if scanned, q.After = scanned+1, r.ID; err == nil && matches(&r, q) {
				rejects, size = append(rejects, r), size+values[0].Size()
			}
			if len(rejects) == limit || size > maxSize {
				return errEnough
			}
			return err
		})
		more = scanned == step || len(ids) > 0
	}
	if errors.Is(err, errEnough) {
		err = nil
	}
	return rejects, err
}

func (l *Ledger) selectRejects(q weir.RejectQuery, ids []string) *drivers.Statement {
	columns := l.rejects.Columns
	st := l.selectFrom(l.rejects, columns[6:]).Add(" WHERE ").Compare(drivers.Alias, columns[0], ">", weir.Text(cmp.Or(q.After, "0")))
	if ids != nil {
		keys := make([]weir.Key, len(ids))
		for i, id := range ids {
			keys[i] = weir.Key{weir.Text(id)}
		}
		st.Add(" AND ").In(drivers.Alias, columns[:1], keys)
	}
	if q.Stage != "" {
		st.Add(" AND ").Compare(drivers.Alias, columns[1], "=", weir.Text(string(q.Stage)))
	}
	if q.Key != "" {
		l.hashIs(st.Add(" AND "), hashKeyText([]byte(q.Key)))
	}
	if !q.Since.IsZero() {
		st.Add(" AND ").Compare(drivers.Alias, columns[5], ">=", Micros(q.Since))
	}
	if !q.Until.IsZero() {
		st.Add(" AND ").Compare(drivers.Alias, columns[5], "<", Micros(q.Until))
	}
	return st.Add(" ORDER BY ").Name(drivers.Alias, columns[0])
}

func matches(r *weir.Reject, q weir.RejectQuery) bool {
	return (q.Dataset == "" || r.Dataset == q.Dataset) && strings.Contains(r.Reason, q.Reason) &&
		(q.Key == "" || r.Key().String() == q.Key || FormerKey(r).String() == q.Key)
}

// CountRejects counts the rejects of each stage.
func (l *Ledger) CountRejects(ctx context.Context) (map[weir.Stage]int64, error) {
	counts := map[weir.Stage]int64{}
	stage := l.db.Dialect.Quote(l.rejects.Columns[1].Name)
	return counts, l.session(ctx, func(ctx context.Context, s *drivers.Session) error {
		rows, err := s.QueryContext(ctx, "SELECT "+stage+", COUNT(*) FROM "+l.rejects.SQL+" GROUP BY "+stage)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var name string
			var count int64
			if err := rows.Scan(&name, &count); err != nil {
				return err
			}
			counts[weir.Stage(name)] = count
		}
		return rows.Err()
	})
}
