package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/drivers"
)

// DefaultTimeout bounds each wait for an answer until [Ledger.SetTimeout] is called.
const DefaultTimeout = time.Minute

// ErrFull is wrapped by the error of a write for which the store has no room.
var ErrFull = errors.New("the store's disk is full")

// fullCodes are the errors by which each product says that it has no room. SQLite tells
// of a quota as a write that failed.
var fullCodes = map[string][]string{
	"SQLite":     {"13", "778", "4874"},
	"PostgreSQL": {"53100"},
	"MySQL":      {"1021", "1114"},
	"Oracle":     {"ORA-00257", "ORA-01536", "ORA-01653", "ORA-01654", "ORA-01691", "ORA-01692", "ORA-30036"},
}

// SetTimeout bounds each later wait for an answer.
func (l *Ledger) SetTimeout(limit time.Duration) { l.timeout.Store(int64(limit)) }

// call makes one use of the database. A link that is dropped in silence would hold it for ever.
func (l *Ledger) call(ctx context.Context, work func(context.Context) error) error {
	limit := time.Duration(l.timeout.Load())
	bounded, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(limit, cancel)
	defer silence.Stop()
	err := work(context.WithValue(bounded, answeredKey{}, func() { silence.Reset(limit) }))
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("the store did not answer within the StoreTimeout of %v", limit)
	}
	if own, ok := errors.AsType[*drivers.Error](err); ok && slices.Contains(fullCodes[l.db.Dialect.Traits().Product], own.Code) {
		return fmt.Errorf("%w: %w; free some space or raise its quota, and publishing goes on by itself", ErrFull, err)
	}
	return err
}

type answeredKey struct{}

// answered starts a call's time limit again, so that a long scan or a large commit can end.
func answered(ctx context.Context) {
	if restart, ok := ctx.Value(answeredKey{}).(func()); ok {
		restart()
	}
}

func (l *Ledger) session(ctx context.Context, work func(context.Context, *drivers.Session) error) error {
	return l.call(ctx, func(ctx context.Context) error {
		return l.db.Session(ctx, func(s *drivers.Session) error { return work(ctx, s) })
	})
}

func (l *Ledger) transact(ctx context.Context, work func(context.Context, *drivers.Session) error) error {
	return l.call(ctx, func(ctx context.Context) error {
		if err := l.writing.Acquire(ctx, 1); err != nil {
			return err
		}
		defer l.writing.Release(1)
		return l.db.TransactWithin(ctx, time.Duration(l.term.Load()), func(s *drivers.Session) error { return work(ctx, s) })
	})
}
