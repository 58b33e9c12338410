package paging_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/distribute"
	"github.com/weir/weir/drivers"
	"github.com/weir/weir/drivers/store"
	"github.com/weir/weir/paging"
)

// A publication is a poller under a real publisher.
type publication struct {
	t         testing.TB
	poller    *paging.Poller
	publisher *distribute.Publisher
	stop      func()
}

func publish(t testing.TB, source paging.Config, state *drivers.DB, cfg distribute.Config) *publication {
	t.Helper()
	p := &publication{t: t}
	var err error
	p.poller, err = paging.NewPoller(source)
	require.NoError(t, err)
	cfg.Code, cfg.Source, cfg.Logger = "HIS01", p.poller, silent
	cfg.Store, err = store.Open(t.Context(), state)
	require.NoError(t, err)
	p.publisher, err = distribute.NewPublisher(cfg)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- p.publisher.Run(ctx) }()
	select {
	case <-p.publisher.Ready():
	case err := <-ended:
		t.Fatalf("the publisher ended: %v", err)
	}
	p.stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(t, <-ended)
	})
	t.Cleanup(p.stop)
	return p
}

// drain polls, and waits until the sinks have it all.
func (p *publication) drain() {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	require.NoError(p.t, p.publisher.Flush(ctx))
}

// A centre keeps the records of each page once.
type centre struct {
	down    atomic.Bool
	mu      sync.Mutex
	last    uint64
	records []weir.Record
}

func (c *centre) Send(_ context.Context, page weir.Page) (weir.Receipt, error) {
	if c.down.Load() {
		return weir.Receipt{}, errors.New("the centre is down")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if page.Number > c.last {
		c.last, c.records = page.Number, append(c.records, page.Records()...)
	}
	return weir.Receipt{}, nil
}

// take removes and returns the records that are wanted.
func (c *centre) take(wanted func(weir.Record) bool) (taken []weir.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records = slices.DeleteFunc(c.records, func(record weir.Record) bool {
		if wanted(record) {
			taken = append(taken, record)
		}
		return wanted(record)
	})
	return taken
}
