package distribute

import (
	"context"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/retry"
)

const (
	upkeepEvery       = 2 * time.Second
	rejectUpkeepEvery = time.Minute
)

// upkeep ends a Resume that a crash cut short, and then applies the retentions.
func (t *term) upkeep(ctx context.Context) error {
	warn := func(err error) {
		if err != nil && ctx.Err() == nil {
			t.log.Warn("the store's upkeep failed", "error", err)
		}
	}
	if t.shared.await(ctx, func() bool { return t.source.State == StateRunning }) == nil && t.hadRejects {
		warn(retry.Do(ctx, func() error { return t.sendResumed(ctx, "") }, warn))
	}
	var rejectsChecked time.Time
	for retry.Sleep(ctx, min(upkeepEvery, t.config.Retention)) {
		warn(t.expirePages(ctx))
		if age := t.config.RejectRetention; age > 0 && time.Since(rejectsChecked) > min(rejectUpkeepEvery, age) {
			rejectsChecked = time.Now()
			_, err := t.discard(weir.WithActor(ctx, "retention", ""), weir.RejectQuery{Until: time.Now().Add(-age)})
			warn(err)
		}
	}
	return nil
}

// expirePages never removes a page that an attached sink still needs.
func (t *term) expirePages(ctx context.Context) error {
	var sent uint64
	var offset int64
	t.shared.view(func() {
		sent, offset = t.head.Page, t.head.Offset
		for _, d := range t.sinks {
			if !d.stored.Detached && min(d.stored.Page, d.cursor.Page) < sent {
				sent, offset = min(d.stored.Page, d.cursor.Page), min(d.stored.Offset, d.cursor.Offset)
			}
		}
	})
	for limit := 1; ; limit = 100 {
		oldest, err := t.ledger.Summaries(ctx, 1, false, limit)
		var through uint64
		for _, page := range oldest {
			if page.Number > sent || time.Since(page.Created) < t.config.Retention && offset-page.EndOffset+int64(page.Size) <= t.config.RetentionSize {
				break
			}
			through = page.Number
		}
		if err != nil || through == 0 {
			return err
		}
		if err := t.ledger.RemovePages(ctx, through); err != nil {
			return err
		}
	}
}
