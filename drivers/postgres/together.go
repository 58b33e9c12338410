package postgres

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir/drivers"
)

// From togetherRows on, a write is worth a COPY and round trips of its own.
const togetherRows, togetherSize = 200, 1 << 20

// WriteTogether sends statements without waiting for each one's answer.
func (d *dialect) WriteTogether(ctx context.Context, s *drivers.Session, writes []drivers.Write) (done int, err error) {
	batch, size := new(pgconn.Batch), 0
	for _, w := range writes {
		b := d.newBulkWrite(s, w)
		if len(w.Rows) >= togetherRows || len(b.unchangeable) > 0 || b.check() != nil {
			break
		}
		for _, row := range w.Rows {
			size += sizeOf(row)
		}
		if b.batch, b.copy = batch, false; size > togetherSize || b.run(ctx) != nil {
			break
		}
		done++
	}
	if done == 0 {
		return 0, nil
	}
	sent, err := native(s, func(conn *pgconn.PgConn) error { return conn.ExecBatch(ctx, batch).Close() })
	if !sent {
		return 0, nil
	}
	return done, err
}
