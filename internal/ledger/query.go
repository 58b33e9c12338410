package ledger

import (
	"context"

	"github.com/weir/weir"
	"github.com/weir/weir/drivers"
)

func (l *Ledger) selectFrom(t *drivers.Table, columns []drivers.Column) *drivers.Statement {
	return l.db.Statement("SELECT ").Select(drivers.Alias, columns).Add(" FROM ", t.SQL, " ", drivers.Alias)
}

// Each runs a query of the given columns. It holds a connection, so visit must not use the store.
func (l *Ledger) Each(ctx context.Context, st *drivers.Statement, columns []drivers.Column, visit func([]weir.Value) error) error {
	schema, err := (&drivers.Table{Columns: columns}).Schema()
	if err != nil {
		return err
	}
	return l.session(ctx, func(ctx context.Context, s *drivers.Session) error {
		for row, err := range s.Rows(ctx, st, schema, columns) {
			if answered(ctx); err == nil {
				err = visit(row.Values())
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
