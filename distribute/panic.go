package distribute

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"

	"github.com/weir/weir"
)

// A panicError is the panic of a mapper or a sink, which costs only the rows or the attempt.
type panicError struct{ what string }

func (e panicError) Error() string { return e.what }

func catchPanic(who string, err *error) {
	if cause := recover(); cause != nil {
		*err = panicError{describePanic(who, cause)}
	}
}

// safely makes a panic of work fatal to the publisher, and not to the host's process.
// Each goroutine that may reach the host's code runs under it.
func safely(who string, work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = weir.Fatal(errors.New(describePanic(who, cause)+panicSite()), "mend that code")
		}
	}()
	return work()
}

// describePanic leaves out the panic's value, which may come from a row.
func describePanic(who string, cause any) string {
	if fault, ok := cause.(runtime.Error); ok {
		return who + " panicked: " + fault.Error()
	}
	return fmt.Sprintf("%s panicked with a %T", who, cause)
}

// panicSite is for the deferred function that has recovered.
func panicSite() string {
	const deferred = 3 // Callers, this function and its caller
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(deferred, callers)])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/") {
			return fmt.Sprintf(" at %s:%d", path.Base(frame.File), frame.Line)
		}
	}
	return ""
}
