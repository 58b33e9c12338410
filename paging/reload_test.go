package paging_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/distribute"
	"github.com/weir/weir/mapping"
	"github.com/weir/weir/paging"
)

// A hospital polls tables that are all views of one, with five rows.
type hospital struct {
	*publication
	rig     *rig
	centre  centre
	restart func(mapping.Mapper)
}

func newHospital(t *testing.T, mapper mapping.Mapper, tables ...string) *hospital {
	h, state := &hospital{rig: newRig(t, embedded, createStamped, fiveRows)}, open(t, embedded)
	h.restart = func(mapper mapping.Mapper) {
		h.publication = publish(t, h.config(tables...), state, distribute.Config{Mapper: mapper, Sinks: map[string]distribute.Sink{"centre": &h.centre}})
	}
	h.restart(mapper)
	return h
}

func (h *hospital) config(tables ...string) paging.Config {
	cfg := h.rig.config
	for _, name := range tables {
		table := paging.Table{Name: name, From: "t", Group: "all", PageRows: 2}
		if name != "scanned" {
			table.By = paging.Sequence("id")
		}
		cfg.Tables = append(cfg.Tables, table)
	}
	return cfg
}

func (h *hospital) reload(mapper mapping.Mapper, tables ...string) error {
	return h.publisher.Reload(h.rig.ctx(), distribute.Reload{Mapper: mapper, Source: h.poller.Revise(h.config(tables...))})
}

// expect polls, and compares what the centre has got since it was last called, as in "A1 A2".
func (h *hospital) expect(want string, why ...any) {
	h.t.Helper()
	h.drain()
	var got []string
	for _, r := range h.centre.take(func(weir.Record) bool { return true }) {
		got = append(got, r.Dataset+r.Key().String())
	}
	slices.Sort(got)
	require.Equal(h.t, want, strings.Join(got, " "), why...)
}

func bind(table, dataset string) mapping.Mapper {
	return mapping.Table(table).To(&mapping.Dataset{Code: dataset, Key: []string{"id"}}, mapping.SameNames("id"))
}

func TestReloadTakesTablesAndMapperTogetherOrNotAtAll(t *testing.T) {
	h := newHospital(t, bind("a", "A"), "a")
	h.expect("A1 A2 A3 A4 A5")

	both := mapping.Combine(bind("a", "A"), bind("b", "B"))
	require.ErrorContains(t, h.reload(both, "a", "c"), "does not list table b")
	require.ErrorContains(t, h.reload(nil, "b"), "does not list table a")
	require.ErrorContains(t, h.reload(both, "a", "b", "b"), "listed twice")
	require.Equal(t, []string{"a"}, h.poller.Tables())
	h.rig.exec("INSERT INTO t (id) VALUES (6)")
	h.expect("A6")

	require.NoError(t, h.reload(both, "a", "b"))
	h.expect("B1 B2 B3 B4 B5 B6", "the cursor of a is kept")
	trail, err := h.publisher.AuditTrail(t.Context(), "", 0)
	require.NoError(t, err)
	require.Len(t, trail, 1)
	require.Equal(t, "reload the source and the mapper", trail[0].What)
}

func TestReloadLosesNoRowThatWasOnItsWay(t *testing.T) {
	h := newHospital(t, bind("a", "A"), "a")
	h.rig.exec(series("200") + "INSERT INTO t (id) SELECT n + 5 FROM s")
	h.rig.config.Schedule = paging.Every(time.Millisecond)
	slowly := func(mapper mapping.Mapper) mapping.Mapper { // so that batches queue behind it
		return mapping.Combine(mapper, mapping.MapperFunc(func(ctx context.Context, changes []weir.Change) ([]mapping.Outcome, error) {
			time.Sleep(2 * time.Millisecond)
			return mapping.Copy("none").Map(ctx, changes)
		}))
	}
	for range 10 {
		require.NoError(t, h.reload(slowly(bind("b", "B")), "b"))
		time.Sleep(5 * time.Millisecond)
		require.NoError(t, h.reload(slowly(bind("a", "A")), "a"))
		time.Sleep(5 * time.Millisecond)
	}
	require.NoError(t, h.reload(mapping.Combine(bind("a", "A"), bind("b", "B")), "a", "b"))
	h.drain()
	for _, dataset := range []string{"A", "B"} {
		require.Len(t, h.centre.take(func(r weir.Record) bool { return r.Dataset == dataset }), 205, dataset)
	}
}

func TestReloadOfTablesMendsAFailingMapper(t *testing.T) {
	var tried atomic.Bool
	h := newHospital(t, mapping.MapperFunc(func(context.Context, []weir.Change) ([]mapping.Outcome, error) {
		tried.Store(true)
		return nil, errors.New("broken")
	}), "a")
	require.NoError(t, h.poller.SetNextRun(h.rig.ctx(), "a", time.Now()))
	eventually(t, "the mapper fails", tried.Load)
	require.NoError(t, h.reload(bind("a", "A"), "a", "b"))
	h.expect("A1 A2 A3 A4 A5")
}

func TestFlushPollsAndNamesTheTableThatItCouldNot(t *testing.T) {
	h := newHospital(t, mapping.Copy(), "a", "b")
	require.NoError(t, h.poller.Pause(h.rig.ctx(), "b"))
	h.expect("a1 a2 a3 a4 a5")
	h.rig.exec("DROP TABLE t")
	require.ErrorContains(t, h.publisher.Flush(h.rig.ctx()), "table a")
}

func TestPauseRefusesADatasetThatIsNotFed(t *testing.T) {
	h := newHospital(t, bind("a", "A"), "a")
	require.ErrorContains(t, h.publisher.Pause(h.rig.ctx(), "a"), `feeds no dataset "a"`)
	require.NoError(t, h.publisher.Pause(h.rig.ctx(), "A"))
}

func TestClearDropsTheCursorsOfItsOwnTables(t *testing.T) {
	mapper := mapping.Combine(bind("a", "A"), bind("scanned", "A"), bind("shared", "A"), bind("shared", "B"))
	h := newHospital(t, mapper, "a", "scanned", "shared")
	h.expect("A1 A1 A1 A2 A2 A2 A3 A3 A3 A4 A4 A4 A5 A5 A5 B1 B2 B3 B4 B5")

	require.NoError(t, h.publisher.Clear(h.rig.ctx(), "A", distribute.SendUnsent))
	h.rig.exec("INSERT INTO t (id) VALUES (6)", "DELETE FROM t WHERE id < 5")
	h.expect("B6", "the rest of the group runs on")
	h.stop()
	h.restart(mapper)
	h.expect("")
	status := h.poller.Status()
	require.Equal(t, []any{paging.StateCleared, weir.Value{}, paging.StateCleared, weir.Int(6)},
		[]any{status[0].State, status[0].Cursor, status[1].State, status[2].Cursor})
	require.ErrorContains(t, h.poller.SetCursor(h.rig.ctx(), "a", weir.Int(1)), "cleared")

	require.NoError(t, h.publisher.Resume(h.rig.ctx(), "A"))
	h.expect("A5 A5 A6 A6", "both start afresh, with no deletes from old fingerprints")

	require.NoError(t, h.publisher.Clear(h.rig.ctx(), "A", distribute.SendUnsent))
	require.NoError(t, h.publisher.Reload(h.rig.ctx(), distribute.Reload{Mapper: mapping.Combine(bind("a", "C"), bind("shared", "B"))}))
	h.expect("C5 C6", "the right binding gets the table's history")
}

func TestClearDropsTheCursorOfATableThatIsNoLongerListed(t *testing.T) {
	h := newHospital(t, mapping.Combine(bind("a", "A"), bind("b", "B")), "a", "b")
	h.expect("A1 A2 A3 A4 A5 B1 B2 B3 B4 B5")
	require.NoError(t, h.reload(bind("c", "C"), "c"))
	require.NoError(t, h.publisher.Clear(h.rig.ctx(), "A", distribute.SendUnsent))
	require.NoError(t, h.reload(mapping.Combine(bind("a", "D"), bind("b", "B")), "a", "b"))
	h.expect("D1 D2 D3 D4 D5")
}

func TestAClearedTableWaitsWhileItHasNoBinding(t *testing.T) {
	h := newHospital(t, mapping.Combine(bind("a", "A"), bind("b", "B")), "a", "b")
	h.expect("A1 A2 A3 A4 A5 B1 B2 B3 B4 B5")
	require.NoError(t, h.publisher.Clear(h.rig.ctx(), "A", distribute.SendUnsent))
	require.NoError(t, h.reload(bind("b", "B"), "a", "b"))
	h.expect("")
	h.stop()
	h.restart(bind("b", "B"))
	h.expect("")
	require.NoError(t, h.reload(mapping.Combine(bind("a", "C"), bind("b", "B")), "a", "b"))
	h.expect("C1 C2 C3 C4 C5")
}

func TestAnUnlistedTableThatFedNothingKeepsItsCursor(t *testing.T) {
	h := newHospital(t, bind("b", "B"), "a", "b")
	h.expect("B1 B2 B3 B4 B5")
	require.NoError(t, h.reload(bind("b", "B"), "b"))
	h.expect("")
	h.rig.exec("INSERT INTO t (id) VALUES (6)")
	require.NoError(t, h.reload(mapping.Combine(bind("a", "A"), bind("b", "B")), "a", "b"))
	h.expect("A6 B6")
}

func TestReloadDropsNoRowsThatWaitForAFailingMapper(t *testing.T) {
	var tried, mended atomic.Bool
	gate := mapping.Table("a").Each(func(context.Context, weir.Change) ([]weir.Record, error) {
		if tried.Store(true); !mended.Load() {
			return nil, mapping.ErrRetry
		}
		return nil, nil
	})
	h := newHospital(t, mapping.Combine(bind("a", "A"), gate), "a")
	require.NoError(t, h.poller.SetNextRun(h.rig.ctx(), "a", time.Now()))
	eventually(t, "the mapper fails", tried.Load)
	require.ErrorContains(t, h.reload(bind("b", "B"), "b"), "rows of table a")
	mended.Store(true)
	h.expect("A1 A2 A3 A4 A5")
}
