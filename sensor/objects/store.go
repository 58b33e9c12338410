package objects

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/weir/weir/sensor/internal/sqldb"
)

const (
	defaultMaxFileBytes = 16 << 30
	maxAttributes       = 200     // of a type
	maxDescriptionBytes = 1 << 20 // of an object
	maxIndexedBytes     = 1 << 20 // search sees this much of a text file
	maxPageSize         = 1000
)

// A Config sets up a Store. Only DB is required.
type Config struct {
	// DB is a SQLite or PostgreSQL database, which may be the sensor service's. It stays the host's to close.
	DB *sql.DB
	// MaxFileBytes defaults to 16 GiB.
	MaxFileBytes int64
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// A Store is safe for concurrent use, also by several instances.
type Store struct {
	db           *sqldb.DB
	maxFileBytes int64
	logger       *slog.Logger
}

// Open creates the store's tables if they are absent, refuses data that a later version wrote, and removes
// the remains of uploads that a crash cut short. It holds nothing that needs closing.
func Open(ctx context.Context, cfg Config) (*Store, error) {
	if cfg.DB == nil || cfg.MaxFileBytes < 0 {
		return nil, errors.New("objects: invalid config: DB is required, and MaxFileBytes must not be negative")
	}
	s := &Store{maxFileBytes: cmp.Or(cfg.MaxFileBytes, defaultMaxFileBytes), logger: cmp.Or(cfg.Logger, slog.Default())}
	var err error
	s.db, err = sqldb.Open(ctx, cfg.DB, sqldb.Schema{Component: "objects", Tables: []string{
		`CREATE TABLE weir_sensor_object_types (id TEXT PRIMARY KEY, definition TEXT NOT NULL)`,
		`CREATE TABLE weir_sensor_objects (number SERIAL_KEY, id TEXT NOT NULL UNIQUE, type TEXT NOT NULL, blob_id TEXT NOT NULL, state TEXT NOT NULL)`,
		`CREATE INDEX weir_sensor_objects_type ON weir_sensor_objects (type, number)`,
		`CREATE TABLE weir_sensor_object_texts (object BIGINT PRIMARY KEY, about TEXT NOT NULL, content TEXT NOT NULL)`,
		`CREATE TABLE weir_sensor_object_terms (term TEXT NOT NULL, object BIGINT NOT NULL, PRIMARY KEY (term, object))`,
		`CREATE INDEX weir_sensor_object_terms_object ON weir_sensor_object_terms (object)`,
		`CREATE TABLE weir_sensor_object_values (object BIGINT NOT NULL, name TEXT NOT NULL,
			as_bytes BLOB, as_float DOUBLE PRECISION, as_int BIGINT, PRIMARY KEY (object, name))`,
		`CREATE INDEX weir_sensor_object_values_bytes ON weir_sensor_object_values (name, as_bytes)`,
		`CREATE INDEX weir_sensor_object_values_float ON weir_sensor_object_values (name, as_float)`,
	}}, s.logger)
	if err == nil {
		err = s.db.SweepBlobs(ctx, time.Now())
	}
	if err != nil {
		return nil, fmt.Errorf("objects: %w", err)
	}
	return s, nil
}

// discard follows a commit, or its failure. What it leaves behind has expired, or will, and is swept later.
func (s *Store) discard(ctx context.Context, blob string) {
	if blob == "" {
		return
	}
	if err := s.db.DeleteBlob(context.WithoutCancel(ctx), blob); err != nil {
		s.logger.Warn("objects: removing a file that is no longer used failed", "error", err)
	}
}
