package distribute_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/distribute"
)

// withLog returns a function that reads the log, once the publisher has stopped.
func (f *flow) withLog() func() string {
	var log strings.Builder
	f.config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	return log.String
}

func TestAFullStoreNamesItsCureAndHeals(t *testing.T) {
	f, db := newFlow(t), openSQLite(t, filepath.Join(t.TempDir(), "weir.db"))
	log := f.withLog()
	f.config.Store = openStore(t, db)
	f.start().flush()
	_, err := db.Exec("PRAGMA max_page_count = 1")
	require.NoError(t, err)
	f.source.commit(inserts(1, 5000)...)
	status := f.await(func(s distribute.Status) bool { return s.Source.State == distribute.StateStoreFull })
	require.Regexp(t, "the store's disk is full.*free some space", status.Source.LastError)

	_, err = db.Exec("PRAGMA max_page_count = 1000000")
	require.NoError(t, err)
	f.requireEqual()
	f.await(func(s distribute.Status) bool {
		return s.Source.State == distribute.StateRunning && s.Source.LastError == ""
	})
	f.stop()
	require.Regexp(t, "(?s)the store's disk is full.*free some space.*the store works again", log())
}

func TestAStoreThatDoesNotAnswerIsTriedAgain(t *testing.T) {
	f, db := newFlow(t), openSQLite(t, filepath.Join(t.TempDir(), "weir.db"))
	f.config.Store, f.config.StoreTimeout = openStore(t, db), time.Second
	only, err := db.Conn(t.Context())
	require.NoError(t, err)
	f.start().source.commit(insert(1, "a", "b"))
	require.Eventually(t, func() bool {
		status, _ := f.Status(t.Context())
		return status.Source.State == distribute.StateRetrying && strings.HasSuffix(status.Source.LastError, "within the StoreTimeout of 1s")
	}, patience, 10*time.Millisecond)
	require.NoError(t, only.Close())
	f.requireEqual()
}

func TestACallerIsNotKeptByAQueueThatIsStuck(t *testing.T) {
	f, db := newFlow(t), openSQLite(t, filepath.Join(t.TempDir(), "weir.db"))
	f.config.Store = openStore(t, db)
	f.start().flush()
	only, err := db.Conn(t.Context())
	require.NoError(t, err)
	defer only.Close()
	f.source.commit(insert(1, strings.Repeat("x", 12<<20), "b")) // it fills the queue
	require.NoError(t, f.source.CatchUp(t.Context()))

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, f.Flush(ctx), context.DeadlineExceeded)
	require.NoError(t, only.Close())
	f.flush()
	require.Len(t, f.centre.rows(), 1)
}

type logLines chan string

func (lines logLines) Write(line []byte) (int, error) {
	lines <- string(line)
	return len(line), nil
}

func TestAStandbySaysWhenItTakesOver(t *testing.T) {
	f, lines := newFlow(t), make(logLines, 100)
	f.start().flush()
	standby := *f
	standby.config.Logger = slog.New(slog.NewTextHandler(lines, nil))
	standby.start()
	require.Contains(t, <-lines, "standing by")
	f.stop()
	require.Contains(t, <-lines, "taking over as the active publisher")
}
