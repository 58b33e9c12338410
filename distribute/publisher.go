package distribute

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/weir/weir/internal/ledger"
	"github.com/weir/weir/internal/retry"
	"github.com/weir/weir/mapping"
)

// A Publisher moves one source's changes to its sinks. It is safe for concurrent use.
type Publisher struct {
	config Config
	ledger *ledger.Ledger
	mapper atomic.Pointer[mapping.Mapper]
	// reloading is held for a whole Reload.
	reloading *semaphore.Weighted
	// preparing is held while the current mapper, or one that may share its bindings, is pointed at a
	// source; prepared says that this was the current source.
	preparing *semaphore.Weighted
	prepared  atomic.Bool

	started   atomic.Bool
	ready     chan struct{}
	markReady func()

	state       guard
	term        *term // nil unless this publisher is the active one
	stopped     error
	storeFaults []*error // of the calls that are being retried
}

var errStopped = errors.New("distribute: the publisher has stopped")

// NewPublisher checks a configuration, and reports all its mistakes at once.
func NewPublisher(config Config) (*Publisher, error) {
	config = config.withDefaults()
	if err := config.check(); err != nil {
		return nil, fmt.Errorf("distribute: invalid configuration: %w", err)
	}
	p := &Publisher{config: config, ledger: (*ledger.Ledger)(config.Store), ready: make(chan struct{})}
	p.ledger.SetTimeout(config.StoreTimeout)
	p.reloading, p.preparing = semaphore.NewWeighted(1), semaphore.NewWeighted(1)
	p.markReady = sync.OnceFunc(func() { close(p.ready) })
	p.mapper.Store(&config.Mapper)
	return p, nil
}

// Run publishes until ctx ends, and then returns nil. It returns a [weir.FatalError] when the
// source, the mapper, the store or every sink needs an operator, or the host's code has panicked outside
// of Map and Send. While another publisher holds the store, it waits as a standby. It may be called once.
func (p *Publisher) Run(ctx context.Context) (err error) {
	if p.started.Swap(true) {
		return errors.New("distribute: Run was called twice")
	}
	defer p.state.update(func() {
		if p.stopped = errStopped; err != nil {
			p.stopped = fmt.Errorf("%w: %w", errStopped, err)
		}
	})
	for {
		err := p.serveTerm(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if !errors.Is(err, ledger.ErrFenced) {
			return err
		}
		p.config.Logger.Warn("another publisher has taken over the store; standing by")
	}
}

func (p *Publisher) serveTerm(ctx context.Context) error {
	release, err := p.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()
	var t *term
	if err := p.useStore(ctx, func() error { t, err = loadTerm(ctx, p); return err }); err != nil {
		return err
	}
	defer p.state.update(func() { p.term = nil })
	return t.run(ctx)
}

func (p *Publisher) acquire(ctx context.Context) (release func(), err error) {
	for stoodBy := false; ; stoodBy = true {
		err = p.useStore(ctx, func() error { release, err = p.ledger.Acquire(ctx, p.config.Code, p.config.Lease); return err })
		if release != nil && stoodBy {
			p.config.Logger.Info("the store is free; taking over as the active publisher")
		}
		if err != nil || release != nil {
			return release, err
		}
		if !stoodBy {
			p.config.Logger.Info("another publisher holds the store; standing by")
		}
		if !retry.Sleep(ctx, min(p.config.Lease/10, 500*time.Millisecond)) {
			return nil, ctx.Err()
		}
	}
}

// Ready is closed once every change committed from then on is sure to be delivered, even if the
// process is killed the next moment. It stays open if Run fails first.
func (p *Publisher) Ready() <-chan struct{} { return p.ready }

// active waits until this publisher holds the store.
func (p *Publisher) active(ctx context.Context) (t *term, err error) {
	waitErr := p.state.await(ctx, func() bool {
		t, err = p.term, p.stopped
		return t != nil || err != nil
	})
	if waitErr != nil {
		return nil, waitErr
	}
	return t, err
}

// within runs work against the active term, under a context that ends with it.
func (p *Publisher) within(ctx context.Context, work func(context.Context, *term) error) error {
	t, err := p.active(ctx)
	if err != nil {
		return err
	}
	bounded, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	if err = work(bounded, t); err != nil && ctx.Err() == nil && t.ctx.Err() != nil {
		return fmt.Errorf("%w: %w", errStopped, context.Cause(t.ctx))
	}
	return err
}
