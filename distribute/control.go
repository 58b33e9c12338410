package distribute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/capture"
	"github.com/weir/weir/internal/ledger"
	"github.com/weir/weir/internal/retry"
)

// Flush waits until the refreshes have ended and every sink has all that the source held when it was
// called. So a [capture.Poller] is run at once, whatever its schedule. Flush fails if a sink has stopped
// or is detached and, once the rest is sent, if a table that is not paused could not be polled.
func (p *Publisher) Flush(ctx context.Context) error {
	return p.within(ctx, func(ctx context.Context, t *term) error {
		if err := t.catchUp(ctx); err != nil {
			return err
		}
		var unpolled error
		if poller, ok := t.config.Source.(capture.Poller); ok {
			if err := t.awaitClearing(ctx); err != nil {
				return err
			}
			unpolled = poller.RunNow(ctx)
		}
		in := t.intake
		idle := func() bool { return len(in.jobs) == 0 }
		for more := true; more; more = in.refreshes.check(idle) != nil { // a commit can plan a refresh
			if err := in.refreshes.await(ctx, idle); err != nil {
				return err
			}
			if err := in.drain(ctx); err != nil {
				return err
			}
		}
		return cmp.Or(t.awaitSinks(ctx), unpolled)
	})
}

func (t *term) catchUp(ctx context.Context) error {
	return retry.Do(ctx, func() error {
		err := t.shared.await(ctx, func() bool { return t.source.State == StateRunning })
		if source, ok := t.config.Source.(capture.Rereader); ok && err == nil {
			return source.CatchUp(ctx)
		}
		return err
	}, func(error) {}) // the capture loop reports a source that is away
}

// operate runs an operator's edit as one audited commit.
func (p *Publisher) operate(ctx context.Context, what string, edit func(context.Context, *draft) error) error {
	audit := p.ledger.NewAudit(ctx, what)
	return p.within(ctx, func(ctx context.Context, t *term) error {
		return t.do(ctx, func(ctx context.Context, d *draft) error {
			d.commit.Audits = append(d.commit.Audits, audit)
			return edit(ctx, d)
		})
	})
}

// Publish sends records that the source did not produce, to the named sinks or to all.
// It returns once they are in durable pages.
func (p *Publisher) Publish(ctx context.Context, records []weir.Record, sinks ...string) error {
	if err := p.checkSinks(sinks); err != nil {
		return err
	}
	return p.operate(ctx, fmt.Sprintf("publish %d records", len(records)), func(_ context.Context, d *draft) error {
		d.open.sinks = nilIfEmpty(sinks)
		for i, r := range records {
			if r.ID = ""; r.Time.IsZero() {
				r.Time = time.Now().UTC()
			}
			if err := d.addRecord(&r); err != nil {
				return fmt.Errorf("distribute: record %d: %w", i, err)
			}
		}
		return nil
	})
}

func (d *draft) setDataset(dataset string, state datasetState) {
	d.datasets = maps.Clone(d.datasets)
	if d.datasets[dataset] = state; !state.Paused && !state.Cleared && state.DroppedThrough == 0 {
		delete(d.datasets, dataset)
		d.commit.State[datasetPrefix+dataset] = nil
	} else {
		d.commit.State[datasetPrefix+dataset] = ledger.Marshal(state)
	}
	d.committed = append(d.committed, func() { d.term.datasets = d.datasets })
}

func checkDataset(dataset string) error {
	if dataset == "" || len(dataset) > capture.MaxStateKey {
		return fmt.Errorf("distribute: a dataset needs a name of 1 to %d bytes", capture.MaxStateKey)
	}
	return nil
}

// Pause holds a dataset's changes back, also across restarts, while the others flow on.
// They wait as rejects of [weir.StagePause], one for each key. A dataset that the mapper is
// known not to feed is refused. Ready-made records are not held, so a hub's publisher refuses too.
func (p *Publisher) Pause(ctx context.Context, dataset string) error {
	if _, isHub := p.config.Source.(interface {
		Apply(context.Context, weir.Page) (weir.Receipt, error)
	}); isHub {
		return errors.New("distribute: a hub cannot hold a dataset back; pause it at the publishers before the hub")
	}
	return p.operate(ctx, "pause dataset "+dataset, func(_ context.Context, d *draft) error {
		if !d.term.mayFeed(dataset) {
			return fmt.Errorf("distribute: the mapper feeds no dataset %q", dataset)
		}
		state := d.datasets[dataset]
		state.Paused = true
		d.setDataset(dataset, state)
		return checkDataset(dataset)
	})
}

// mayFeed is false only where the source lists its tables and the mapper says where each goes.
func (p *Publisher) mayFeed(dataset string) bool {
	catalog := p.catalog()
	return catalog == nil || slices.ContainsFunc(catalog.Tables(), func(table string) bool {
		return slices.ContainsFunc(datasetsFed(p.Mapper(), table), func(fed string) bool { return fed == "" || fed == dataset })
	})
}

// Resume undoes Pause or Clear, and sends what waited. To undo a Clear it waits until a poller runs.
func (p *Publisher) Resume(ctx context.Context, dataset string) error {
	if err := p.within(ctx, func(ctx context.Context, t *term) error { return t.finishClear(ctx, dataset) }); err != nil {
		return err
	}
	var wasCleared bool
	err := p.operate(ctx, "resume dataset "+dataset, func(ctx context.Context, d *draft) error {
		if wasCleared = d.datasets[dataset].Cleared; wasCleared {
			d.committed = append(d.committed, d.term.askClearing)
		}
		d.setDataset(dataset, datasetState{DroppedThrough: d.datasets[dataset].DroppedThrough})
		// A truncate that waited must go before any live change.
		keyless, err := d.term.ledger.RejectsByHash(ctx, ledger.HashKey(nil))
		if err == nil {
			_, err = d.replay(ctx, slices.DeleteFunc(keyless, func(r weir.Reject) bool { return r.Stage != weir.StagePause || r.Dataset != dataset }))
		}
		return errors.Join(err, checkDataset(dataset))
	})
	if err != nil {
		return err
	}
	return p.within(ctx, func(ctx context.Context, t *term) error {
		if err := t.sendResumed(ctx, dataset); err != nil || !wasCleared {
			return err
		}
		return t.awaitClearing(ctx)
	})
}

func (t *term) sendResumed(ctx context.Context, dataset string) error {
	_, err := t.eachRejects(ctx, weir.RejectQuery{Stage: weir.StagePause, Dataset: dataset},
		func(ctx context.Context, d *draft, rejects []weir.Reject) (int, error) {
			return d.replay(ctx, slices.DeleteFunc(rejects, func(r weir.Reject) bool { return d.datasets[r.Dataset].Paused }))
		})
	return err
}

// Retry starts a sink again that stopped at a fatal error, once its cause has been mended.
func (p *Publisher) Retry(ctx context.Context, sink string) error {
	return p.restartSink(ctx, "retry sink "+sink, sink, func(context.Context, *draft, *cursor) error { return nil })
}

// Resync makes a sink's receiver go on from the next page, whatever it received before.
// It is the cure for a fork, a gap and a detached sink. The receiver may have missed rows,
// so follow it with a [Publisher.Refresh] or a reconciliation.
// [Config.Resync] does the same for a publisher that cannot start.
func (p *Publisher) Resync(ctx context.Context, sink string) error {
	return p.restartSink(ctx, "resync sink "+sink, sink, func(ctx context.Context, d *draft, c *cursor) error {
		return d.term.resync(ctx, c)
	})
}

// resync keeps a cursor's place, unless the pages from there are gone or were given up.
func (t *term) resync(ctx context.Context, c *cursor) error {
	next, err := t.ledger.Summaries(ctx, c.Page+1, false, 1)
	if c.Detached || len(next) == 0 {
		c.Page, c.Offset = t.head.Page, t.head.Offset
	} else {
		c.Page, c.Offset = next[0].Number-1, next[0].EndOffset-int64(next[0].Size)
	}
	c.Resync, c.FirstNew, c.Detached = true, t.head.Page+1, false
	return err
}

func (p *Publisher) restartSink(ctx context.Context, what, name string, move func(context.Context, *draft, *cursor) error) error {
	if err := p.checkSinks([]string{name}); err != nil {
		return err
	}
	return p.operate(ctx, what, func(ctx context.Context, d *draft) error {
		sink := d.term.sink(name)
		var moved cursor
		d.term.shared.view(func() { moved = sink.cursor })
		if err := move(ctx, d, &moved); err != nil {
			return err
		}
		d.term.shared.update(func() {
			sink.cursor, sink.failure, sink.status.State = moved, nil, StateRunning
			sink.moves++
		})
		return nil
	})
}
