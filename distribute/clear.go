package distribute

import (
	"context"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/capture"
	"github.com/weir/weir/mapping"
)

// Unsent says what [Publisher.Clear] does with records that are in pages and not yet sent.
type Unsent uint8

// The choices.
const (
	SendUnsent Unsent = iota
	DropUnsent
)

// Clear stops uploading a wrongly matched or retired dataset, and forgets its rejects and counts.
// Page numbers keep no gap, and nothing is deleted at the receivers.
//
// A polled table that feeds only cleared datasets loses its cursor and is no longer polled. It starts
// afresh once [Publisher.Resume] or [Publisher.Reload] gives it a dataset again. The mapper must be a
// [mapping.Describer] for that, and Clear waits until the poller runs.
func (p *Publisher) Clear(ctx context.Context, dataset string, unsent Unsent) error {
	err := p.operate(ctx, "clear dataset "+dataset, func(_ context.Context, d *draft) error {
		state := datasetState{Cleared: true, DroppedThrough: d.datasets[dataset].DroppedThrough}
		if unsent == DropUnsent {
			state.DroppedThrough = d.commit.Head.Page
		}
		d.setDataset(dataset, state)
		for table, counts := range d.term.counts {
			if _, fed := counts.Datasets[dataset]; fed {
				delete(d.tally(table).total.Datasets, dataset)
			}
		}
		return checkDataset(dataset)
	})
	if err != nil {
		return err
	}
	return p.within(ctx, func(ctx context.Context, t *term) error {
		if _, err := t.discard(ctx, weir.RejectQuery{Dataset: dataset}); err != nil {
			return err
		}
		return t.clearTables(ctx)
	})
}

// clearTables tells a poller which of its tables are cleared. It follows each change of that, and
// each start of the poller, so one that a crash cut short is finished.
func (t *term) clearTables(ctx context.Context) error {
	poller, polls := t.config.Source.(capture.Poller)
	if !polls {
		return nil
	}
	if err := t.clearing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer t.clearing.Release(1)
	return poller.SetCleared(ctx, t.clearedTables(poller.Tables()))
}

// clearedTables returns the polled tables that feed only cleared datasets, and those that are no
// longer polled and whose counts show no dataset any more.
func (t *term) clearedTables(polled []string) (tables []string) {
	var datasets map[string]datasetState
	t.shared.view(func() {
		datasets = t.datasets
		for table, counts := range t.counts {
			live := false
			for dataset := range counts.Datasets {
				live = live || dataset != "" && !datasets[dataset].Cleared
			}
			if !live && !slices.Contains(polled, table) {
				tables = append(tables, table)
			}
		}
	})
	if describer, ok := t.Mapper().(mapping.Describer); ok {
		for _, table := range polled {
			feeds := describer.Feeds(table)
			if len(feeds) > 0 && !slices.ContainsFunc(feeds, func(f mapping.Feed) bool { return !datasets[f.Dataset].Cleared }) {
				tables = append(tables, table)
			}
		}
	}
	return tables
}
