package distribute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/mapping"
)

type outcome = mapping.Outcome

func (p *Publisher) timeLimit(ctx context.Context, who string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, p.config.Timeout, fmt.Errorf("%s took longer than the Timeout of %v", who, p.config.Timeout))
}

// mapSafely returns outcomes for every change, in order. A change that the capturer marked as
// faulty, or on which the mapper panics, is rejected.
func (p *Publisher) mapSafely(ctx context.Context, changes []weir.Change) ([]outcome, error) {
	if len(changes) == 0 {
		return nil, nil
	}
	var reason string
	if i := slices.IndexFunc(changes, func(c weir.Change) bool { return c.Fault != "" }); i >= 0 {
		reason = changes[i].Fault
	} else {
		outcomes, err := p.callMapper(ctx, changes)
		if _, panicked := errors.AsType[panicError](err); !panicked {
			return outcomes, err
		}
		reason = err.Error()
	}
	if len(changes) == 1 {
		return []outcome{{Verdict: mapping.Rejected, Reason: reason}}, nil
	}
	half := len(changes) / 2
	left, err := p.mapSafely(ctx, changes[:half])
	if err != nil {
		return nil, err
	}
	right, err := p.mapSafely(ctx, changes[half:])
	for i := range right {
		right[i].Index += half
	}
	return append(left, right...), err
}

func (p *Publisher) callMapper(ctx context.Context, changes []weir.Change) (outcomes []outcome, err error) {
	if !p.prepared.Load() { // as for a replay that comes before the capture has started
		if err := p.prepareCurrent(ctx); err != nil {
			return nil, err
		}
	}
	defer catchPanic("the mapper", &err)
	ctx, cancel := p.timeLimit(ctx, "the mapper")
	defer cancel()
	outcomes, err = p.Mapper().Map(ctx, changes)
	if err = cmp.Or(context.Cause(ctx), err); err != nil { // a query that was cut off is no fault of its rows
		return nil, err
	}
	for i := 1; i < len(outcomes); i++ {
		if outcomes[i].Index < outcomes[i-1].Index {
			slices.SortStableFunc(outcomes, func(a, b outcome) int { return cmp.Compare(a.Index, b.Index) })
			break
		}
	}
	rest := outcomes
	for i := range changes {
		var own []outcome
		if own, rest = cutOutcomes(rest, i); len(own) == 0 {
			return nil, weir.Fatal(fmt.Errorf("the mapper lost a change of table %s", changes[i].Table),
				"return an outcome for every change, mapping.Filtered if it is not wanted")
		}
	}
	if len(rest) > 0 {
		return nil, weir.Fatal(errors.New("the mapper gave an outcome for a change that it was not given"), "set Outcome.Index to the change's position")
	}
	return outcomes, nil
}

func cutOutcomes(outcomes []outcome, index int) (own, rest []outcome) {
	n := 0
	for n < len(outcomes) && outcomes[n].Index == index {
		n++
	}
	return outcomes[:n], outcomes[n:]
}
