package distribute

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/capture"
	"github.com/weir/weir/internal/ledger"
	"github.com/weir/weir/internal/retry"
)

const (
	// steadyAfter is how long a capture must have run for its failure to count as a new one.
	steadyAfter = 10 * time.Second
	// lastDeliveries is how long the sinks may take for what came before a fatal error.
	lastDeliveries = 5 * time.Second
)

// captureLoop keeps the source running, each time from the last durable position.
func (t *term) captureLoop(ctx context.Context) error {
	var pacer retry.Pacer
	for {
		began := time.Now()
		err := t.captureOnce(ctx)
		if t.intake.drain(ctx) != nil || ctx.Err() != nil {
			return nil //nolint:nilerr // the term has ended
		}
		if weir.IsFatal(err) {
			t.setSource(StateFailed, err)
			return t.deliverLast(ctx, err)
		}
		t.setSource(StateRetrying, err)
		t.log.Warn("capture failed; retrying", "error", err)
		if time.Since(began) > steadyAfter {
			pacer.Reset()
		}
		if !retry.Sleep(ctx, pacer.Next()) {
			return nil
		}
	}
}

func (t *term) deliverLast(ctx context.Context, fatal error) error {
	ctx, cancel := context.WithTimeout(ctx, lastDeliveries)
	defer cancel()
	_ = t.awaitSinks(ctx) // what is left stays in the store
	return fatal
}

func (t *term) captureOnce(ctx context.Context) error {
	if err := t.prepareCurrent(ctx); err != nil {
		// A missing table or grant is better told by the source's own check, with its cure.
		if findings, checkErr := t.checkSource(ctx); checkErr == nil && findings.Err() != nil {
			return errors.Join(findings.Err(), err)
		}
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	start := func(who string, work func() error) { group.Go(func() error { return safely(who, work) }) }
	streaming := make(chan struct{})
	if source, ok := t.config.Source.(capture.Rereader); ok {
		start("a refresh", func() error { return (&refresher{term: t, source: source}).run(ctx, streaming) })
	}
	var first sync.Once
	emit := func(ctx context.Context, batch capture.Batch) error {
		for _, edit := range batch.Edits {
			if len(edit.Key) > capture.MaxStateKey {
				return weir.Fatal(fmt.Errorf("the capturer's state has a key of %d bytes", len(edit.Key)), "keep it within capture.MaxStateKey")
			}
		}
		t.intake.lastSeen.Store(time.Now().UnixMicro())
		err := t.intake.emit(ctx, batch)
		if err == nil {
			first.Do(func() { close(streaming) })
		}
		return err
	}
	start("the source", func() error { return t.announce(ctx, streaming) })
	start("the source", func() error {
		from := capture.Position{State: capturerState{t.ledger}}
		t.shared.view(func() { from.Checkpoint = t.head.Checkpoint })
		if err := t.config.Source.Capture(ctx, from, emit); err != nil {
			return err
		}
		return errors.New("the capturer returned before its context ended")
	})
	return group.Wait()
}

// announce makes the publisher ready once the first batch, and any backfill, is durable.
func (t *term) announce(ctx context.Context, streaming <-chan struct{}) error {
	select {
	case <-streaming:
	case <-ctx.Done():
		return nil
	}
	if err := t.planBackfill(ctx); err != nil {
		return err
	}
	t.shared.update(t.askClearing)
	if err := t.awaitClearing(ctx); err != nil {
		return err
	}
	if err := t.intake.drain(ctx); err != nil {
		return err
	}
	t.setSource(StateRunning, nil)
	t.markReady()
	return nil
}

func (t *term) setSource(state State, err error) {
	t.shared.update(func() { t.source.State, t.source.LastError = state, errorText(err) })
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (p *Publisher) checkSource(ctx context.Context) (capture.Findings, error) {
	if checker, ok := p.config.Source.(capture.Checker); ok {
		return checker.Check(ctx)
	}
	return nil, nil
}

type capturerState struct{ ledger *ledger.Ledger }

func (s capturerState) Get(ctx context.Context, keys ...string) ([][]byte, error) {
	return s.ledger.Get(ctx, capturerPrefix, keys)
}

func (s capturerState) List(ctx context.Context, prefix, after string, limit int) ([]capture.Edit, error) {
	if after != "" {
		after = capturerPrefix + after
	}
	entries, err := s.ledger.List(ctx, capturerPrefix+prefix, after, limit)
	edits := make([]capture.Edit, len(entries))
	for i, entry := range entries {
		edits[i] = capture.Edit{Key: entry.Key[len(capturerPrefix):], Value: entry.Value}
	}
	return edits, err
}
