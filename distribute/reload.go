package distribute

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/weir/weir/capture"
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
	if err := p.checkReload(ctx, r); err != nil {
		return err
	}
	return p.within(ctx, func(ctx context.Context, t *term) error {
		err := t.betweenBatches(ctx, func(_ context.Context, d *draft) error {
			d.commit.Audits = append(d.commit.Audits, audit)
			d.committed = append(d.committed, func() {
				if r.Source != nil {
					r.Source.Apply()
				}
				p.mapper.Store(&r.Mapper)
			})
			return nil
		})
		if err != nil {
			return err
		}
		if err := t.planBackfill(ctx); err != nil || !t.mayClearTables(r) {
			return err
		}
		return t.clearTables(ctx)
	})
}

// mayClearTables spares most reloads the wait for a poller whose databases are all down.
func (t *term) mayClearTables(r Reload) (may bool) {
	t.shared.view(func() {
		for _, state := range t.datasets {
			may = may || state.Cleared
		}
	})
	return may || r.Source != nil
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
func (t *term) betweenBatches(ctx context.Context, edit func(context.Context, *draft) error) error {
	commit := sync.OnceValue(func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return t.do(t.ctx, edit) // once it is begun, the queue stays shut until it has ended
	})
	done := make(chan error, 2)
	go func() {
		t.intake.order.Lock()
		defer t.intake.order.Unlock()
		drained := make(chan struct{})
		if t.intake.push(&entry{Batch: capture.Batch{Durable: func() { close(drained) }}, urgent: true}) == nil {
			select {
			case <-drained:
				done <- commit()
			case <-ctx.Done():
			}
		}
	}()
	go func() {
		if t.shared.await(ctx, func() bool { return t.source.LastError != "" }) == nil {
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
