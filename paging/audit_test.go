package paging_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/distribute"
	"github.com/weir/weir/paging"
)

// trail is oldest first.
func (p *publication) trail() (lines []string) {
	entries, err := p.publisher.AuditTrail(p.t.Context(), "", 0)
	require.NoError(p.t, err)
	for _, e := range slices.Backward(entries) {
		lines = append(lines, e.Who+"|"+e.What+"|"+e.Why)
	}
	return lines
}

func TestSteeringIsAudited(t *testing.T) {
	r := newRig(t, embedded, "CREATE TABLE t (id INTEGER PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
	r.config.Tables = []paging.Table{{Name: "t", By: paging.Sequence("id"), Sweep: byHand()}}
	p := publish(t, r.config, open(t, embedded), distribute.Config{Sinks: map[string]distribute.Sink{"centre": &centre{}}})
	ctx := weir.WithActor(r.ctx(), "admin", "a test")

	require.NoError(t, p.poller.Pause(ctx, "t"))
	require.NoError(t, p.poller.Resume(r.ctx(), "t"))
	require.NoError(t, p.poller.SetCursor(ctx, "t", weir.Text("2")))
	require.NoError(t, p.poller.SetCursor(ctx, "t", weir.Value{}))
	require.NoError(t, p.poller.SetTitle(ctx, "t", "员工"))
	require.NoError(t, p.poller.SetNextRun(ctx, "t", time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)))
	require.NoError(t, p.poller.ConfirmDeletes(ctx, "t", 12))
	require.NoError(t, p.poller.Forget(ctx, "former"))

	// Neither what is refused nor what only runs early has an entry.
	require.Error(t, p.poller.SetCursor(ctx, "t", weir.Text("two")))
	require.Error(t, p.poller.Forget(ctx, "t"))
	require.NoError(t, p.poller.RunNow(ctx, "t"))
	require.NoError(t, p.poller.SweepNow(ctx, "t"))
	p.drain()

	require.Equal(t, []string{
		"admin|pause table t|a test",
		"|resume table t|",
		"admin|set the cursor of table t to a given value|a test",
		"admin|set the cursor of table t to the oldest row|a test",
		`admin|title table t "员工"|a test`,
		"admin|set the next run of table t to 2100-01-01T00:00:00Z|a test",
		"admin|confirm 12 deletes of table t|a test",
		"admin|forget table former|a test",
	}, p.trail())
}
