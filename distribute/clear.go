package distribute

import (
	"context"
	"maps"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/capture"
	"github.com/weir/weir/internal/retry"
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
// [mapping.Describer] that names the datasets, and Clear waits until the poller runs.
func (p *Publisher) Clear(ctx context.Context, dataset string, unsent Unsent) error {
	err := p.operate(ctx, "clear dataset "+dataset, func(_ context.Context, d *draft) error {
		state := d.datasets[dataset]
		state.Paused, state.Cleared, state.Tables = false, true, d.term.tablesOf(dataset)
		if unsent == DropUnsent {
			state.DroppedThrough = d.commit.Head.Page
		}
		d.setDataset(dataset, state)
		d.committed = append(d.committed, d.term.askClearing)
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
		return t.awaitClearing(ctx)
	})
}

// tablesOf returns the polled tables that feed a dataset, or have fed it. It is for the commit loop.
func (t *term) tablesOf(dataset string) []string {
	poller, polls := t.config.Source.(capture.Poller)
	if !polls {
		return nil
	}
	tables := slices.Clone(t.datasets[dataset].Tables)
	for table, counts := range t.counts {
		if _, fed := counts.Datasets[dataset]; fed {
			tables = append(tables, table)
		}
	}
	for _, table := range poller.Tables() {
		if slices.Contains(datasetsFed(t.Mapper(), table), dataset) {
			tables = append(tables, table)
		}
	}
	slices.Sort(tables)
	return slices.Compact(tables)
}

// datasetsFed returns where a mapper sends a table. It has "" for datasets that the mapper does not name.
func datasetsFed(mapper mapping.Mapper, table string) (datasets []string) {
	describer, describes := mapper.(mapping.Describer)
	if !describes {
		return []string{""}
	}
	for _, feed := range describer.Feeds(table) {
		datasets = append(datasets, feed.Dataset)
	}
	return datasets
}

// askClearing has the poller told again which of its tables are cleared. It needs the guard.
func (t *term) askClearing() { t.clearingAsked++ }

func (t *term) awaitClearing(ctx context.Context) error {
	var asked int
	t.shared.view(func() { asked = t.clearingAsked })
	return t.shared.await(ctx, func() bool { return t.clearingDone >= asked })
}

// finishClear comes before a dataset is resumed. If a Clear that was cut short has not reached the
// poller, its tables would go on from their cursors, past the rows that were dropped.
func (t *term) finishClear(ctx context.Context, dataset string) error {
	var unsure bool
	t.shared.update(func() {
		if unsure = t.datasets[dataset].Cleared; unsure {
			t.askClearing()
		}
	})
	if !unsure {
		return nil
	}
	return t.awaitClearing(ctx)
}

// clearLoop follows each change of what is cleared and each start of the poller, so that neither
// a crash nor a caller who gives up leaves one half done.
func (t *term) clearLoop(ctx context.Context) error {
	poller, polls := t.config.Source.(capture.Poller)
	for {
		var asked int
		err := t.shared.await(ctx, func() bool { asked = t.clearingAsked; return asked > t.clearingDone })
		if err == nil && polls {
			err = retry.Do(ctx, func() error { return poller.SetCleared(ctx, t.clearedTables(poller.Tables())) },
				func(err error) { t.log.Warn("clearing a table's cursor failed; retrying", "error", err) })
		}
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		t.shared.update(func() { t.clearingDone = asked })
	}
}

// clearedTables returns the tables that feed only cleared datasets, and those that did so and now
// feed none, or are no longer polled.
func (t *term) clearedTables(polled []string) []string {
	var datasets map[string]datasetState
	retired := map[string]bool{}
	isLive := func(dataset string) bool { return !datasets[dataset].Cleared }
	t.shared.view(func() {
		datasets = t.datasets
		for _, state := range datasets {
			for _, table := range state.Tables {
				retired[table] = true
				for dataset := range t.counts[table].Datasets {
					retired[table] = retired[table] && (dataset == "" || !isLive(dataset))
				}
			}
		}
	})
	for _, table := range polled {
		if fed := datasetsFed(t.Mapper(), table); fed != nil {
			retired[table] = !slices.ContainsFunc(fed, isLive)
		}
	}
	maps.DeleteFunc(retired, func(_ string, isRetired bool) bool { return !isRetired })
	return slices.Sorted(maps.Keys(retired))
}
