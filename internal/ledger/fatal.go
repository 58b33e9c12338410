package ledger

import (
	"errors"
	"fmt"

	"github.com/weir/weir"
	"github.com/weir/weir/drivers"
)

// Judge makes fatal an error of the store that no retry will mend.
func Judge(err error) error {
	if errors.Is(err, ErrFenced) {
		return weir.Fatal(err, "")
	}
	return FatalIfLasting(err, "the store", "mend its tables, grants or limits")
}

// FatalIfLasting makes fatal a database's error that waiting will not mend.
func FatalIfLasting(err error, subject, cure string) error {
	if err == nil || weir.IsFatal(err) || drivers.ClassOf(err) == drivers.Transient {
		return err
	}
	return weir.Fatal(fmt.Errorf("%s: %w", subject, err), cure)
}
