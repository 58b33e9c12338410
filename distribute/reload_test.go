package distribute_test

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/capture"
	"github.com/weir/weir/distribute"
	"github.com/weir/weir/drivers"
	"github.com/weir/weir/mapping"
	"github.com/weir/weir/paging"
	"github.com/weir/weir/subscribe"
)

// polledSite has one person, and a ward that bears the site's name.
func polledSite(t *testing.T, name string) paging.Config {
	db := openSQLite(t, filepath.Join(t.TempDir(), "his.db"))
	_, err := db.Exec(`CREATE TABLE people (id INTEGER PRIMARY KEY, ward TEXT); INSERT INTO people VALUES (1, 'W');
		CREATE TABLE wards (code TEXT PRIMARY KEY, name TEXT); INSERT INTO wards VALUES ('W', ?)`, name)
	require.NoError(t, err)
	return paging.Config{DB: db, Tables: []paging.Table{{Name: "people", By: paging.Sequence("id")}},
		Schedule: paging.Every(time.Hour), Logger: slog.New(slog.DiscardHandler)}
}

func wardBinding() *mapping.Binding {
	return mapping.Table("people").To(&mapping.Dataset{Code: "people", Key: []string{"id"}}, mapping.SameNames("id"),
		mapping.Lookup("ward", "ward", mapping.BaseTable{Table: "wards", Match: "code", Result: "name"}))
}

func (f *flow) poll(site paging.Config) *paging.Poller {
	poller, err := paging.NewPoller(site)
	require.NoError(f.t, err)
	f.config.Source = poller
	return poller
}

// A watchedMapper calls before ahead of each Prepare.
type watchedMapper struct {
	*mapping.Binding
	before func(context.Context, drivers.Catalog) error
}

func (m watchedMapper) Prepare(ctx context.Context, source drivers.Catalog) error {
	return errors.Join(m.before(ctx, source), m.Binding.Prepare(ctx, source))
}

func TestQueuedRowsAreLookedUpInTheDatabaseThatTheyCameFrom(t *testing.T) {
	f, next := newFlow(t), polledSite(t, "new")
	poller := f.poll(polledSite(t, "old"))
	mapped, release := make(chan struct{}), make(chan struct{})
	f.config.Mapper = mapping.Combine(mapping.MapperFunc(func(ctx context.Context, changes []weir.Change) ([]mapping.Outcome, error) {
		select {
		case mapped <- struct{}{}:
			<-release
		case <-release:
		}
		return mapping.Copy("none").Map(ctx, changes)
	}), wardBinding())
	f.start()
	go func() { _ = poller.RunNow(t.Context()) }()
	<-mapped
	time.AfterFunc(300*time.Millisecond, func() { close(release) })
	require.NoError(t, f.Reload(t.Context(), distribute.Reload{Source: poller.Revise(next)}))
	_, err := next.DB.Exec("INSERT INTO people VALUES (2, 'W')")
	require.NoError(t, err)
	f.flush()
	require.Equal(t, []string{"{id: 1, ward: old}", "{id: 2, ward: new}"}, f.centre.rows())
}

func TestARefusedReloadLeavesSharedBindingsWithTheOldDatabase(t *testing.T) {
	f, site, binding := newFlow(t), polledSite(t, "old"), wardBinding()
	poller := f.poll(site)
	f.config.Mapper = binding
	f.start().flush()
	for _, refuse := range []func(context.Context, drivers.Catalog) error{
		func(context.Context, drivers.Catalog) error { return errors.New("no") },
		func(context.Context, drivers.Catalog) error { panic("no") },
	} {
		reload := distribute.Reload{Source: poller.Revise(polledSite(t, "new")), Mapper: watchedMapper{binding, refuse}}
		require.ErrorContains(t, f.Reload(t.Context(), reload), "the reload is refused")
		_, err := site.DB.Exec("INSERT INTO people (ward) VALUES ('W')")
		require.NoError(t, err)
		f.flush()
	}
	require.Equal(t, []string{"{id: 1, ward: old}", "{id: 2, ward: old}", "{id: 3, ward: old}"}, f.centre.rows())
}

func TestAReloadRefusesTheRevisionOfAnotherPoller(t *testing.T) {
	f, site := newFlow(t), polledSite(t, "old")
	other, own := f.poll(site), f.poll(site)
	f.config.Source = struct{ *paging.Poller }{own}
	require.ErrorContains(t, f.start().Reload(t.Context(), distribute.Reload{Source: other.Revise(site)}), "another capturer")
	require.NoError(t, f.Reload(t.Context(), distribute.Reload{Source: own.Revise(site)}))
}

func TestAChunkThatWasReadBeforeAReloadIsReadAgain(t *testing.T) {
	f := newFlow(t).withHistory(1)
	started, reloaded := make(chan struct{}), make(chan error, 1)
	f.source.afterRead = sync.OnceFunc(func() {
		<-started
		_, err := f.source.db.Exec("UPDATE people SET a = 'revised'")
		reloaded <- errors.Join(err, f.Reload(t.Context(), distribute.Reload{Mapper: mapping.Copy()}))
	})
	f.start()
	close(started)
	require.NoError(t, <-reloaded)
	f.requireEqual()
}

func TestAReplayNeverMeetsAMapperThatIsNotPrepared(t *testing.T) {
	f := newFlow(t)
	f.config.Mapper = mapping.MapperFunc(func(context.Context, []weir.Change) ([]mapping.Outcome, error) { panic("broken") })
	f.start().flush(insert(1, "a", "b"))
	var mended atomic.Bool
	f.stop().config.Mapper = watchedMapper{
		mapping.Table("people").To(&mapping.Dataset{Code: "people", Key: []string{"id"}}, mapping.SameNames("id", "a", "b")),
		func(context.Context, drivers.Catalog) error {
			if mended.Load() {
				return nil
			}
			return errors.New("the source is away")
		}}
	_, err := f.start().Replay(t.Context(), weir.RejectQuery{})
	require.ErrorContains(t, err, "the source is away")
	mended.Store(true)
	require.Equal(t, 1, f.replay())
	f.requireEqual()
}

// A latePoller hears of nothing that is cleared until it is let.
type latePoller struct {
	capture.Poller
	let <-chan struct{}
}

func (p latePoller) SetCleared(ctx context.Context, tables []string) error {
	select {
	case <-p.let:
		return p.Poller.SetCleared(ctx, tables)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestResumeFinishesAClearThatWasCutShort(t *testing.T) {
	f, let := newFlow(t), make(chan struct{})
	poller := f.poll(polledSite(t, "old"))
	f.config.Source, f.config.Mapper = latePoller{poller, let}, wardBinding()
	f.centre.outage = errors.New("down")
	f.start()
	require.NoError(t, poller.RunNow(t.Context()))
	go func() { _ = f.Clear(t.Context(), "people", distribute.DropUnsent) }()
	f.await(func(s distribute.Status) bool { return s.Cleared != nil })
	time.AfterFunc(300*time.Millisecond, func() { close(let) })
	require.NoError(t, f.Resume(t.Context(), "people"))
	f.centre.set(func() { f.centre.outage = nil })
	f.flush()
	require.Equal(t, []string{"{id: 1, ward: old}"}, f.centre.rows())
}

func TestAHubRefusesAPauseThatItWouldNotKeep(t *testing.T) {
	f := newFlow(t)
	hub, err := subscribe.NewHub(subscribe.HubConfig{})
	require.NoError(t, err)
	f.config.Source = hub
	require.ErrorContains(t, f.start().Pause(t.Context(), "people"), "a hub cannot hold a dataset back")
}
