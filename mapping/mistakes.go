package mapping

import (
	"context"
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/drivers"
)

// mistakes gathers what is wrong, so that all of it is reported at once.
type mistakes []string

func (m *mistakes) add(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(*m, text) && len(*m) <= maxMistakes {
		*m = append(*m, text)
	}
}

const maxMistakes = 200

func (m mistakes) err(subject string) error {
	switch {
	case len(m) == 0:
		return nil
	case len(m) == 1:
		return fmt.Errorf("%s: %s", subject, m[0])
	case len(m) > maxMistakes:
		return fmt.Errorf("%s: more than %d mistakes:\n  - %s", subject, maxMistakes, strings.Join(m[:maxMistakes], "\n  - "))
	}
	return fmt.Errorf("%s: %d mistakes:\n  - %s", subject, len(m), strings.Join(m, "\n  - "))
}

func (m mistakes) fatal() error {
	if len(m) == 0 {
		return nil
	}
	return weir.Fatal(m.err("mapping"), "")
}

// lasting reports whether trying again cannot mend a database's error.
func lasting(err error) bool { return weir.IsFatal(err) || drivers.ClassOf(err) != drivers.Transient }

// stopsBatch reports whether an error of a host's function is not the fault of one row.
func stopsBatch(err error) bool {
	database, ok := errors.AsType[*drivers.Error](err)
	return ok && database.Class == drivers.Transient || weir.IsFatal(err) ||
		errors.Is(err, ErrRetry) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// ErrRetry is wrapped in the error of a host's function to say that the row is not at fault:
// the batch is mapped again after a pause, and nothing is rejected.
// From a step of a master-data task it means the same: the record waits, and spends no retry.
var ErrRetry = errors.New("try again")

// guard, when deferred, turns a panic into an error. The error gives the place but not the
// panic's own text, which may quote a row, unless it comes from the runtime or from package weir.
func guard(err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	what := fmt.Sprintf("a %T", cause)
	if fault, ok := cause.(runtime.Error); ok {
		what = fault.Error()
	}
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for {
		frame, more := frames.Next()
		inWeir := strings.HasPrefix(frame.Function, "github.com/weir/weir.")
		if text, ok := cause.(string); ok && inWeir && strings.HasPrefix(text, "weir: ") {
			what = text
		}
		if !inWeir && !strings.HasPrefix(frame.Function, "runtime.") || !more {
			*err = &panicError{fmt.Sprintf("the function panicked at %s:%d with %s", path.Base(frame.File), frame.Line, what)}
			return
		}
	}
}

type panicError struct{ text string }

func (e *panicError) Error() string { return e.text }
