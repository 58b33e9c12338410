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
	"github.com/weir/weir/internal/ledger"
	"github.com/weir/weir/internal/retry"
)

// A delivery sends the pages to one sink. The term's guard covers what follows pages.
type delivery struct {
	term  *term
	name  string
	sink  Sink
	book  *ledger.Book
	pages pageReader

	cursor   cursor
	stored   cursor // as far as the store knows
	moves    int    // of the cursor by anything but a delivery; a send that overlaps one does not count
	sends    []ledger.Send
	lastTook time.Duration // to send a page
	status   SinkStatus
	failure  error
}

func (d *delivery) run(ctx context.Context) error {
	t := d.term
	d.pages.term = t
	defer d.pages.reading.Wait()
	var pacer retry.Pacer
	for {
		var from cursor
		var moves int
		err := t.shared.await(ctx, func() bool {
			from, moves = d.cursor, d.moves
			return d.failure == nil && !from.Detached && from.Page < t.head.Page
		})
		if err == nil {
			err = d.sendNext(ctx, from, moves)
		}
		if ctx.Err() != nil {
			return nil
		}
		if err == nil {
			pacer.Reset()
			continue
		}
		if d.noteFailure(err, from.Page+1, moves); !weir.IsFatal(err) && !retry.Sleep(ctx, pacer.Next()) {
			return nil
		}
	}
}

func (d *delivery) noteFailure(err error, page uint64, moves int) {
	d.term.shared.update(func() {
		if moves != d.moves {
			return
		}
		d.status.State, d.status.LastError = StateRetrying, err.Error()
		if d.status.Attempts++; weir.IsFatal(err) {
			d.status.State, d.failure = StateFailed, fmt.Errorf("sink %s: %w", d.name, err)
		}
	})
	if weir.IsFatal(err) {
		d.term.log.Error("a sink has stopped", "sink", d.name, "page", page, "error", err)
	} else {
		d.term.log.Warn("a sink failed; retrying", "sink", d.name, "page", page, "error", err)
	}
}

func (d *delivery) sendNext(ctx context.Context, from cursor, moves int) error {
	stored, err := d.pages.page(ctx, from.Page+1)
	if errors.Is(err, ledger.ErrNoPage) {
		return weir.Fatal(fmt.Errorf("page %d is no longer kept", from.Page+1), "resync this sink and refresh it")
	} else if err != nil {
		return err
	}
	holds := d.book.Edit()
	page, err := d.tailor(ctx, stored, holds)
	if err != nil {
		return err
	}
	page.Resync = from.Resync
	began := time.Now()
	receipt, err := d.sendSafely(ctx, page)
	took := time.Since(began)
	if gap, ok := errors.AsType[*weir.GapError](err); ok {
		return d.rewind(ctx, gap, page.Number, moves)
	}
	if err == nil && receipt.Repeat && !from.Resync {
		err = d.checkNoFork(ctx, page, receipt)
	}
	if err == nil {
		err = d.keepRefused(ctx, page, receipt, holds)
	}
	if err != nil {
		return err
	}
	advance := func() {
		d.lastTook = took
		d.advance(stored.Summary, page, receipt, moves)
	}
	if len(holds.Edits) > 0 {
		err = d.term.do(ctx, func(_ context.Context, draft *draft) error { // the rejects and the cursor go in one commit
			maps.Copy(draft.commit.Rejects, holds.Edits)
			draft.commit.State[sinkPrefix+d.name] = ledger.Marshal(from.after(stored.Summary, page, receipt))
			draft.committed = append(draft.committed, advance)
			return nil
		})
	} else {
		d.term.shared.update(advance)
	}
	select {
	case d.term.nudge <- struct{}{}:
	default:
	}
	return err
}

func (d *delivery) sendSafely(ctx context.Context, page weir.Page) (receipt weir.Receipt, err error) {
	defer catchPanic("the sink", &err)
	ctx, cancel := d.term.timeLimit(ctx, "the sink")
	defer cancel()
	if receipt, err = d.sink.Send(ctx, page); err != nil {
		return receipt, cmp.Or(context.Cause(ctx), err)
	}
	return receipt, nil
}

// tailor leaves out the records that are not for this sink, and merges in those that it refused before.
func (d *delivery) tailor(ctx context.Context, stored ledger.Page, holds *ledger.Holds) (weir.Page, error) {
	page := stored.Content
	if stored.Sinks != nil && !slices.Contains(stored.Sinks, d.name) {
		page.Marks = nil
		return weir.NewPage(page.Header)
	}
	var dropped []string
	d.term.shared.view(func() {
		for dataset, state := range d.term.datasets {
			if state.DroppedThrough >= page.Number {
				dropped = append(dropped, dataset)
			}
		}
	})
	if dropped == nil && !stored.Resends && holds.IsEmpty() {
		return page, nil
	}
	records := slices.DeleteFunc(slices.Clone(page.Records()), func(r weir.Record) bool { return slices.Contains(dropped, r.Dataset) })
	records, err := mergeRefused(ctx, holds, records, stored.Resends)
	if err != nil || len(records) == len(page.Records()) && len(holds.Edits) == 0 {
		return page, err
	}
	return weir.NewPage(page.Header, records...)
}

// rewind goes back to the page that a receiver wants, as after its restore from a backup.
func (d *delivery) rewind(ctx context.Context, gap *weir.GapError, sent uint64, moves int) error {
	if gap.Fork || gap.Want >= sent {
		return weir.Fatal(gap, "")
	}
	wanted, err := d.term.ledger.Summaries(ctx, gap.Want, false, 1)
	if err != nil {
		return err
	}
	if len(wanted) == 0 || wanted[0].Number != gap.Want {
		return weir.Fatal(gap, "")
	}
	d.term.log.Warn("a receiver lacks pages that it had taken; sending them again", "sink", d.name, "from", gap.Want)
	d.term.shared.update(func() {
		if moves == d.moves {
			d.cursor.Page, d.cursor.Offset = gap.Want-1, wanted[0].EndOffset-int64(wanted[0].Size)
		}
	})
	return nil
}

// checkNoFork makes sure that a receiver which is ahead got there by this store's pages.
func (d *delivery) checkNoFork(ctx context.Context, page weir.Page, receipt weir.Receipt) error {
	if receipt.PageID == "" || receipt.PageID == page.ID {
		return nil
	}
	ours, err := d.term.ledger.Summaries(ctx, receipt.Page, false, 1)
	if err == nil && (len(ours) == 0 || ours[0].ID != receipt.PageID) {
		return weir.Fatal(&weir.GapError{Publisher: page.Publisher, Want: receipt.Page + 1, Got: page.Number, Fork: true}, "")
	}
	return err
}

// advance needs the guard.
func (d *delivery) advance(summary ledger.Summary, page weir.Page, receipt weir.Receipt, moves int) {
	if moves != d.moves {
		return
	}
	d.sends = append(d.sends, ledger.Send{Page: page.Number, Sink: d.name, Time: time.Now().UTC(),
		Attempts: d.status.Attempts + 1, Refused: len(receipt.Refusals), LastError: d.status.LastError})
	d.cursor = d.cursor.after(summary, page, receipt)
	d.status = SinkStatus{State: StateRunning, LastSent: time.Now().UTC()}
	d.term.remember(nil)
	d.term.weighBacklog()
	d.term.log.Debug("a page was sent", "sink", d.name, "page", page)
	if refused := receipt.Refusals; len(refused) > 0 && refused[0].Kept {
		d.term.log.Warn("a receiver set rows aside", "sink", d.name, "count", len(refused), "record", refused[0].RecordID, "reason", refused[0].Reason)
	}
}
