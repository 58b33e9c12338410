package distribute_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/capture"
	"github.com/weir/weir/distribute"
	"github.com/weir/weir/drivers"
	"github.com/weir/weir/mapping"
)

type panickingRunner struct{ distribute.Sink }

func (panickingRunner) Run(context.Context) error { panic("secret") }

type capturerFunc func(context.Context, capture.Emit) error

func (f capturerFunc) Capture(ctx context.Context, _ capture.Position, emit capture.Emit) error {
	return f(ctx, emit)
}

type panickingDescriber struct{ *mapping.Binding }

func (panickingDescriber) Prepare(context.Context, drivers.Catalog) error { return nil }
func (panickingDescriber) Feeds(string) []mapping.Feed                    { panic("secret") }

func TestAHostsPanicEndsThePublisherAndNotTheProcess(t *testing.T) {
	for name, spoil := range map[string]func(*flow){
		"Runner": func(f *flow) { f.config.Sinks["centre"] = panickingRunner{f.centre} },
		"BackfillQuiet": func(f *flow) {
			f.config.Backfill, f.config.BackfillQuiet = true, func(time.Time) bool { panic("secret") }
		},
		"Capture": func(f *flow) {
			f.config.Source = capturerFunc(func(context.Context, capture.Emit) error { panic("secret") })
		},
		"Durable": func(f *flow) {
			f.config.Source = capturerFunc(func(ctx context.Context, emit capture.Emit) error {
				return emit(ctx, capture.Batch{Durable: func() { panic("secret") }})
			})
		},
		"CatchUp": func(f *flow) { f.withHistory(1).source.afterRead = func() { panic("secret") } },
		"Prepare": func(f *flow) {
			f.config.Mapper = watchedMapper{before: func(context.Context, drivers.Catalog) error { panic("secret") }}
		},
		"Feeds": func(f *flow) { f.config.Source, f.config.Mapper = idlePoller{f.source}, panickingDescriber{} },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFlow(t)
			spoil(f)
			err := f.start().ended()
			require.True(t, weir.IsFatal(err), err)
			require.ErrorContains(t, err, "panicked with a string at panic_test.go:")
			require.NotContains(t, err.Error(), "secret")
		})
	}
}
