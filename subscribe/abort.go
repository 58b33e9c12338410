package subscribe

import (
	"errors"

	"github.com/weir/weir/drivers"
)

// An abort is a refusal that took the whole transaction with it, as that of a trigger does in SQL Server.
// No savepoint is left to return to, so the job starts again, knowing more of its edits each time.
type abort struct{ refusal error }

func (a abort) Error() string { return a.refusal.Error() }

func isAbort(err error) bool {
	_, ok := errors.AsType[abort](err)
	return ok
}

// lostTransaction returns the error for a failure that could not be undone.
func lostTransaction(failure, cause error) error {
	if isServers(failure) { // an extension's own error may be that of a lost connection
		cause = abort{failure}
	}
	return &drivers.Error{Class: drivers.Transient, Message: "the transaction was lost: " + failure.Error(), Cause: cause}
}

func isServers(err error) bool {
	known, ok := errors.AsType[*drivers.Error](err)
	return ok && (known.Code != "" || isServers(known.Cause))
}

// A suspicion is what aborts have shown of an edit. It only grows, so a job starts again at most
// three times for each.
type suspicion uint8

const (
	// suspected was in a run that aborted, and is written alone.
	suspected suspicion = iota + 1
	// cleared has since been written, and may join runs again.
	cleared
	// solitary was in a second such run, whose order may be at fault.
	solitary
)

func (e *edit) goesAlone() bool {
	return e.suspicion == suspected || e.suspicion == solitary || e.aborted != nil
}

// learn notes how the write of a run ended.
func learn(run []*edit, failure, err error) {
	ended, aborted := errors.AsType[abort](err)
	switch {
	case aborted && len(run) == 1:
		run[0].aborted = ended.refusal
	case aborted:
		for _, e := range run {
			e.suspicion++
		}
	case failure == nil && run[0].suspicion == suspected:
		run[0].suspicion = cleared
	}
}
