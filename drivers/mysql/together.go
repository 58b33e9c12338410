package mysql

import (
	"context"

	"github.com/weir/weir"
	"github.com/weir/weir/drivers"
)

// WriteTogether uses MariaDB's anonymous block. MySQL has none, and its several statements to a query
// would have to be allowed on the whole connection, for the host's own SQL too.
func (d *dialect) WriteTogether(ctx context.Context, s *drivers.Session, writes []drivers.Write) (done int, err error) {
	facts := d.facts.Load()
	if facts == nil || !facts.isMariaDB() {
		return 0, nil
	}
	block := []byte("BEGIN NOT ATOMIC ")
	for _, w := range writes {
		b := d.newBulk(w, facts)
		if b.sql = block; !b.addWhole() || len(b.sql) > min(statementSize, facts.maxPacket/2) {
			break
		}
		block, done = append(b.sql, ';'), done+1
	}
	if done > 0 {
		_, err = s.ExecContext(ctx, string(block)+" END")
	}
	return done, err
}

// addWhole adds the write as one statement, unless it needs more or is better done alone.
func (b *bulk) addWhole() bool {
	switch rows := b.Rows; {
	case len(rows) >= minLoadRows || fitting(rows) < len(rows):
		return false
	case b.Op == weir.OpInsert:
		b.insert(rows)
	case b.Op == weir.OpUpsert && b.canUpsert():
		b.suffix = b.onDuplicate()
		b.insert(rows)
	case b.Op == weir.OpUpdate && len(rows) <= updateRows && len(b.Columns) > len(b.key):
		b.update(rows)
	case b.Op == weir.OpDelete:
		b.delete(rows)
	default:
		return false
	}
	return b.err == nil
}
