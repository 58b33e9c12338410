package postgres_test

import (
	"io"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/drivers"
)

func TestAWaiterEndsOnlyTheTransactionThatStalledPastItsOwnLimit(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE t (id int PRIMARY KEY)", "CREATE TABLE u (id int)", "INSERT INTO t VALUES (1), (2), (3)")
	lock := func(s *drivers.Session, id int) error {
		_, err := s.ExecContext(t.Context(), "SELECT FROM t WHERE id = $1 FOR UPDATE", id)
		return err
	}
	// stall locks a row, and then falls silent in a COPY.
	stall := func(id int, limit time.Duration) (thaw func() error) {
		rows, writer := io.Pipe()
		done := make(chan error, 1)
		go func() {
			done <- d.weir.TransactWithin(t.Context(), limit, func(s *drivers.Session) error {
				if err := lock(s, id); err != nil {
					return err
				}
				return s.Raw(func(conn any) error {
					_, err := conn.(*stdlib.Conn).Conn().PgConn().CopyFrom(t.Context(), rows, "COPY u FROM STDIN")
					return err
				})
			})
		}()
		_, err := io.WriteString(writer, "7\n")
		require.NoError(t, err)
		return func() error {
			require.NoError(t, writer.Close())
			return <-done
		}
	}
	thawPatient, thawUnlimited, thawAbandoned := stall(1, time.Hour), stall(2, 0), stall(3, time.Second)

	for attempt := 1; ; attempt++ {
		err := d.weir.TransactWithin(t.Context(), time.Second, func(s *drivers.Session) error { return lock(s, 3) })
		if err == nil {
			break
		}
		require.Equal(t, drivers.Transient, drivers.ClassOf(err))
		require.Less(t, attempt, 30, err)
	}
	require.Error(t, thawAbandoned())
	require.NoError(t, thawPatient())
	require.NoError(t, thawUnlimited())
	require.Equal(t, []string{"7", "7"}, d.rows("SELECT * FROM u"))
}
