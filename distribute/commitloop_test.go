package distribute_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/distribute"
	"github.com/weir/weir/mapping"
)

func TestReloadMendsAMapperThatKeepsFailing(t *testing.T) {
	f := newFlow(t)
	f.config.Mapper = mapping.MapperFunc(func(context.Context, []weir.Change) ([]mapping.Outcome, error) { return nil, errors.New("broken") })
	f.source.commit(insert(1, "a", "b"))
	f.start().await(func(s distribute.Status) bool { return s.Source.LastError != "" })
	require.NoError(t, f.Reload(t.Context(), distribute.Reload{Mapper: mapping.Copy()}))
	f.requireEqual()
}

func TestCaptureLeavesAStuckSinkBehind(t *testing.T) {
	f := newFlow(t)
	const rows = 12
	release := make(chan struct{})
	f.config.Sinks["centre"] = distribute.SinkFunc(func(ctx context.Context, page weir.Page) (weir.Receipt, error) {
		select {
		case <-release:
			return f.centre.Send(ctx, page)
		case <-ctx.Done():
			return weir.Receipt{}, ctx.Err()
		}
	})
	f.start()
	for id := range rows {
		f.source.commit(insert(id, strings.Repeat("x", 1<<20), "b"))
	}
	f.await(func(s distribute.Status) bool { return s.Page == rows })
	close(release)
	f.requireEqual()
}

func TestAPollerIsNotBackfilled(t *testing.T) {
	f := newFlow(t)
	_, err := f.source.db.Exec("INSERT INTO people VALUES (1, 'a', 'b')")
	require.NoError(t, err)
	f.config.Source, f.config.Backfill = idlePoller{f.source}, true
	f.start().flush()
	require.Empty(t, f.centre.rows())
}

type idlePoller struct{ *loggedTable }

func (idlePoller) RunNow(context.Context, ...string) error    { return nil }
func (idlePoller) SetCleared(context.Context, []string) error { return nil }
func (idlePoller) NotDue(_ context.Context, _ string, keys []weir.Key) ([]bool, error) {
	return make([]bool, len(keys)), nil
}
