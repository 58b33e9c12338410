package subscribe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/weir/weir"
	"github.com/weir/weir/mapping"
)

// A TableApplier is an [Applier] that writes records to the tables of a database. It is safe for
// concurrent use: the pages of different publishers are applied side by side.
type TableApplier struct {
	cfg      Config
	bindings map[string]*Binding
	rules    map[part]*mapping.Converter

	opening *semaphore.Weighted
	state   atomic.Pointer[state]
	// unindexed is held while writing by a key that no index keeps unique, or two publishers could both insert it.
	unindexed *semaphore.Weighted
	commits   atomic.Uint64
	lastStamp atomic.Int64
	purgedAt  atomic.Int64

	mu      sync.Mutex
	streams map[string]*stream
}

// NewTableApplier returns an applier, or every mistake in cfg. It touches no database;
// see [TableApplier.Check].
func NewTableApplier(cfg Config) (*TableApplier, error) {
	rules, err := compileRules(&cfg)
	if err = errors.Join(cfg.check(), err); err != nil {
		return nil, fmt.Errorf("subscribe: invalid config: %w", err)
	}
	cfg.Code, cfg.Logger = cmp.Or(cfg.Code, "default"), cmp.Or(cfg.Logger, slog.Default())
	cfg.IdleTimeout = cmp.Or(cfg.IdleTimeout, time.Minute)
	if cfg.State == nil || cfg.State.DB == cfg.Target.DB {
		cfg.State = cfg.Target
	}
	cfg.Bindings = slices.Clone(cfg.Bindings)
	a := &TableApplier{cfg: cfg, rules: rules, bindings: map[string]*Binding{}, streams: map[string]*stream{},
		opening: semaphore.NewWeighted(1), unindexed: semaphore.NewWeighted(1)}
	for i := range cfg.Bindings {
		a.bindings[cfg.Bindings[i].Dataset] = &cfg.Bindings[i]
	}
	return a, nil
}

// Apply implements [Applier]. A record that the target will not take becomes a reject. A table or
// a column that the target lacks is a [weir.FatalError], and then nothing of the page is applied.
func (a *TableApplier) Apply(ctx context.Context, page weir.Page) (receipt weir.Receipt, err error) {
	if err := checkHeader(page.Header); err != nil {
		return receipt, err
	}
	received := time.Now()
	err = a.withStream(ctx, page.Publisher, func(s *stream) (err error) {
		receipt, err = s.apply(ctx, page, received)
		return err
	})
	if err != nil {
		return weir.Receipt{}, fmt.Errorf("subscribe: page %d of %s: %w", page.Number, page.Publisher, err)
	}
	a.purgeIfDue(ctx)
	return receipt, nil
}

func checkHeader(h weir.Header) error {
	if h.Publisher == "" || h.ID == "" || h.Number == 0 || h.Number > 1<<62 || !isName(h.Publisher, maxCodeLength) || !isName(h.ID, maxNameLength) {
		return weir.Fatal(fmt.Errorf("subscribe: a page needs a number, and a publisher and an ID of at most %d and %d printable characters", maxCodeLength, maxNameLength),
			"make its header with Header.Next")
	}
	return nil
}

// withStream runs work with a publisher's stream locked and loaded, and again if another process got in between.
func (a *TableApplier) withStream(ctx context.Context, publisher string, work func(*stream) error) error {
	st, err := a.open(ctx)
	if err != nil {
		return err
	}
	a.mu.Lock()
	s := a.streams[publisher]
	if s == nil {
		s = &stream{applier: a, state: st, publisher: publisher, lock: semaphore.NewWeighted(1), catalog: newCatalog(a, a.cfg.CreateTables)}
		a.streams[publisher] = s
	}
	a.mu.Unlock()
	if err := s.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.lock.Release(1)
	const maxAttempts = 3
	for attempt := 1; ; attempt++ {
		if !s.current {
			err = s.load(ctx)
		}
		if s.current {
			s.catalog.epoch++
			err = work(s)
		}
		s.current = s.current && err == nil
		if !errors.Is(err, errOvertaken) || attempt == maxAttempts {
			return err
		}
	}
}

// binding returns how a dataset is stored, or nil if it is not subscribed to.
func (a *TableApplier) binding(dataset string) *Binding {
	if len(a.bindings) == 0 {
		return &Binding{Dataset: dataset}
	}
	return a.bindings[dataset]
}

// admit says whether records of this dataset, version and origin are wanted, and why they are refused if they are.
func (a *TableApplier) admit(publisher string, r *weir.Record) (wanted bool, refusal string) {
	b, std, sender := a.binding(r.Dataset), a.cfg.Standard, publisher
	if slices.Contains(a.cfg.Hubs, publisher) {
		sender = r.Origin
	}
	switch {
	case !isName(r.Dataset, maxNameLength) || !isName(r.Origin, maxNameLength):
		return false, fmt.Sprintf("a dataset and an origin are named by at most %d printable characters", maxNameLength)
	case b == nil && (std == nil || std.Publishers == nil || sender != publisher || slices.Contains(std.Publishers[sender], r.Dataset)):
		return false, ""
	case b != nil && b.Table == "" && isOwnTable(r.Dataset):
		return false, fmt.Sprintf("dataset %s is named as one of Weir's own tables", r.Dataset)
	case b != nil && b.OriginColumn != "" && r.Origin != sender:
		return false, notAHub(publisher, r)
	case std != nil:
		if err := std.Admit(sender, *r); err != nil {
			return false, err.Error()
		}
	}
	return true, ""
}

func notAHub(publisher string, r *weir.Record) string {
	return fmt.Sprintf("publisher %s is not listed as a hub, and may not send records of %.200s", publisher, r.Origin)
}

func isOwnTable(name string) bool { return strings.HasPrefix(bareName(name), "weir_") }

// stamp returns the time in microseconds, or just after the last one that it returned.
func (a *TableApplier) stamp(after int64) int64 {
	for {
		last := a.lastStamp.Load()
		if next := max(time.Now().UnixMicro(), last+1, after+1); a.lastStamp.CompareAndSwap(last, next) {
			return next
		}
	}
}
