package postgres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/weir/weir/drivers"
)

// idleMark is "weir" in ASCII. A transaction with a limit holds the shared advisory lock (idleMark, limit in milliseconds).
const idleMark = "2003134834"

// LimitIdle cannot leave it all to the server, whose limit does not run while it waits for its client within a
// statement, as in a COPY. Such a transaction is ended by the next one that waits too long for a lock.
func (*dialect) LimitIdle(ctx context.Context, s *drivers.Session, limit time.Duration) (func(context.Context, *drivers.Session, error) error, error) {
	_, err := s.ExecContext(ctx, fmt.Sprintf(`SELECT set_config('idle_in_transaction_session_timeout', '%d', true),
		set_config('lock_timeout', coalesce(nullif(current_setting('lock_timeout'), '0'), '%[1]d'), true),
		pg_advisory_xact_lock_shared(`+idleMark+`, %[1]d)`, min(max(limit.Milliseconds(), 1000), math.MaxInt32)))
	return endAbandoned, err
}

func endAbandoned(ctx context.Context, s *drivers.Session, outcome error) error {
	const lockNotAvailable = "55P03"
	if failure, ok := errors.AsType[*drivers.Error](outcome); !ok || failure.Code != lockNotAvailable {
		return nil
	}
	_, err := s.ExecContext(ctx, `SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE locktype = 'advisory' AND classid = `+idleMark+` AND objsubid = 2 AND datname = current_database()
		AND wait_event_type = 'Client' AND state_change < clock_timestamp() - objid::int8 * interval '1 ms'`)
	return err
}
