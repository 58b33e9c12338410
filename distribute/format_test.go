package distribute_test

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/distribute"
	"github.com/weir/weir/mapping"
)

var writeGolden = flag.Bool("write-golden", false, "write the golden store; only for a format that has not been released")

const goldenStore = "testdata/store1.db"

// goldenLog is the source's history: one transaction for each step of writeGoldenStore.
var goldenLog = [][]weir.Change{
	{insert(1, "员工䶮", "b"), insert(2, "bad", "b"), insert(3, "refused", "b")},
	{update(1, 4, "", "unsent")},
	{insert(5, "paused", "b")},
}

func goldenFlow(t *testing.T, path string) *flow {
	f := newFlow(t)
	f.config.Store, f.config.Mapper = openStore(t, openSQLite(t, path)), strict()
	f.config.Retention = 200 * 365 * 24 * time.Hour
	return f
}

// writeGoldenStore leaves a sent and an unsent page, a reject of each stage, and a refresh that has not begun.
func writeGoldenStore(t *testing.T) {
	path := filepath.Join(t.TempDir(), "weir.db")
	f, ctx := goldenFlow(t, path), weir.WithActor(t.Context(), "operator", "a test")
	f.config.BackfillQuiet = func(time.Time) bool { return true }
	f.centre.refuse = func(r weir.Record) bool { return r.Row.Get("a").String() == "refused" }
	f.start().flush(goldenLog[0]...)
	f.centre.set(func() { f.centre.outage = errors.New("down") })
	f.source.commit(goldenLog[1]...)
	f.await(func(s distribute.Status) bool { return s.Page == 2 })
	require.NoError(t, f.Pause(ctx, "people"))
	f.source.commit(goldenLog[2]...)
	f.await(func(s distribute.Status) bool { return s.Rejects[weir.StagePause] == 1 })
	require.NoError(t, f.Refresh(ctx, distribute.Refresh{Table: "people"}))
	f.stop()
	require.NoError(t, os.RemoveAll(goldenStore))
	_, err := openSQLite(t, path).Exec("PRAGMA page_size = 512; VACUUM INTO '" + goldenStore + "'")
	require.NoError(t, err)
}

func TestAStoreOfFormatOneOpensWhole(t *testing.T) {
	if *writeGolden {
		writeGoldenStore(t)
	}
	content, err := os.ReadFile(goldenStore)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "weir.db")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	f, ctx := goldenFlow(t, path), t.Context()
	for _, changes := range goldenLog {
		f.source.commit(changes...)
	}
	f.config.BackfillQuiet, f.centre.outage = func(time.Time) bool { return true }, errors.New("down")

	status := f.start().await(func(s distribute.Status) bool { return s.Source.State == distribute.StateRunning })
	require.EqualValues(t, 2, status.Page)
	require.Equal(t, []string{"people"}, status.Paused)
	require.Equal(t, map[string]distribute.TableCounts{"people": {Captured: 5,
		Datasets: map[string]distribute.DatasetCounts{"people": {Paged: 3, Rejected: 1, Paused: 1}}}}, status.Tables)
	require.EqualValues(t, 1, status.Sinks[0].Page)
	require.Equal(t, map[string]int64{"people": 2}, status.Sinks[0].Acknowledged)
	require.Equal(t, "people", status.Refreshes[0].Table)

	rejects := f.rejects()
	require.Len(t, rejects, 3)
	require.Equal(t, []weir.Stage{weir.StageMap, weir.StageSend, weir.StagePause}, []weir.Stage{rejects[0].Stage, rejects[1].Stage, rejects[2].Stage})
	require.Equal(t, goldenLog[0][1], rejects[0].Change)
	require.Equal(t, goldenLog[0][2].After, rejects[1].Record.Row)
	require.Equal(t, goldenLog[2][0], rejects[2].Change)

	sightings, err := f.Trace(ctx, "people", "1")
	require.NoError(t, err)
	require.Len(t, sightings, 2)
	require.Equal(t, "{id: 4, b: unsent}", sightings[0].Record.Row.String())
	require.Equal(t, "{id: 1, a: 员工䶮, b: b}", sightings[1].Record.Row.String())
	require.Equal(t, 1, sightings[1].Page.Sends[0].Refused)

	trail, err := f.AuditTrail(ctx, "", 0)
	require.NoError(t, err)
	require.True(t, slices.ContainsFunc(trail, func(e weir.AuditEntry) bool {
		return e.Who == "operator" && e.Why == "a test" && e.What == "refresh table people"
	}))

	// An empty centre gets both pages, the rejects and the refresh.
	f.stop()
	f.config.BackfillQuiet, f.config.Mapper, f.centre.outage = nil, mapping.Copy(), nil
	require.NoError(t, f.start().Resume(ctx, "people"))
	f.replay()
	f.requireEqual()
	require.Empty(t, f.rejects())
}
