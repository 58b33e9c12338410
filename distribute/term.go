package distribute

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/ledger"
	"github.com/weir/weir/internal/retry"
)

// The parts of the store's keyed state.
const (
	capturerPrefix   = "c/"
	refreshPrefix    = "r/"
	backfilledPrefix = "b/"
	countsPrefix     = "n/"
	sinkPrefix       = "s/"
	datasetPrefix    = "d/"
)

// A term is one spell as the store's active publisher. All that it knows was loaded at its start.
type term struct {
	*Publisher
	ctx        context.Context
	log        *slog.Logger
	intake     *intake
	steps      chan step
	nudge      chan struct{} // a sink has moved, and its cursor should be stored soon
	book       *ledger.Book
	hadRejects bool // at the start
	builder    weir.PageBuilder
	runRows    int         // how many rows of several batches the mapper is given at once
	full       atomic.Bool // a sink is past its backlog
	planning   sync.Mutex  // of backfills

	// shared guards what follows, and the sinks' state. Only the commit loop changes head,
	// counts and datasets, so it reads them without the guard.
	shared   guard
	head     ledger.Head
	counts   map[string]TableCounts
	datasets map[string]datasetState
	recent   []ledger.Page
	source   SourceStatus
	sinks    []*delivery
	// mapperFault, while it is set, keeps the queue from draining.
	mapperFault error
	// clearingAsked counts the changes of what is cleared, and clearingDone those that the poller knows.
	clearingAsked, clearingDone int
}

// A datasetState is what an operator has done to a dataset.
type datasetState struct {
	Paused  bool `json:"paused,omitempty"`
	Cleared bool `json:"cleared,omitempty"`
	// Tables are the polled ones that fed the dataset when it was cleared.
	Tables []string `json:"tables,omitempty"`
	// DroppedThrough is the last page whose records of the dataset are no longer sent.
	DroppedThrough uint64 `json:"droppedThrough,omitempty"`
}

func loadTerm(ctx context.Context, p *Publisher) (t *term, err error) {
	t = &term{Publisher: p, log: p.config.Logger, steps: make(chan step), nudge: make(chan struct{}, 1), runRows: p.config.PageRecords}
	if t.head, err = p.ledger.Head(ctx); err != nil {
		return nil, err
	}
	if t.counts, err = ledger.Load[TableCounts](ctx, p.ledger, countsPrefix); err != nil {
		return nil, err
	}
	if t.datasets, err = ledger.Load[datasetState](ctx, p.ledger, datasetPrefix); err != nil {
		return nil, err
	}
	jobs, err := ledger.Load[*refreshJob](ctx, p.ledger, refreshPrefix)
	if err != nil {
		return nil, err
	}
	t.intake = newIntake(t)
	for _, id := range slices.Sorted(maps.Keys(jobs)) {
		t.intake.addJob(jobs[id])
	}
	held, err := p.ledger.HeldHashes(ctx)
	if err != nil {
		return nil, err
	}
	t.book = p.ledger.Book("", held)
	t.hadRejects = !t.book.IsEmpty()
	t.source = SourceStatus{State: StateStarting, Position: t.head.Position}
	return t, t.loadSinks(ctx, held)
}

func (t *term) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	t.ctx = ctx
	t.shared.update(t.weighBacklog)
	t.state.update(func() { t.term = t })
	start := func(who string, run func(context.Context) error) {
		group.Go(func() error { return safely(who, func() error { return run(ctx) }) })
	}
	for _, run := range []func(context.Context) error{t.commitLoop, t.captureLoop, t.clearLoop, t.upkeep, t.watchSinks} {
		start("code that the publisher called", run)
	}
	if !t.ledger.Embedded() {
		start("the store", t.renewLease)
	}
	for _, d := range t.sinks {
		start("sink "+d.name, d.run)
		if runner, ok := d.sink.(Runner); ok {
			start("sink "+d.name, runner.Run)
		}
	}
	err := group.Wait()
	if !errors.Is(err, ledger.ErrFenced) {
		t.saveCursors(ctx)
	}
	return err
}

// saveCursors spares the sinks a repeat of their last pages after a clean stop.
func (t *term) saveCursors(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	head, err := t.ledger.Head(ctx) // a commit that was cut off may have succeeded
	if err == nil {
		d := t.newDraft()
		d.commit.Head = head
		d.commit.Head.Commits++
		if d.addCursors(); !d.commit.IsEmpty() {
			err = t.ledger.Commit(ctx, &d.commit)
		}
	}
	if err != nil {
		t.log.Warn("the sinks' last cursors were not stored; they will be sent some pages again", "error", err)
	}
}

func (t *term) renewLease(ctx context.Context) error {
	renew := func() error {
		ctx, cancel := context.WithTimeout(ctx, t.config.Lease) // a later answer is of no use
		defer cancel()
		return t.ledger.Renew(ctx, t.config.Lease)
	}
	for retry.Sleep(ctx, t.config.Lease/4) {
		if err := t.useStore(ctx, renew); err != nil {
			return err
		}
	}
	return nil
}
