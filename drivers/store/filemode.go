package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/weir/weir"
	"github.com/weir/weir/drivers"
)

// makePrivate leaves an SQLite store's files to their owner alone, since a restore or a copy makes them
// wider. SQLite gives the journals that it creates later the mode of the database.
func makePrivate(ctx context.Context, db *drivers.DB) error {
	if db.Dialect.Traits().Product != "SQLite" {
		return nil
	}
	var path string
	err := db.QueryRowContext(ctx, "SELECT file FROM pragma_database_list WHERE name = 'main'").Scan(&path)
	if err != nil || path == "" { // it is in memory
		return db.Classify(err)
	}
	for _, file := range []string{path, path + "-wal", path + "-shm", path + "-journal"} {
		info, err := os.Stat(file)
		if err == nil && info.Mode()&0o077 != 0 {
			err = os.Chmod(file, info.Mode()&0o700)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return weir.Fatal(fmt.Errorf("store: others may read its patient data: %w", err), "give the file to the account that runs the publisher")
		}
	}
	return nil
}
