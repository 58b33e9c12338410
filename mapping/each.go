package mapping

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/drivers"
)

// Each makes a Mapper of a function that takes one change of the table at a time. It is for what rules
// cannot say, such as several records from one row. Of the other methods of Source, only Order,
// NoDeletes, PassTruncate and IgnoreTruncate apply.
//
// A new row comes as [weir.OpInsert] from a log, [weir.OpRead] from a backfill and [weir.OpUpsert] from
// a poller. A delete may have only its key, and an update lacks the columns that the log leaves out.
//
// A record that has no Op follows its row: it is a delete after a delete, a patch if an update leaves some
// of its values absent, and otherwise an upsert. For an update, the function is also given the old row,
// as an insert. A dataset's one record then moves if its key has changed, and records that are gone are
// deleted. The last ones of a dataset are deleted only if the function has given it no record with an Op,
// the new row is whole and readable, and as an insert it gives that dataset nothing either. Where the old row
// gives no record, one that has the table's key moves with that key. A record that has no Time takes the change's.
//
// Otherwise, no record filters the change. But a delete that lacks columns is then rejected, since
// the function may have missed them. An error or a panic rejects the change too, but see [ErrRetry]; the
// error's text is logged, so it should hold no values. The function must be safe for concurrent use.
//
// Under PassTruncate the function is also handed each [weir.OpTruncate], which has no row. It must give
// a record that names each dataset to empty; if it gives none, or fails, the mapper stops with a fatal error.
func (s Source) Each(mapOne func(ctx context.Context, change weir.Change) ([]weir.Record, error)) Mapper {
	e := &eachMapper{Source: s, mapOne: mapOne}
	if mapOne == nil {
		e.mistakes.add("table %s: the function is nil", s.table)
	}
	if s.conditions != nil || s.ops != nil || s.wholeDeletes || s.timeColumn != "" || s.zone != nil ||
		s.link != nil || s.sortBy != nil || s.uncaptured {
		e.mistakes.add("table %s: only Order, NoDeletes, PassTruncate and IgnoreTruncate apply to Each; filter in the function", s.table)
	}
	return e
}

type eachMapper struct {
	Source
	mapOne   func(context.Context, weir.Change) ([]weir.Record, error)
	mistakes mistakes
}

func (e *eachMapper) Prepare(ctx context.Context, source drivers.Catalog) error {
	return groupOf(e).Prepare(ctx, source)
}

func (e *eachMapper) Feeds(table string) []Feed {
	if table != e.table {
		return nil
	}
	return []Feed{{Table: table, Order: e.order}}
}

func (*eachMapper) Archived(weir.Record, time.Time) bool { return false }

func (e *eachMapper) Map(ctx context.Context, changes []weir.Change) ([]Outcome, error) {
	if err := e.mistakes.fatal(); err != nil {
		return nil, err
	}
	outcomes := make([]Outcome, 0, len(changes))
	for i, change := range changes {
		outcome := Outcome{Index: i, Verdict: Filtered}
		var records []weir.Record
		var err error
		switch {
		case change.Table != e.table:
		case change.Op == weir.OpTruncate && e.truncates == stopAtTruncate:
			return nil, truncated(e.table, true)
		case change.Op == weir.OpTruncate && e.truncates == ignoreTruncate, change.Op == weir.OpDelete && e.noDeletes:
			outcome.Verdict = Withheld
		case change.Fault != "":
			outcome.Verdict, outcome.Reason = Rejected, change.Fault
		default:
			if records, err = e.records(ctx, change); err != nil && stopsBatch(err) {
				return nil, err
			} else if change.Op == weir.OpTruncate && len(records) == 0 {
				return nil, weir.Fatal(fmt.Errorf("table %s was truncated: %w", e.table, cmp.Or(err, errNoRecord)),
					"have the function give a record for each dataset to empty, or say IgnoreTruncate in place of PassTruncate")
			} else if err != nil {
				outcome.Verdict, outcome.Reason = Rejected, err.Error()
			}
		}
		if len(records) == 0 {
			outcomes = append(outcomes, outcome)
		}
		for _, record := range records {
			if outcome = (Outcome{Index: i, Record: follow(record, change)}); e.noDeletes && outcome.Record.Op == weir.OpDelete {
				outcome.Verdict, outcome.Record = Withheld, weir.Record{Dataset: record.Dataset}
			}
			outcomes = append(outcomes, outcome)
		}
	}
	return outcomes, nil
}

func (e *eachMapper) call(ctx context.Context, change weir.Change) (_ []weir.Record, err error) {
	defer guard(&err)
	return e.mapOne(ctx, change)
}

var errNoRecord = errors.New("the function gave no record")

var errBlindDelete = errors.New("the delete leaves out columns, and the function gave no record for it; " +
	"have it give one from the key alone, have the source give whole rows, or say NoDeletes")

func (e *eachMapper) records(ctx context.Context, change weir.Change) ([]weir.Record, error) {
	changed := !change.Before.IsZero() && !change.After.IsZero()
	if changed && change.Op == weir.OpUpdate && !change.After.IsWhole() {
		change.After = change.After.Over(change.Before) // what an update leaves out has not changed
	}
	records, err := e.call(ctx, change)
	if err != nil {
		return nil, err
	}
	if len(records) == 0 && change.Op == weir.OpDelete && !change.Before.IsWhole() {
		return nil, errBlindDelete
	}
	if !changed {
		return records, nil
	}
	change.Before = change.Before.Over(change.After)
	former, err := e.call(ctx, asInsert(change, change.Before))
	if err != nil && stopsBatch(err) {
		return nil, err
	} else if err != nil {
		former = nil
	}
	records = slices.Clone(records)
	moveWithRow(records, former, change)
	deletes, err := e.lastDeletes(ctx, change, former, records)
	if err != nil {
		return nil, err
	}
	return append(deletes, succeed(former, records)...), nil
}

func asInsert(change weir.Change, row weir.Row) weir.Change {
	change.Op, change.Before, change.After = weir.OpInsert, weir.Row{}, row
	return change
}

// moveWithRow gives the row's former key to the records that have its new one, in the datasets for which the
// old row gives nothing: it may have given something when it was sent.
func moveWithRow(records, former []weir.Record, change weir.Change) {
	key := change.FormerKey()
	if key == nil || slices.ContainsFunc(key, isUnreadable) {
		return
	}
	for i, r := range records {
		if follows(r) && r.FormerKey == nil && r.Key().Equal(change.After.Key()) && !hasDataset(former, r.Dataset) {
			records[i].FormerKey = key
		}
	}
}

// lastDeletes returns the deletes of the former records in those datasets for which an update gives none.
func (e *eachMapper) lastDeletes(ctx context.Context, change weir.Change, former, records []weir.Record) ([]weir.Record, error) {
	var deletes []weir.Record
	for _, old := range former {
		if gone := deleteOf(old); follows(old) && !hasDataset(records, old.Dataset) && gone.Validate() == nil {
			deletes = append(deletes, gone)
		}
	}
	if deletes == nil || !change.After.IsWhole() || slices.ContainsFunc(change.After.Values(), isUnreadable) {
		return nil, nil
	}
	// The function may only be passing over updates, or those that leave its columns alone.
	still, err := e.call(ctx, asInsert(change, change.After))
	return slices.DeleteFunc(deletes, func(gone weir.Record) bool { return hasDataset(still, gone.Dataset) }), err
}

func hasDataset(records []weir.Record, dataset string) bool {
	return slices.ContainsFunc(records, func(r weir.Record) bool { return r.Dataset == dataset })
}

func deleteOf(old weir.Record) weir.Record {
	return weir.Record{Dataset: old.Dataset, Version: old.Version, Op: weir.OpDelete, Row: withoutUnreadable(old.Row)}
}

func follows(record weir.Record) bool { return record.Op == 0 }

// succeed has the records of a row take the place of its former ones, in each dataset that they are of.
func succeed(former, records []weir.Record) []weir.Record {
	type identity struct{ dataset, key string }
	kept, places, counts := map[identity]bool{}, map[string][]int{}, map[string]int{}
	for i, r := range records {
		if kept[identity{r.Dataset, r.Key().String()}] = true; follows(r) {
			places[r.Dataset] = append(places[r.Dataset], i)
		}
	}
	for _, r := range former {
		counts[r.Dataset]++
	}
	var deletes []weir.Record
	for _, old := range former {
		heirs, gone := places[old.Dataset], deleteOf(old)
		switch {
		case !follows(old) || heirs == nil || kept[identity{old.Dataset, old.Key().String()}] || gone.Validate() != nil:
		case len(heirs) > 1 || counts[old.Dataset] > 1:
			deletes = append(deletes, gone)
		case records[heirs[0]].FormerKey == nil:
			records[heirs[0]].FormerKey = old.Key()
		}
	}
	return append(deletes, records...)
}

func follow(record weir.Record, change weir.Change) weir.Record {
	if record.Time.IsZero() {
		record.Time = change.Time
	}
	switch {
	case !follows(record):
	case change.Op == weir.OpTruncate:
		record.Op, record.Row, record.Subsets = weir.OpTruncate, weir.Row{}, nil
	case change.Op == weir.OpDelete:
		record.Op, record.Row, record.Subsets = weir.OpDelete, withoutUnreadable(record.Row), nil
	case change.Op == weir.OpUpdate && !change.After.IsWhole() && !record.Row.IsWhole():
		record.Op = weir.OpPatch
	default:
		record.Op = weir.OpUpsert
	}
	return record
}
