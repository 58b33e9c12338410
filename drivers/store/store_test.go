//go:build unix

package store_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/drivers/sqlite"
	"github.com/weir/weir/drivers/store"
)

func TestARestoredStoreBecomesItsOwnersAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "weir.db")
	db, err := sqlite.Open(path)
	require.NoError(t, err)
	defer db.Close()
	_, err = store.Open(t.Context(), db)
	require.NoError(t, err)
	files := []string{path, path + "-wal", path + "-shm"}
	for _, file := range files {
		require.NoError(t, os.Chmod(file, 0o664))
	}

	_, err = store.Open(t.Context(), db)
	require.NoError(t, err)
	for _, file := range files {
		info, err := os.Stat(file)
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), info.Mode(), file)
	}
}
