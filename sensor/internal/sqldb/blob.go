package sqldb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/weir/weir/sensor/internal/fault"
)

const (
	partBytes = 1 << 20
	// A blob that nothing keeps is swept after this long.
	blobLifetime = 7 * 24 * time.Hour
)

// NewID returns a random identifier.
func NewID() string { return strings.ToLower(rand.Text()) }

// PutBlob stores a stream a part at a time, so that neither memory nor a lock is held for long.
// The blob expires unless a transaction calls KeepBlob.
func (d *DB) PutBlob(ctx context.Context, src io.Reader, limit int64) (id string, size int64, err error) {
	id = NewID()
	_, err = d.Exec(ctx, `INSERT INTO weir_sensor_blobs VALUES ($1, -1, $2)`, id, time.Now().Add(blobLifetime).UnixMilli())
	if err != nil {
		return "", 0, err
	}
	if size, err = d.putParts(ctx, id, src, limit); err == nil {
		_, err = d.Exec(ctx, `UPDATE weir_sensor_blobs SET size = $1 WHERE id = $2`, size, id)
	}
	if err != nil {
		return "", 0, errors.Join(err, d.DeleteBlob(context.WithoutCancel(ctx), id))
	}
	return id, size, nil
}

func (d *DB) putParts(ctx context.Context, id string, src io.Reader, limit int64) (size int64, err error) {
	buf := make([]byte, partBytes)
	for part := 0; ; part++ {
		// io.ReadFull would not tell a short last part from an upload that broke off.
		n, readErr := 0, error(nil)
		for n < len(buf) && readErr == nil {
			var more int
			more, readErr = src.Read(buf[n:])
			n += more
		}
		if fault.Permanent(readErr) {
			return 0, readErr
		} else if readErr != nil && !errors.Is(readErr, io.EOF) {
			return 0, fault.Invalid("the file broke off: %w", readErr)
		}
		if size += int64(n); size > limit {
			return 0, fault.TooLarge("the file is larger than the limit of %d bytes", limit)
		}
		if n > 0 {
			if _, err := d.Exec(ctx, `INSERT INTO weir_sensor_parts VALUES ($1, $2, $3)`, id, part, buf[:n]); err != nil {
				return 0, err
			}
		}
		if readErr != nil {
			return size, nil
		}
	}
}

// KeepBlob stops a blob from expiring.
func (t Tx) KeepBlob(id string) error {
	_, err := t.Exec(`UPDATE weir_sensor_blobs SET expires = NULL WHERE id = $1`, id)
	return err
}

// RenewBlob gives a whole blob that nothing keeps a new lifetime, and returns its size.
func (t Tx) RenewBlob(id string) (size int64, err error) {
	err = t.Row(`UPDATE weir_sensor_blobs SET expires = $1 WHERE id = $2 AND size >= 0 AND expires IS NOT NULL RETURNING size`,
		time.Now().Add(blobLifetime).UnixMilli(), id).Scan(&size)
	return size, OrNotFound(err, "file", id)
}

// ExpireBlob marks a blob for the next sweep, in case a crash comes before DeleteBlob.
func (t Tx) ExpireBlob(id string) error {
	_, err := t.Exec(`UPDATE weir_sensor_blobs SET expires = 0 WHERE id = $1`, id)
	return err
}

// DeleteBlob removes a blob, a few parts to a commit so that other writers get their turn.
func (d *DB) DeleteBlob(ctx context.Context, id string) error {
	if _, err := d.Exec(ctx, `UPDATE weir_sensor_blobs SET size = -1, expires = 0 WHERE id = $1`, id); err != nil {
		return err
	}
	for {
		n, err := d.Exec(ctx, `DELETE FROM weir_sensor_parts WHERE blob_id = $1
			AND part IN (SELECT part FROM weir_sensor_parts WHERE blob_id = $1 LIMIT 32)`, id)
		if err != nil {
			return err
		}
		if n == 0 {
			_, err := d.Exec(ctx, `DELETE FROM weir_sensor_blobs WHERE id = $1`, id)
			return err
		}
	}
}

// SweepBlobs removes the blobs that have expired by now.
func (d *DB) SweepBlobs(ctx context.Context, now time.Time) error {
	var ids []string
	err := d.Read(ctx, func(tx Tx) (err error) {
		ids, err = Column[string](tx, `SELECT id FROM weir_sensor_blobs WHERE expires < $1`, now.UnixMilli())
		return err
	})
	for _, id := range ids {
		if err := d.DeleteBlob(ctx, id); err != nil {
			return err
		}
	}
	return err
}

// A Blob reads and seeks in a stored stream, holding one part.
type Blob struct {
	Offset int64
	Err    error // the database's failure, which a parser above may have reworded

	ctx  context.Context
	db   *DB
	id   string
	size int64
	part int64
	data []byte
}

// OpenBlob reads the blob of a known size.
func (d *DB) OpenBlob(ctx context.Context, id string, size int64) *Blob {
	return &Blob{ctx: ctx, db: d, id: id, size: size, part: -1}
}

func (b *Blob) Read(p []byte) (int, error) {
	if b.Offset >= b.size {
		return 0, io.EOF
	}
	if part := b.Offset / partBytes; part != b.part {
		err := b.db.Read(b.ctx, func(tx Tx) error {
			return tx.Row(`SELECT data FROM weir_sensor_parts WHERE blob_id = $1 AND part = $2`, b.id, part).Scan(&b.data)
		})
		if errors.Is(err, sql.ErrNoRows) {
			err = fault.NotFound("the file was removed while it was being read")
		}
		if err != nil {
			b.Err = err
			return 0, err
		}
		b.part = part
	}
	if int64(len(b.data)) <= b.Offset%partBytes {
		return 0, fmt.Errorf("part %d of the stored file %s is cut short", b.part, b.id)
	}
	n := copy(p, b.data[b.Offset%partBytes:])
	b.Offset += int64(n)
	return n, nil
}

// Seek implements io.Seeker.
func (b *Blob) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += b.Offset
	case io.SeekEnd:
		offset += b.size
	}
	if offset < 0 {
		return 0, errors.New("seek before the start of the file")
	}
	b.Offset = offset
	return offset, nil
}
