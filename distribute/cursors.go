package distribute

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/ledger"
)

// A cursor is how far one sink has got.
type cursor struct {
	Page   uint64 `json:"page"`
	Offset int64  `json:"offset"`
	// Resync marks the pages until the receiver takes one as new.
	Resync bool `json:"resync,omitempty"`
	// FirstNew is the first page made after the resync. A sink that keeps no count, such as a broker,
	// cannot tell which earlier ones are repeats, so they are all marked.
	FirstNew     uint64           `json:"firstNew,omitempty"`
	Detached     bool             `json:"detached,omitempty"`
	Acknowledged map[string]int64 `json:"acknowledged,omitempty"`
	Refused      int64            `json:"refused,omitempty"`
}

func (c cursor) after(stored ledger.Summary, sent weir.Page, receipt weir.Receipt) cursor {
	counts := countDatasets(sent.Records())
	for dataset, n := range c.Acknowledged {
		counts[dataset] += n
	}
	mayRepeat := receipt.Repeat || receipt.PageID == "" && stored.Number < c.FirstNew
	c.Page, c.Offset, c.Resync = stored.Number, stored.EndOffset, c.Resync && mayRepeat
	c.Acknowledged, c.Refused = counts, c.Refused+int64(len(receipt.Refusals))
	return c
}

func (c cursor) samePlace(other cursor) bool {
	return c.Page == other.Page && c.Resync == other.Resync && c.FirstNew == other.FirstNew && c.Detached == other.Detached
}

func (t *term) loadSinks(ctx context.Context, held map[string]map[int64]struct{}) error {
	cursors, err := ledger.Load[cursor](ctx, t.ledger, sinkPrefix)
	if err != nil {
		return err
	}
	oldest, err := t.ledger.Summaries(ctx, 1, false, 1)
	if err != nil {
		return err
	}
	start := cursor{Page: t.head.Page, Offset: t.head.Offset}
	if len(oldest) > 0 {
		start = cursor{Page: oldest[0].Number - 1, Offset: oldest[0].EndOffset - int64(oldest[0].Size)}
	}
	start.Resync = start.Page > 0
	for _, name := range slices.Sorted(maps.Keys(t.config.Sinks)) {
		d := &delivery{term: t, name: name, sink: t.config.Sinks[name], book: t.ledger.Book(name, held),
			cursor: start, stored: cursors[name], status: SinkStatus{State: StateRunning}}
		if known, ok := cursors[name]; ok {
			d.cursor = known
		}
		if t.config.Resync {
			if err := t.resync(ctx, &d.cursor); err != nil {
				return err
			}
		}
		t.sinks = append(t.sinks, d)
	}
	return nil
}

// addCursors lets the cursors that have moved ride on the commit. Losing them costs only repeats.
func (d *draft) addCursors() {
	d.term.shared.view(func() {
		for _, sink := range d.term.sinks {
			if d.commit.State[sinkPrefix+sink.name] != nil {
				continue
			}
			if now := sink.cursor; !now.samePlace(sink.stored) || len(sink.sends) > 0 {
				d.commit.State[sinkPrefix+sink.name] = ledger.Marshal(now)
				d.commit.Sends = append(d.commit.Sends, sink.sends...)
				sent := len(sink.sends)
				d.committed = append(d.committed, func() { sink.stored, sink.sends = now, slices.Delete(sink.sends, 0, sent) })
			}
		}
	})
}

// weighBacklog makes capture wait for a sink that is too far behind, or detaches it. It needs the guard.
func (t *term) weighBacklog() {
	full := false
	for _, d := range t.sinks {
		if d.cursor.Detached || t.head.Offset-d.cursor.Offset <= t.config.MaxBacklog {
			continue
		}
		if t.config.DetachLaggards {
			d.cursor.Detached = true
			d.moves++
			t.log.Error("a sink is past its backlog and was detached; resync it and refresh it", "sink", d.name)
		} else {
			full = true
		}
	}
	if !t.full.Swap(full) && full {
		t.log.Warn("a sink is past its backlog; capture waits for it")
	}
}

// watchSinks ends the term when no sink is left working.
func (t *term) watchSinks(ctx context.Context) error {
	var failures []error
	if t.shared.await(ctx, func() bool {
		failures = failures[:0]
		for _, d := range t.sinks {
			failures = append(failures, d.failure)
		}
		return !slices.Contains(failures, nil)
	}) != nil {
		return nil //nolint:nilerr // the term has ended
	}
	return errors.Join(failures...)
}

// awaitSinks waits until each sink has the pages made so far, or cannot get them.
func (t *term) awaitSinks(ctx context.Context) error {
	var last uint64
	t.shared.view(func() { last = t.head.Page })
	var stuck []error
	err := t.shared.await(ctx, func() bool {
		stuck = nil
		for _, d := range t.sinks {
			switch {
			case d.cursor.Page >= last:
			case d.failure != nil:
				stuck = append(stuck, d.failure)
			case d.cursor.Detached:
				stuck = append(stuck, fmt.Errorf("sink %s is detached", d.name))
			default:
				return false
			}
		}
		return true
	})
	if err != nil {
		return err
	}
	return errors.Join(stuck...)
}

func (p *Publisher) checkSinks(names []string) error {
	for _, name := range names {
		if p.config.Sinks[name] == nil {
			return fmt.Errorf("distribute: there is no sink %q", name)
		}
	}
	return nil
}

func (t *term) sink(name string) *delivery {
	return t.sinks[slices.IndexFunc(t.sinks, func(d *delivery) bool { return d.name == name })]
}
