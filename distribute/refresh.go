package distribute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/capture"
	"github.com/weir/weir/internal/backfill"
	"github.com/weir/weir/internal/ledger"
)

// A Refresh asks for rows to be read from the source and sent again.
type Refresh struct {
	Table string
	// Keys, if not nil, are the only rows to send. A key that has no row is sent as a delete.
	Keys []weir.Key
	// Datasets and Sinks, if not nil, are the only ones that get the rows.
	Datasets, Sinks []string
}

// Refresh stores a request and returns; [Publisher.Flush] waits for its end. Rows are read in
// chunks beside the live stream, with no lock, and an older read never overwrites a newer change.
func (p *Publisher) Refresh(ctx context.Context, r Refresh) error {
	source, err := p.rereader(r.Table)
	if err = errors.Join(err, p.checkSinks(r.Sinks)); err != nil {
		return err
	}
	job := refreshJob{Table: r.Table, Datasets: nilIfEmpty(r.Datasets), Sinks: nilIfEmpty(r.Sinks), History: true}
	what := "refresh table " + r.Table
	if r.Keys != nil {
		table, err := source.Table(ctx, r.Table)
		if err == nil {
			job.Keys, err = backfill.FitKeys(table, r.Keys)
		}
		if err != nil || len(job.Keys) == 0 {
			return err
		}
		job.History, what = false, fmt.Sprintf("refresh %d keys of table %s", len(job.Keys), r.Table)
	}
	return p.within(ctx, func(ctx context.Context, t *term) error {
		return t.intake.submit(ctx, func(e *entry) {
			e.audit = new(p.ledger.NewAudit(ctx, what))
			t.intake.planRefresh(e, job)
		})
	})
}

func nilIfEmpty(names []string) []string { return append([]string(nil), names...) }

func (p *Publisher) rereader(table string) (capture.Rereader, error) {
	source, ok := p.config.Source.(capture.Rereader)
	if !ok {
		return nil, errors.New("distribute: the source's tables cannot be read again")
	}
	if tables := source.Tables(); !slices.Contains(tables, table) {
		return nil, fmt.Errorf("distribute: table %q is not among the source's tables", table)
	}
	return source, nil
}

// A refreshJob is a refresh with its progress, as the store keeps it. It is replaced, never changed.
type refreshJob struct {
	ID       string     `json:"id"`
	Table    string     `json:"table"`
	Keys     []weir.Key `json:"keys,omitempty"`
	Datasets []string   `json:"datasets,omitempty"`
	Sinks    []string   `json:"sinks,omitempty"`
	// History sends rows as reads, and nothing for a key that has no row.
	History bool `json:"history,omitempty"`
	// After is the cursor, in the columns of Key.
	After    weir.Key      `json:"after,omitempty"`
	Key      []string      `json:"key,omitempty"`
	Done     int64         `json:"done,omitempty"`
	Estimate int64         `json:"estimate,omitempty"`
	Spent    time.Duration `json:"spent,omitempty"`
}

const keysPerJob = 1000

// planRefresh adds a job, which is stored with the entry. It needs the order lock.
func (in *intake) planRefresh(e *entry, job refreshJob) {
	groups := [][]weir.Key{nil}
	if job.Keys != nil {
		groups = slices.Collect(slices.Chunk(job.Keys, keysPerJob))
	}
	for _, keys := range groups {
		part := job
		part.ID, part.Keys, part.Estimate = in.term.ledger.NewID(), keys, int64(len(keys))
		e.state = append(e.state, ledger.Entry{Key: refreshPrefix + part.ID, Value: ledger.Marshal(part)})
		in.addJob(&part)
	}
}

// reread plans a refresh of one row from inside the commit loop, if the source allows it.
func (d *draft) reread(table string, key weir.Key) {
	if _, ok := d.term.config.Source.(capture.Rereader); ok {
		job := &refreshJob{ID: d.term.ledger.NewID(), Table: table, Keys: []weir.Key{slices.Clone(key)}, History: true}
		d.commit.State[refreshPrefix+job.ID] = ledger.Marshal(job)
		d.committed = append(d.committed, func() { d.term.intake.addJob(job) })
	}
}

func (in *intake) addJob(job *refreshJob) {
	in.refreshes.update(func() {
		in.jobs = append(in.jobs, job)
		in.countUnread(job, 1)
	})
}

func (in *intake) countUnread(job *refreshJob, by int) {
	count := func(row unreadRow) {
		if in.unread[row] += by; in.unread[row] == 0 {
			delete(in.unread, row)
		}
	}
	if job.Keys == nil {
		count(unreadRow{table: job.Table, any: true})
	}
	for _, key := range job.Keys {
		count(unreadRow{table: job.Table, key: key.String()})
	}
}

// joinJobs makes one job of a job of keys and those like it, since each costs a wait for the stream.
// It needs the order lock.
func (in *intake) joinJobs(job *refreshJob) (*refreshJob, error) {
	joined, seen := *job, map[string]bool{}
	var others []*refreshJob
	joined.Keys = nil
	in.refreshes.view(func() {
		for _, other := range in.jobs[slices.Index(in.jobs, job):] {
			alike := other.Table == job.Table && other.History == job.History && slices.Equal(other.Sinks, job.Sinks) && slices.Equal(other.Datasets, job.Datasets)
			if !alike || other.Keys == nil || len(joined.Keys) >= 5*keysPerJob {
				continue
			}
			others = append(others, other)
			for _, key := range other.Keys {
				if text := key.String(); !seen[text] {
					seen[text], joined.Keys = true, append(joined.Keys, key)
				}
			}
		}
	})
	if len(others) == 1 {
		return job, nil
	}
	e := &entry{}
	joined.Estimate = joined.Done + int64(len(joined.Keys))
	in.replaceJob(e, job, &joined)
	for _, other := range others[1:] {
		in.replaceJob(e, other, nil)
	}
	return &joined, in.push(e)
}

// replaceJob stores a job's progress with the entry, or its end if next is nil. It needs the order lock.
func (in *intake) replaceJob(e *entry, job, next *refreshJob) {
	edit := ledger.Entry{Key: refreshPrefix + job.ID}
	in.refreshes.update(func() {
		i := slices.Index(in.jobs, job)
		if in.countUnread(job, -1); next != nil {
			in.countUnread(next, 1)
			in.jobs[i], edit.Value = next, ledger.Marshal(next)
			return
		}
		in.jobs = slices.Delete(in.jobs, i, i+1)
	})
	e.state = append(e.state, edit)
}

// planBackfill adds a job for each table that has never had one.
func (t *term) planBackfill(ctx context.Context) error {
	// A poller would never delete a row that only a backfill has seen.
	if _, polls := t.config.Source.(capture.Poller); polls || !t.config.Backfill {
		return nil
	}
	t.planning.Lock()
	defer t.planning.Unlock()
	tables := t.config.Source.(capture.Rereader).Tables()
	planned, err := t.ledger.Get(ctx, backfilledPrefix, tables)
	if err != nil {
		return err
	}
	return t.intake.submit(ctx, func(e *entry) {
		for i, table := range tables {
			if planned[i] == nil {
				e.state = append(e.state, ledger.Entry{Key: backfilledPrefix + table, Value: ledger.Marshal(true)})
				t.intake.planRefresh(e, refreshJob{Table: table, History: true})
			}
		}
	})
}
