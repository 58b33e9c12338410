package distribute

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/ledger"
	"github.com/weir/weir/internal/retry"
)

const (
	// commitSize bounds the entries of one commit, leaving room in the queue for the next to gather.
	commitSize = queueSize / 2
	// busyLinger is how long a small page waits for more rows, for each page that the sinks have yet
	// to send, up to maxLinger. So an outage leaves few pages, which are soon applied.
	busyLinger, maxLinger = 15 * time.Millisecond, time.Second
	// idleLinger spaces out commits of a bare checkpoint. A store on the source's own server
	// would otherwise feed itself.
	idleLinger = 250 * time.Millisecond
	// recentSize bounds the wire size of the pages that are kept in memory.
	recentSize = 4 << 20
	// quickSend is about what it costs a sink to read a page back from the store.
	quickSend = 5 * time.Millisecond
	// cursorLinger is how long a sink's cursor may wait for a commit to ride on.
	cursorLinger = 200 * time.Millisecond
)

// A step is an operator's or a sink's edit, run by the commit loop as a commit of its own.
type step struct {
	edit func(context.Context, *draft) error
	done chan error
}

// do runs edit between two commits. If edit fails, nothing of it is stored.
func (t *term) do(ctx context.Context, edit func(context.Context, *draft) error) error {
	s := step{edit: edit, done: make(chan error, 1)}
	select {
	case t.steps <- s:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-s.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// commitLoop is the store's one writer. While a commit is in flight, the next gathers in the queue.
func (t *term) commitLoop(ctx context.Context) error {
	var cursorsDue <-chan time.Time
	for {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case e := <-t.intake.queue:
			err = t.commitQueued(ctx, e)
		case s := <-t.steps:
			err = t.commitStep(ctx, s)
		case <-t.nudge:
			if cursorsDue == nil {
				cursorsDue = time.After(cursorLinger)
			}
		case <-cursorsDue:
			cursorsDue, err = nil, t.commit(ctx, t.newDraft())
		}
		if err != nil {
			return err
		}
	}
}

func (t *term) commitStep(ctx context.Context, s step) error {
	d := t.newDraft()
	defer d.end()
	if err := s.edit(ctx, d); err != nil {
		s.done <- err
		return nil
	}
	err := t.commit(ctx, d)
	s.done <- err
	return err
}

// commitQueued commits first and what follows it. Where that is more than a page, the entries that would
// leave the last page part empty go with the next commit, since a target pays for each table of each page.
func (t *term) commitQueued(ctx context.Context, first *entry) error {
	for rest := []*entry{first}; len(rest) > 0; {
		entries, awaited, err := t.gather(ctx, rest)
		if err != nil {
			return err
		}
		cut := len(entries)
		for i, filled := 0, 0; i < len(entries) && !awaited; i++ {
			if filled += entries[i].rows(); filled > t.config.PageRecords && filled > entries[i].rows() {
				cut, filled = i, entries[i].rows()
			}
		}
		rest = slices.Clone(entries[cut:])
		if err := t.commitEntries(ctx, entries[:cut]); err != nil {
			return err
		}
		select {
		case s := <-t.steps: // under steady load there is always a rest
			if err := t.commitStep(ctx, s); err != nil {
				return err
			}
		default:
		}
	}
	return nil
}

// gather takes all that is queued. It waits a little for more only when that delays no one, and
// runs the steps that come meanwhile.
func (t *term) gather(ctx context.Context, first []*entry) (entries []*entry, awaited bool, err error) {
	var size int64
	var rows int
	add := func(e *entry) {
		entries, size, rows = append(entries, e), size+e.size, rows+e.rows()
		awaited = awaited || e.urgent || len(e.Edits)+len(e.state) > 0 || e.Durable != nil && e.Checkpoint == nil
	}
	for _, e := range first {
		add(e)
	}
	for began := time.Now(); ; {
		queue := t.intake.queue
		if size >= commitSize {
			queue = nil
		} else if len(queue) > 0 {
			add(<-queue)
			continue
		}
		var linger time.Duration
		sinksMoved := t.shared.check(func() bool {
			linger = t.linger(rows, awaited || queue == nil || rows >= t.config.PageRecords)
			return linger == 0
		})
		if sinksMoved == nil {
			return entries, awaited, nil
		}
		select {
		case e := <-queue:
			add(e)
		case <-sinksMoved:
		case s := <-t.steps:
			if err := t.commitStep(ctx, s); err != nil {
				return nil, false, err
			}
		case <-time.After(linger - time.Since(began)):
			return entries, awaited, nil
		case <-ctx.Done():
			return entries, awaited, nil
		}
	}
}

// linger says how long a commit of so many rows may wait. It needs the guard.
func (t *term) linger(rows int, due bool) time.Duration {
	foremost := slices.MaxFunc(t.sinks, func(a, b *delivery) int { return cmp.Compare(a.cursor.Page, b.cursor.Page) })
	behind := t.head.Page - min(foremost.cursor.Page, t.head.Page)
	worthWaiting := func(d *delivery) bool {
		_, inMemory := t.recentPage(d.cursor.Page + 1)
		return inMemory && d.status.State == StateRunning && (d == foremost || d.lastTook < quickSend) &&
			t.head.Page > d.cursor.Page+1 && t.head.Offset-d.cursor.Offset > recentSize/4
	}
	switch {
	case rows > 0 && slices.ContainsFunc(t.sinks, worthWaiting):
		// Running ahead of every sink, or of one that only lacks a processor, would have the pages
		// read back from the store. A sink that is slower still is soon left behind.
		return maxLinger
	case due:
		return 0
	case rows == 0:
		return idleLinger
	}
	linger := busyLinger * time.Duration(behind)
	for _, d := range t.sinks {
		// A page costs a sink about the same however small it is, so pages that came faster than
		// it takes them would leave it ever further behind.
		if d.status.State == StateRunning && !d.cursor.Detached {
			linger = max(linger, d.lastTook*time.Duration(min(t.head.Page-min(d.cursor.Page, t.head.Page), 2)))
		}
	}
	return min(linger, maxLinger)
}

// draftOf maps entries, again and again while the mapper's error is transient. Meanwhile it runs steps,
// such as the Reload that mends it. It returns the mapper's fatal error as fault.
func (t *term) draftOf(ctx context.Context, entries []*entry) (d *draft, fault, err error) {
	var pacer retry.Pacer
	for failed := false; ; failed = true {
		d = t.newDraft()
		if fault = d.addEntries(ctx, entries); fault != nil && ctx.Err() != nil {
			return nil, nil, ctx.Err()
		} else if fault == nil || weir.IsFatal(fault) {
			if failed {
				t.shared.update(func() { t.mapperFault = nil })
			}
			return d, fault, nil
		}
		t.shared.update(func() { t.mapperFault = fault })
		t.log.Warn("mapping failed; retrying", "error", fault)
		select {
		case <-time.After(pacer.Next()):
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		case s := <-t.steps:
			if err := t.commitStep(ctx, s); err != nil {
				return nil, nil, err
			}
		}
	}
}

// commitEntries stores entries. If the mapper stops the stream, those before the fault are still stored.
func (t *term) commitEntries(ctx context.Context, entries []*entry) error {
	d, fault, err := t.draftOf(ctx, entries)
	switch {
	case err != nil:
		return err
	case fault != nil && len(entries) > 1:
		if err := t.commitEntries(ctx, entries[:len(entries)/2]); err != nil {
			return err
		}
		return t.commitEntries(ctx, entries[len(entries)/2:])
	case fault != nil:
		t.setSource(StateFailed, fault)
		return t.deliverLast(ctx, fault)
	}
	if err := t.commit(ctx, d); err != nil {
		return err
	}
	var size int64
	for _, e := range entries {
		if size += e.size; e.Durable != nil {
			e.Durable()
		}
	}
	t.intake.room.Release(size)
	return nil
}

// commit stores a draft, and only then lets the rest of the publisher see it.
func (t *term) commit(ctx context.Context, d *draft) error {
	d.finish()
	c := &d.commit
	if !c.IsEmpty() || !slices.Equal(c.Head.Checkpoint, t.head.Checkpoint) {
		c.Head.Commits++
		if err := t.useStore(ctx, func() error { return t.ledger.Commit(ctx, c) }); err != nil {
			return err
		}
	}
	t.shared.update(func() {
		t.head, t.source.Position = c.Head, c.Head.Position
		if d.fromSource {
			t.source.Delay = 0
		}
		if !d.lastChange.IsZero() {
			t.source.LastChange, t.source.Delay = d.lastChange, max(time.Since(d.lastChange), 0)
		}
		for table, counts := range d.counts {
			t.counts[table] = counts.total
		}
		for _, apply := range d.committed {
			apply()
		}
		t.remember(c.Pages)
		t.weighBacklog()
	})
	d.logRejects()
	return nil
}

// remember keeps pages in memory for the sinks that keep up, so that they are not decoded again.
// It needs the guard.
func (t *term) remember(pages []ledger.Page) {
	t.recent = append(t.recent, pages...)
	sent := t.head.Page
	for _, d := range t.sinks {
		if d.status.State == StateRunning {
			sent = min(sent, d.cursor.Page)
		}
	}
	t.recent = slices.DeleteFunc(t.recent, func(page ledger.Page) bool {
		return page.Number <= sent || t.head.Offset-page.EndOffset > recentSize
	})
}
