package distribute

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/weir/weir"
	"github.com/weir/weir/capture"
	"github.com/weir/weir/internal/backfill"
	"github.com/weir/weir/internal/ledger"
)

const (
	queueSize    = 12 << 20
	queueEntries = 8192
)

// An entry is a batch on its way to the commit loop.
type entry struct {
	capture.Batch
	size     int64
	captured bool // it is the source's own, not the publisher's
	urgent   bool // someone waits for it, though it may be empty
	// Only the publisher's own entries have what follows.
	sinks, datasets []string
	marks           []weir.Mark
	state           []ledger.Entry
	audit           *ledger.Audit
}

func (e *entry) rows() int { return len(e.Changes) + len(e.Records) }

// The intake puts the source's batches and the refreshes' chunks into one order.
// Whatever it has queued is committed, unless the term ends.
type intake struct {
	term     *term
	queue    chan *entry
	room     *semaphore.Weighted
	lastSeen atomic.Int64

	order  sync.Mutex
	window *backfill.Window

	refreshes guard
	jobs      []*refreshJob
	unread    map[unreadRow]int // how many jobs have yet to read it
}

// An unreadRow names a row by its table and key, or any row of a table.
type unreadRow struct {
	table, key string
	any        bool
}

func newIntake(t *term) *intake {
	return &intake{term: t, queue: make(chan *entry, queueEntries), room: semaphore.NewWeighted(queueSize), unread: map[unreadRow]int{}}
}

func (in *intake) emit(ctx context.Context, batch capture.Batch) error {
	if err := in.awaitBacklog(ctx); err != nil {
		return err
	}
	e := &entry{Batch: batch, captured: true}
	if batch.Audit != "" {
		e.audit, e.urgent = new(in.term.ledger.NewAudit(ctx, batch.Audit)), true
	}
	in.order.Lock()
	defer in.order.Unlock()
	if err := ctx.Err(); err != nil { // a Reload may have come first
		return err
	}
	in.shieldRefreshes(e)
	return in.push(e)
}

func (in *intake) awaitBacklog(ctx context.Context) error {
	if !in.term.full.Load() {
		return ctx.Err()
	}
	return in.term.shared.await(ctx, func() bool { return !in.term.full.Load() })
}

// shieldRefreshes shows a batch to the open window. A row that moves to another key with only some of
// its columns may land behind a refresh's cursor, so it gets a refresh of its own.
func (in *intake) shieldRefreshes(e *entry) {
	var moved map[string][]weir.Key
	in.refreshes.view(func() {
		for i := 0; i < len(e.Changes) && len(in.jobs) > 0; i++ {
			c := &e.Changes[i]
			if in.window != nil {
				in.window.Note(c)
			}
			former := c.FormerKey()
			if former == nil || c.After.IsWhole() {
				continue
			}
			unread := in.unread[unreadRow{table: c.Table, any: true}] + in.unread[unreadRow{table: c.Table, key: former.String()}]
			if unread > 0 || slices.ContainsFunc(moved[c.Table], former.Equal) {
				if moved == nil {
					moved = map[string][]weir.Key{}
				}
				moved[c.Table] = append(moved[c.Table], slices.Clone(c.After.Key()))
			}
		}
	})
	for table, keys := range moved {
		in.planRefresh(e, refreshJob{Table: table, Keys: keys, History: true})
	}
}

// push needs the order lock. It ends only with the term, so that what its caller has noted in
// memory is always stored too.
func (in *intake) push(e *entry) error {
	const overhead = 200
	size := overhead + len(e.Checkpoint)
	for i := range e.Changes {
		size += overhead + e.Changes[i].Before.Size() + e.Changes[i].After.Size()
	}
	for i := range e.Records {
		size += overhead + sizeOf(&e.Records[i])
	}
	for _, edit := range e.Edits {
		size += overhead + len(edit.Key) + len(edit.Value)
	}
	e.size = int64(min(size, queueSize))
	ctx := in.term.ctx
	if err := in.room.Acquire(ctx, e.size); err != nil {
		return err
	}
	select {
	case in.queue <- e:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func sizeOf(r *weir.Record) int {
	size := r.Row.Size()
	for _, subset := range r.Subsets {
		for _, row := range subset.Rows {
			size += row.Size()
		}
	}
	return size
}

// submit queues an entry of the publisher's own, which fill completes under the order lock,
// and waits until it and all before it are durable.
func (in *intake) submit(ctx context.Context, fill func(*entry)) error {
	durable := make(chan struct{})
	e := &entry{Batch: capture.Batch{Durable: func() { close(durable) }}, urgent: true}
	go func() { // a queue that is stuck must not keep the caller past ctx
		in.order.Lock()
		defer in.order.Unlock()
		if ctx.Err() == nil {
			fill(e)
			_ = in.push(e) // it fails only once the term has ended, and ctx with it
		}
	}()
	select {
	case <-durable:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (in *intake) drain(ctx context.Context) error { return in.submit(ctx, func(*entry) {}) }
