package distribute

import (
	"context"
	"errors"
	"slices"

	"github.com/weir/weir/internal/ledger"
	"github.com/weir/weir/internal/retry"
)

// useStore retries work while the store is away or full, and has the status say so meanwhile.
func (p *Publisher) useStore(ctx context.Context, work func() error) error {
	var fault *error
	err := retry.Do(ctx, func() error { return ledger.Judge(work()) }, func(err error) {
		p.state.update(func() {
			if fault == nil {
				fault = new(error)
				p.storeFaults = append(p.storeFaults, fault)
			}
			*fault = err
		})
		p.config.Logger.Warn("the store failed; retrying", "error", err)
	})
	if fault != nil {
		p.state.update(func() {
			p.storeFaults = slices.DeleteFunc(p.storeFaults, func(other *error) bool { return other == fault })
		})
		if err == nil {
			p.config.Logger.Info("the store works again")
		}
	}
	return err
}

// blameStore shows a store that is being retried, since capture waits for it.
func (s *SourceStatus) blameStore(fault error) {
	if errors.Is(fault, ledger.ErrFull) {
		s.State, s.LastError = StateStoreFull, fault.Error()
	} else {
		s.State, s.LastError = StateRetrying, "the store failed: "+fault.Error()
	}
}
