// Package weir moves data out of live hospital and enterprise databases without changing
// their programs. This package is the vocabulary that all the others share.
//
// # The flow
//
// A capturer (packages capture, paging and drivers/...) reads what a table did, as a [Change].
// A mapper (package mapping) turns it into what a dataset receives, a [Record]. The publisher
// (package distribute) commits records to its store in numbered pages and sends each [Page] to
// its sinks. An applier (package subscribe) writes a page and its number in one transaction
// and answers with a [Receipt]. A row that cannot go on is set aside as a [Reject].
//
// # Values
//
// A [Value] holds a cell exactly: every digit of a decimal, zero dates, years BC, NaN.
// The zero Value is absent, which is not null: an applier leaves an absent column alone.
// A [Row] is a shared [Schema] and a slice of values.
//
// # Audit
//
// A method that changes what is sent or applied writes an [AuditEntry], before it acts or in the
// same commit. Its caller says who acts, and why, with [WithActor].
//
// # Errors
//
// A [FatalError] stops a stream and names the cure. A [GapError] says that a page is out of
// sequence. Any other error is taken to be transient, and is retried with backoff.
// Errors and logs hold names and record IDs, never the values of a row.
package weir
