package distribute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/capture"
	"github.com/weir/weir/internal/ledger"
	"github.com/weir/weir/mapping"
)

// A Reload is what [Publisher.Reload] replaces. What is nil stays as it is.
type Reload struct {
	Mapper mapping.Mapper
	// Source is a new configuration of the publisher's own source, such as a poller's Revise gives.
	Source capture.Revision
}

// Reload replaces the mapper and the source's configuration together, between two commits. If either
// has mistakes, or they do not fit each other, the old ones go on. What the source has handed over is
// mapped by the old mapper first, unless that is failing. Rejects wait for [Publisher.Replay].
func (p *Publisher) Reload(ctx context.Context, r Reload) error {
	if r.Mapper == nil && r.Source == nil {
		return errors.New("distribute: Reload needs a Mapper or a Source")
	}
	if err := p.reloading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.reloading.Release(1)
	audit := p.newAudit(ctx, r.describe())
	if r.Mapper == nil {
		r.Mapper = p.Mapper()
	}
	err := p.checkReload(ctx, r)
	if err == nil {
		err = p.within(ctx, func(ctx context.Context, t *term) error { return t.reload(ctx, r, audit) })
	}
	if err != nil && r.Source != nil {
		p.prepareAgain(ctx)
	}
	return err
}

func (t *term) reload(ctx context.Context, r Reload, audit ledger.Audit) error {
	err := t.betweenBatches(ctx, func(d *draft, drained bool) error {
		d.commit.Audits = append(d.commit.Audits, audit)
		d.committed = append(d.committed, t.askClearing, func() {
			if r.Source != nil {
				r.Source.Apply()
			}
			t.mapper.Store(&r.Mapper)
		})
		if drained {
			return nil
		}
		return t.checkNoneIsDropped(r)
	})
	if err != nil {
		return err
	}
	return t.planBackfill(ctx)
}

// checkNoneIsDropped refuses to have the new mapper filter a polled table's queued rows, after which
// its cursor would go on if it were listed again. It is for the commit loop.
func (t *term) checkNoneIsDropped(r Reload) error {
	poller, polls := t.config.Source.(capture.Poller)
	if !polls {
		return nil
	}
	for _, table := range poller.Tables() {
		wanted := slices.ContainsFunc(datasetsFed(t.Mapper(), table), func(dataset string) bool { return dataset != "" && !t.datasets[dataset].Cleared })
		if wanted && datasetsFed(r.Mapper, table) == nil {
			return fmt.Errorf("distribute: the reload is refused: the mapper is failing, and rows of table %s that wait for it would be dropped; "+
				"mend the mapper first, or clear that table's datasets", table)
		}
	}
	return nil
}

// prepareAgain points the mapper back at the source, since it may share bindings with one that was
// checked against a revision.
func (p *Publisher) prepareAgain(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if err := p.prepare(ctx, p.Mapper()); err != nil {
		p.config.Logger.Warn("the mapper could not be checked again after a refused reload", "error", err)
	}
}

func (r Reload) describe() string {
	switch {
	case r.Source == nil:
		return "reload the mapper"
	case r.Mapper == nil:
		return "reload the source"
	default:
		return "reload the source and the mapper"
	}
}

func (p *Publisher) checkReload(ctx context.Context, r Reload) error {
	if r.Source == nil {
		return p.prepare(ctx, r.Mapper)
	}
	findings, err := r.Source.Check(ctx)
	if err == nil {
		err = findings.Err()
	}
	if preparer, ok := r.Mapper.(mapping.Preparer); ok && err == nil {
		err = preparer.Prepare(ctx, r.Source)
	}
	if err != nil {
		return fmt.Errorf("distribute: the reload is refused: %w", err)
	}
	return nil
}

// betweenBatches is do at a moment when all that was queued is durable, and no more can be queued.
// That moment never comes while the mapper fails, so then it does not wait.
func (t *term) betweenBatches(ctx context.Context, edit func(d *draft, drained bool) error) error {
	var isDrained atomic.Bool
	commit := sync.OnceValue(func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		// Once it is begun, the queue stays shut until it has ended.
		return t.do(t.ctx, func(_ context.Context, d *draft) error { return edit(d, isDrained.Load()) })
	})
	done := make(chan error, 2)
	go func() {
		t.intake.order.Lock()
		defer t.intake.order.Unlock()
		drained := make(chan struct{})
		if t.intake.push(&entry{Batch: capture.Batch{Durable: func() { close(drained) }}, urgent: true}) == nil {
			select {
			case <-drained:
				isDrained.Store(true)
				done <- commit()
			case <-ctx.Done():
			}
		}
	}()
	go func() {
		if t.shared.await(ctx, func() bool { return t.mapperFails }) == nil {
			done <- commit()
		}
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
