package mapping

import (
	"context"
	"errors"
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
// as an insert. A record whose key has changed then moves or, where the row has several in one dataset,
// those that are gone are deleted. A record that has no Time takes the change's.
//
// No record filters the change, and deletes nothing. But a delete that lacks columns is then rejected, since
// the function may have missed them. An error or a panic rejects the change too, but see [ErrRetry]; the
// error's text is logged, so it should hold no values. The function must be safe for concurrent use.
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
	if !changed || !slices.ContainsFunc(records, follows) {
		return records, nil
	}
	change.Op, change.Before, change.After = weir.OpInsert, weir.Row{}, change.Before.Over(change.After)
	former, err := e.call(ctx, change)
	if err != nil && stopsBatch(err) {
		return nil, err
	} else if err != nil { // the old row was rejected, so it was never sent
		return records, nil
	}
	return succeed(former, slices.Clone(records)), nil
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
		heirs := places[old.Dataset]
		gone := weir.Record{Dataset: old.Dataset, Version: old.Version, Op: weir.OpDelete, Row: withoutUnreadable(old.Row)}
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
