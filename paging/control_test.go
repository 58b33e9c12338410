package paging_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/drivers"
	"github.com/weir/weir/drivers/drivertest"
	"github.com/weir/weir/paging"
)

const fiveRows = "INSERT INTO t (id) VALUES (1), (2), (3), (4), (5)"

// before returns a Table.Wrap that calls hook ahead of each page.
func before(hook func(context.Context, paging.Cursor) error) func(paging.Pager) paging.Pager {
	return func(pager paging.Pager) paging.Pager {
		return paging.PagerFunc(func(ctx context.Context, c paging.Cursor) (paging.Result, error) {
			if err := hook(ctx, c); err != nil {
				return paging.Result{}, err
			}
			return pager.Next(ctx, c)
		})
	}
}

func TestStartAndSetCursor(t *testing.T) {
	r := newRig(t, embedded, createStamped, fiveRows)
	r.start(paging.Table{Name: "t", By: paging.Sequence("id"), Start: weir.Text("4")})
	r.expect("4 5")
	r.start(paging.Table{Name: "t", By: paging.Sequence("id"), Start: weir.Int(1)})
	r.expect("", "Start is used once")

	require.ErrorContains(t, r.SetCursor(r.ctx(), "t", weir.Text("yesterday")), "must be a number")
	require.ErrorIs(t, r.SetCursor(r.ctx(), "nowhere", weir.Int(1)), drivers.ErrNoTable)
	require.NoError(t, r.SetCursor(r.ctx(), "t", weir.Text(" 2 ")))
	r.start()
	cursor, err := r.Cursor(r.ctx(), "t")
	require.NoError(t, err)
	require.Equal(t, weir.Int(2), cursor)
	r.expect("2 3 4 5")

	require.NoError(t, r.SetCursor(r.ctx(), "t", weir.Int(8)))
	r.exec("INSERT INTO t (id) VALUES (7), (8)")
	r.expect("8")
}

func TestSetCursorDuringARun(t *testing.T) {
	r := newRig(t, embedded, createStamped, fiveRows)
	var once sync.Once
	r.start(paging.Table{Name: "t", By: paging.Sequence("id"), PageRows: 2, Wrap: before(func(ctx context.Context, c paging.Cursor) (err error) {
		if c.After != nil {
			once.Do(func() { err = r.SetCursor(ctx, "t", weir.Int(5)) })
		}
		return err
	})})
	r.expect("1 2 5")
}

func TestPauseTitleAndNextRunSurviveARestart(t *testing.T) {
	r := newRig(t, embedded, createStamped, fiveRows)
	r.config.Schedule = paging.Every(time.Hour)
	r.start(paging.Table{Name: "t", By: paging.Sequence("id")})
	r.recorder.Await(t, 5)
	r.poll()
	require.Greater(t, time.Until(r.status().NextRun), 50*time.Minute)

	require.NoError(t, r.Pause(r.ctx(), "t"))
	require.NoError(t, r.SetTitle(r.ctx(), "t", "病案首页"))
	longAgo := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	require.NoError(t, r.SetNextRun(r.ctx(), "t", longAgo))
	r.exec("INSERT INTO t (id) VALUES (6)")
	r.start()
	require.ErrorContains(t, r.RunNow(r.ctx(), "t"), "paused")
	r.expect("")
	status := r.status()
	require.Equal(t, []any{paging.StatePaused, "病案首页", longAgo}, []any{status.State, status.Title, status.NextRun})

	require.NoError(t, r.Resume(r.ctx(), "t"))
	r.recorder.Await(t, 1)
	eventually(t, "the missed runs to become one", func() bool { return time.Until(r.status().NextRun) > 50*time.Minute })
	r.recorder.Stop(t)
	require.Equal(t, paging.StateStopped, r.status().State)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	require.ErrorContains(t, r.Pause(ctx, "t"), "not running")
}

func TestCronKeepsItsZone(t *testing.T) {
	r := newRig(t, embedded, createStamped)
	beijing := time.FixedZone("CST", 8*3600)
	r.start(paging.Table{Name: "t", Schedule: paging.Cron("30 2 * * *", beijing)})
	require.Equal(t, "18:30", r.status().NextRun.UTC().Format("15:04"))
}

func TestReload(t *testing.T) {
	r := newRig(t, embedded, createStamped, fiveRows, "CREATE TABLE u (id INTEGER PRIMARY KEY)", "INSERT INTO u VALUES (9)")
	r.start(paging.Table{Name: "t", By: paging.Sequence("id")})
	r.expect("1 2 3 4 5")

	next := r.config
	next.Tables = []paging.Table{{Name: "t", By: paging.Sequence("id")}, {Name: "u"}, {Name: "missing"}}
	require.ErrorContains(t, r.reload(next), "table missing")
	require.Equal(t, []string{"t"}, r.Tables())
	r.expect("")

	next.Tables = next.Tables[:2]
	require.NoError(t, r.reload(next))
	r.expect("9", "the cursor of t is kept")

	r.exec("UPDATE t SET v = 10 - id")
	next.Tables = []paging.Table{{Name: "t", By: paging.Sequence("v")}}
	require.NoError(t, r.reload(next))
	r.expect("5 4 3 2 1", "under another column the table starts again")

	require.ErrorContains(t, r.Forget(r.ctx(), "t"), "still polled")
	require.NoError(t, r.Forget(r.ctx(), "u"))
	next.Tables = append(next.Tables, paging.Table{Name: "u"})
	require.NoError(t, r.reload(next))
	r.expect("9")
}

func TestGroupRunsInOrder(t *testing.T) {
	r := newRig(t, embedded, createStamped, "INSERT INTO t (id) VALUES (1)",
		"CREATE TABLE a (id INTEGER PRIMARY KEY)", "CREATE TABLE b (id INTEGER PRIMARY KEY)", "INSERT INTO a VALUES (2)", "INSERT INTO b VALUES (3)")
	r.start(paging.Table{Name: "t", Group: "g", Order: 2}, paging.Table{Name: "b", Group: "g", Order: 1}, paging.Table{Name: "a", Group: "g", Order: 1})
	r.expect("3 2 1")

	r.exec("ALTER TABLE a RENAME TO gone", "INSERT INTO b VALUES (4)", "INSERT INTO t (id) VALUES (5)")
	require.ErrorContains(t, r.RunNow(r.ctx(), "t"), "holds it back")
	require.Equal(t, "4", r.sent())
	require.Equal(t, paging.StateHeld, r.status().State)
	r.exec("ALTER TABLE gone RENAME TO a")
	r.expect("5")
}

// A deadDialect is a database that accepts a connection, and then never answers.
type deadDialect struct {
	drivers.Dialect
	alive atomic.Bool
}

func (d *deadDialect) Describe(ctx context.Context, s *drivers.Session, name string) (*drivers.Table, error) {
	for !d.alive.Load() && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	return d.Dialect.Describe(ctx, s, name)
}

func TestDeadDatabaseDelaysNoOther(t *testing.T) {
	r, other := newRig(t, embedded, createStamped, fiveRows), newRig(t, servers[1], createStamped, "INSERT INTO t (id) VALUES (9)")
	dead := &deadDialect{Dialect: other.db.Dialect}
	r.config.Schedule, r.config.QueryTimeout = paging.Every(5*time.Millisecond), time.Hour
	r.start(paging.Table{Name: "other", From: "t", DB: &drivers.DB{DB: other.db.DB, Dialect: dead}}, paging.Table{Name: "t"})
	r.recorder.Await(t, 5)
	require.NoError(t, r.Settle(r.ctx()))
	_, err := r.Table(r.ctx(), "other")
	require.ErrorContains(t, err, "does not answer", "nor does it hold up a mapper")
	dead.alive.Store(true)
	require.Equal(t, "other", r.recorder.Await(t, 6)[5].Table)
}

func TestQueryTimeoutAndCap(t *testing.T) {
	r := newRig(t, embedded, createStamped, fiveRows)
	var inside, most atomic.Int64
	var hang atomic.Bool
	watch := before(func(ctx context.Context, _ paging.Cursor) error {
		most.Store(max(most.Load(), inside.Add(1)))
		defer inside.Add(-1)
		if time.Sleep(2 * time.Millisecond); hang.Load() {
			<-ctx.Done()
		}
		return nil
	})
	r.config.MaxQueries = 1
	r.start(paging.Table{Name: "a", From: "t", Wrap: watch}, paging.Table{Name: "b", From: "t", Wrap: watch}, paging.Table{Name: "c", From: "t", Wrap: watch})
	r.poll()
	require.EqualValues(t, 1, most.Load())

	hang.Store(true)
	r.config.QueryTimeout = 50 * time.Millisecond
	r.start()
	require.ErrorContains(t, r.RunNow(r.ctx(), "a"), "QueryTimeout of 50ms")
}

func TestAPanicInWrapFailsOnlyItsTable(t *testing.T) {
	r := newRig(t, embedded, createStamped, fiveRows)
	r.start(paging.Table{Name: "bad", From: "t", Wrap: before(func(context.Context, paging.Cursor) error { panic("secret") })}, paging.Table{Name: "t"})
	require.EqualError(t, r.RunNow(r.ctx()), "paging: table bad: the Wrap of table bad panicked with a string")
	require.Equal(t, "1 2 3 4 5", r.sent())
}

func TestRowRateHoldsBackPollsAndRefreshes(t *testing.T) {
	r := newRig(t, embedded, createStamped, series("3000")+"INSERT INTO t SELECT n, NULL, 0 FROM s")
	r.config.RowsPerSecond, r.config.Schedule = 1, paging.Every(time.Hour)
	r.start(paging.Table{Name: "t", By: paging.Sequence("id")})
	r.recorder.Await(t, 2000)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, r.Settle(ctx), context.DeadlineExceeded)
	require.EqualValues(t, 2000, r.read.Load())
}

func TestQuietHoursHoldBackOnlyHistory(t *testing.T) {
	r := newRig(t, embedded, createStamped, fiveRows)
	r.start(paging.Table{Name: "t", By: paging.Sequence("id")})
	r.poll()
	loud := r.config
	r.config.Zone = time.FixedZone("", 5*3600)
	now := time.Now().In(r.config.Zone)
	r.config.QuietHours = []string{now.Add(-time.Hour).Format("15:04") + " - " + now.Add(time.Hour).Format("15:04")}
	r.start()
	r.exec("INSERT INTO t (id) VALUES (6)")
	r.expect("6")

	require.NoError(t, r.SetCursor(r.ctx(), "t", weir.Int(5)))
	require.ErrorContains(t, r.RunNow(r.ctx()), "quiet hours")
	require.Equal(t, paging.StateQuiet, r.status().State)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, r.Settle(ctx), context.DeadlineExceeded)
	require.NoError(t, r.reload(loud))
	r.expect("5 6")
}

func TestPageReadBeforeARefreshIsReadAgain(t *testing.T) {
	r := newRig(t, embedded, createStamped, "INSERT INTO t VALUES (1, NULL, 0)")
	var once sync.Once
	r.start(paging.Table{Name: "t", By: paging.Sequence("id"), Wrap: func(pager paging.Pager) paging.Pager {
		return paging.PagerFunc(func(ctx context.Context, c paging.Cursor) (paging.Result, error) {
			page, err := pager.Next(ctx, c)
			once.Do(func() {
				if _, err = r.db.ExecContext(ctx, "UPDATE t SET v = 1"); err == nil {
					err = r.CatchUp(ctx)
				}
			})
			return page, err
		})
	}})
	r.expect("1")
	require.Equal(t, weir.Int(1), r.recorder.Stored()[0].After.Get("v"))
}

func TestAnotherCapturersStoreIsRefused(t *testing.T) {
	r := newRig(t, embedded, createStamped)
	r.recorder.Start(t, foreignCapturer{}, drivertest.Acknowledged)
	r.start(paging.Table{Name: "t"})
	require.True(t, weir.IsFatal(r.recorder.Err(t)))
}
