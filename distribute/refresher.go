package distribute

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/capture"
	"github.com/weir/weir/drivers"
	"github.com/weir/weir/internal/backfill"
	"github.com/weir/weir/internal/ledger"
	"github.com/weir/weir/internal/retry"
)

const (
	// chunkTimeout keeps one read from weighing on the source without end.
	chunkTimeout = 10 * time.Minute
	// lastingFailures is how often a read must fail for good before that is believed: once may be
	// a column dropped between describing the table and reading it.
	lastingFailures = 3
	progressEvery   = 5 * time.Second
)

// A refresher works through the refresh jobs while one call of Capture runs.
type refresher struct {
	term   *term
	source capture.Rereader

	limit        int // rows in the next chunk of limitFor
	limitFor     string
	keysTurn     bool
	lastProgress time.Time
}

func (r *refresher) run(ctx context.Context, streaming <-chan struct{}) error {
	select {
	case <-streaming:
	case <-ctx.Done():
		return nil
	}
	var pacer retry.Pacer
	for failures := 0; ; {
		job, err := r.nextJob(ctx)
		if err == nil {
			err = r.sendChunk(ctx, job)
		}
		if ctx.Err() != nil {
			return nil
		}
		if err == nil {
			pacer.Reset()
			failures = 0
			continue
		}
		if drivers.ClassOf(err) != drivers.Transient {
			failures++
		}
		if weir.IsFatal(err) || failures == lastingFailures {
			return ledger.FatalIfLasting(err, "reading table "+job.Table, "check that it still exists, and that the capturer's account may SELECT from it")
		}
		r.term.log.Warn("a refresh failed; retrying", "table", job.Table, "error", err)
		r.term.intake.refreshes.update(func() { // so that one table does not hold back the others
			in := r.term.intake
			in.jobs = append(slices.DeleteFunc(in.jobs, func(other *refreshJob) bool { return other == job }), job)
		})
		retry.Sleep(ctx, pacer.Next())
	}
}

// nextJob takes keys and whole tables in turn. The tables wait out the quiet hours.
func (r *refresher) nextJob(ctx context.Context) (job *refreshJob, err error) {
	in, quiet := r.term.intake, r.term.config.BackfillQuiet
	for {
		if err := in.refreshes.await(ctx, func() bool { return len(in.jobs) > 0 }); err != nil {
			return nil, err
		}
		isQuiet := quiet != nil && quiet(time.Now())
		r.keysTurn = !r.keysTurn || isQuiet
		in.refreshes.view(func() {
			job = in.jobs[max(slices.IndexFunc(in.jobs, func(job *refreshJob) bool { return job.Keys != nil == r.keysTurn }), 0)]
		})
		if job.Keys != nil {
			r.ordered(func() { job, err = in.joinJobs(job) })
		}
		if job.Keys != nil || !isQuiet {
			return job, cmp.Or(err, in.awaitBacklog(ctx))
		}
		if !retry.Sleep(ctx, time.Second) {
			return nil, ctx.Err()
		}
	}
}

func (r *refresher) sendChunk(ctx context.Context, job *refreshJob) error {
	in, began, mapper := r.term.intake, time.Now(), r.term.mapper.Load()
	if !slices.Contains(r.source.Tables(), job.Table) {
		r.term.log.Warn("a refresh was dropped, since its table is no longer captured", "table", job.Table)
		return in.submit(ctx, func(e *entry) {
			in.replaceJob(e, job, nil)
			e.state = append(e.state, ledger.Entry{Key: backfilledPrefix + job.Table})
		})
	}
	window := &backfill.Window{Table: job.Table}
	r.ordered(func() { in.window = window })
	defer r.ordered(func() { in.window = nil })
	table, chunk, err := r.read(ctx, job)
	if err != nil {
		return err
	}
	r.ordered(func() { window.Fill(chunk) })
	if err := r.source.CatchUp(ctx); err != nil {
		return err
	}
	next := *job
	next.After, next.Keys, next.Spent = chunk.Last, chunk.Rest, job.Spent+time.Since(began)
	var sent bool
	r.ordered(func() {
		if in.window = nil; r.term.mapper.Load() == mapper { // else a reload may have replaced what was read
			sent, err = r.emit(window, chunk, job, &next, table.EstimatedRows)
		}
	})
	if !sent {
		r.limit = max(r.limit/2, 1)
		return err
	}
	if job.Keys == nil {
		r.limit = cmp.Or(chunk.NextLimit, r.limit)
		r.report(&next)
		if rate := r.term.config.BackfillRate; rate > 0 {
			retry.Sleep(ctx, time.Duration(next.Done-job.Done)*time.Second/time.Duration(rate)-time.Since(began))
		}
	}
	return err
}

func (r *refresher) ordered(work func()) {
	r.term.intake.order.Lock()
	defer r.term.intake.order.Unlock()
	work()
}

func (r *refresher) read(ctx context.Context, job *refreshJob) (table *drivers.Table, chunk *backfill.Chunk, err error) {
	if err := r.source.Settle(ctx); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, chunkTimeout)
	defer cancel()
	if table, err = r.source.Table(ctx, job.Table); err != nil {
		return nil, nil, err
	}
	if job.Keys != nil {
		chunk, err = backfill.ReadKeys(ctx, table, job.Keys)
		return table, chunk, err
	}
	if r.limitFor != job.ID {
		r.limit, r.limitFor = backfill.FirstLimit, job.ID
	}
	after := job.After
	if job.Key != nil && !slices.Equal(job.Key, table.Key) {
		after = nil // the cursor means nothing under another key
	}
	chunk, err = backfill.ReadAfter(ctx, table, after, min(r.limit, cmp.Or(r.term.config.BackfillRate, r.limit)))
	return table, chunk, err
}

// emit queues a chunk, with the job's progress in its last entry. It needs the order lock.
func (r *refresher) emit(window *backfill.Window, chunk *backfill.Chunk, job, next *refreshJob, estimate int64) (sent bool, err error) {
	in := r.term.intake
	rows, gone, unsure, ok := window.Close()
	if !ok {
		return false, nil
	}
	changes := chunkChanges(job, chunk, rows, gone)
	next.Done, next.Key = next.Done+int64(len(rows)), chunk.Schema.KeyColumns()
	if next.Estimate = max(job.Estimate, next.Done); job.Keys == nil {
		next.Estimate = max(estimate, next.Done)
	}
	for first := true; first || len(changes) > 0; first = false {
		n := min(len(changes), r.term.config.PageRecords)
		e := &entry{Batch: capture.Batch{Changes: changes[:n:n]}, sinks: job.Sinks, datasets: job.Datasets}
		if first && job.Keys == nil && job.After == nil {
			e.marks = append(e.marks, weir.Mark{Refresh: job.ID, Table: job.Table})
		}
		if changes = changes[n:]; len(changes) == 0 {
			r.endChunk(e, job, next, unsure)
		}
		if err := in.push(e); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (r *refresher) endChunk(e *entry, job, next *refreshJob, unsure []weir.Key) {
	in := r.term.intake
	if unsure != nil {
		in.planRefresh(e, refreshJob{Table: job.Table, Keys: unsure, Datasets: job.Datasets, Sinks: job.Sinks, History: job.History})
	}
	if next.After != nil || len(next.Keys) > 0 {
		in.replaceJob(e, job, next)
		return
	}
	if in.replaceJob(e, job, nil); job.Keys == nil {
		e.marks = append(e.marks, weir.Mark{Refresh: job.ID, Table: job.Table, End: true})
	}
}

func chunkChanges(job *refreshJob, chunk *backfill.Chunk, rows []weir.Row, gone []weir.Key) []weir.Change {
	now, op := time.Now().UTC(), weir.OpRead
	changes := make([]weir.Change, 0, len(rows)+len(gone))
	if !job.History {
		op = weir.OpUpsert
		for _, key := range gone {
			changes = append(changes, weir.Change{Table: job.Table, Op: weir.OpDelete, Before: chunk.Schema.KeyRow(key), Time: now})
		}
	}
	for _, row := range chunk.Keyless {
		changes = append(changes, weir.Change{Table: job.Table, Op: op, After: row, Time: now,
			Fault: fmt.Sprintf("a part of the key %q is null", chunk.Schema.KeyColumns())})
	}
	for _, row := range rows {
		changes = append(changes, weir.Change{Table: job.Table, Op: op, After: row, Time: now})
	}
	return changes
}

func (r *refresher) report(job *refreshJob) {
	status := job.status()
	if job.After == nil {
		r.term.log.Info("a table has been read", "table", job.Table, "rows", status.Done, "rate", int64(status.Rate))
	} else if time.Since(r.lastProgress) > progressEvery {
		r.lastProgress = time.Now()
		r.term.log.Info("reading a table", "table", job.Table, "rows", status.Done, "estimate", status.Estimate, "rate", int64(status.Rate))
	}
}
