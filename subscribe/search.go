package subscribe

import (
	"context"
	"fmt"

	"github.com/weir/weir"
	"github.com/weir/weir/drivers"
)

// A referee tells a search which edits to try, and hears what became of each.
type referee interface {
	isReady(*edit) bool
	divert(*edit)
	succeed(*edit)
	fail(*edit, error) error
	// mayMoveAhead reports whether an edit's change of key may be written without the rest of it,
	// and movedAhead returns that rest once it has been.
	mayMoveAhead(*edit) bool
	movedAhead(*edit) *edit
}

// search writes edits in order, in runs that halve after a failure and double after a success.
// One bad edit costs a few statements, and a page of nothing else two for each.
func (w *writer) search(ctx context.Context, edits []*edit, judge referee) error {
	point := savepoint{session: w.session, name: "weir_run"}
	size, suspectEnd := len(edits), 0
	for at := 0; at < len(edits); {
		end := at
		for end < len(edits) && end-at < size && judge.isReady(edits[end]) && (end == at || !edits[end].goesAlone()) {
			if end++; edits[at].goesAlone() || edits[end-1].record.Op == weir.OpTruncate { // a truncate releases keys
				break
			}
		}
		if end == at {
			e, err := w.moveAhead(ctx, &point, edits[at], judge)
			if err != nil {
				return err
			}
			judge.divert(e)
			at++
			continue
		}
		failure, err := w.tryEdits(ctx, &point, edits[at:end])
		switch {
		case err != nil:
			return err
		case failure == nil:
			for _, e := range edits[at:end] {
				judge.succeed(e)
			}
			if at = end; at >= suspectEnd {
				size = min(2*size, len(edits))
			}
		case end-at > 1:
			size, suspectEnd = (end-at)/2, end
		default:
			e, err := w.moveAhead(ctx, &point, edits[at], judge)
			if err == nil {
				err = judge.fail(e, failure)
			}
			if err != nil {
				return err
			}
			if at, suspectEnd = end, end; e.aborted == nil {
				size = 1
			}
		}
	}
	return point.release(ctx)
}

// moveAhead changes the key of a row whose other changes are about to be set aside. Its former key is
// then free for the next row, and its children find it under the new one.
func (w *writer) moveAhead(ctx context.Context, point *savepoint, e *edit, judge referee) (rest *edit, err error) {
	if e.bare == nil || !judge.mayMoveAhead(e) {
		return e, nil
	}
	if failure, err := w.tryEdits(ctx, point, []*edit{e.bare}); err != nil || failure != nil {
		return e, err
	}
	return judge.movedAhead(e), nil
}

func (w *writer) tryEdits(ctx context.Context, point *savepoint, edits []*edit) (failure, err error) {
	if known := edits[0].aborted; known != nil {
		return known, nil
	}
	failure, err = w.try(ctx, point, func() error {
		if err := w.write(ctx, edits); err != nil {
			return err
		}
		return w.checkDeferred(ctx)
	})
	learn(edits, failure, err)
	return failure, err
}

// A savepoint has a name of its own, so that it nests. It outlives a rollback, and serves the next try.
type savepoint struct {
	session *drivers.Session
	name    string
	isSet   bool
}

func (sp *savepoint) release(ctx context.Context) (err error) {
	if _, _, release := sp.session.DB.Dialect.Savepoint(sp.name); sp.isSet && release != "" {
		_, err = sp.session.ExecContext(ctx, release)
	}
	sp.isSet = false
	return err
}

// try runs work under a savepoint. A failure has been undone; an err ends the transaction.
func (w *writer) try(ctx context.Context, sp *savepoint, work func() error) (failure, err error) {
	set, rollBack, _ := w.session.DB.Dialect.Savepoint(sp.name)
	if !sp.isSet {
		if _, err := w.session.ExecContext(ctx, set); err != nil {
			return nil, err
		}
		sp.isSet = true
	}
	marks := len(w.marks)
	if failure = w.session.DB.Classify(work()); failure == nil {
		return nil, sp.release(ctx)
	}
	if weir.IsFatal(failure) || drivers.ClassOf(failure) == drivers.Transient {
		return nil, failure
	}
	w.marks = w.marks[:marks]
	if _, err := w.session.ExecContext(ctx, rollBack); err != nil {
		return nil, lostTransaction(failure, err)
	}
	return failure, nil
}

// tryOnce is try under a savepoint that is not used again.
func (w *writer) tryOnce(ctx context.Context, name string, work func() error) (failure, err error) {
	point := savepoint{session: w.session, name: name}
	if failure, err = w.try(ctx, &point, work); err != nil {
		return nil, err
	}
	return failure, point.release(ctx)
}

// countViolations notes how many rows break a foreign key already. SQLite can only count them all.
func (w *writer) countViolations(ctx context.Context) error {
	if w.care != checking || w.session.DB.Dialect.Traits().Product != "SQLite" {
		return nil
	}
	return w.session.QueryRowContext(ctx, "SELECT count(*) FROM pragma_foreign_key_check").Scan(&w.violations)
}

// checkDeferred finds now what the commit would refuse.
func (w *writer) checkDeferred(ctx context.Context) error {
	if w.care != checking {
		return nil
	}
	switch w.session.DB.Dialect.Traits().Product {
	case "SQLite":
		before := w.violations
		if err := w.countViolations(ctx); err != nil || w.violations <= before {
			return err
		}
		w.violations = before
		return refuse(drivers.ForeignKey, "a deferred foreign key is broken")
	case "PostgreSQL", "Oracle":
		if _, err := w.session.ExecContext(ctx, "SET CONSTRAINTS ALL IMMEDIATE"); err != nil {
			return err
		}
		_, err := w.session.ExecContext(ctx, "SET CONSTRAINTS ALL DEFERRED")
		return err
	default:
		return nil
	}
}

// refuse returns the applier's own reason for not writing a row, in the form of a database's.
func refuse(class drivers.Class, format string, args ...any) error {
	return &drivers.Error{Class: class, Message: fmt.Sprintf(format, args...)}
}
