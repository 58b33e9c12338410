package monitor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weir/weir"
	"github.com/weir/weir/distribute/masterdata"
)

const (
	maxRequestSize = 1 << 20
	maxReason      = 500
	defaultLimit   = 50
	maxLimit       = 1000
	patience       = time.Minute
)

// A request is the body of any operation. Nothing travels in the URL, where a key would be logged.
type request struct {
	Publisher, Applier, Reconciler, Task, Model string
	Table, Dataset, Sink, Origin                string
	Key, ID                                     string
	IDs                                         []string
	// All must be set to replay or discard without IDs, so that a list that was lost selects nothing.
	All                        bool
	Stage, State, Reason, Step string
	Since, Until, At           time.Time
	// Next continues a list from where an earlier reply ended.
	Next         string
	Limit, Rows  int
	Cursor       *string
	Title        string
	DeleteExtras bool
	Reveal       bool
	Why          string
}

// A call is one request to a console.
type call struct {
	*Console
	request
	name, operator string
}

// A listing is part of a list, with what continues it.
type listing[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
}

func listingOf[T any](items []T, limit int, next func(last T) string) listing[T] {
	if len(items) < limit {
		return listing[T]{Items: list(items)}
	}
	return listing[T]{items, next(items[len(items)-1])}
}

type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Sprintf(format, args...)}
}

func notFound(kind, name string) error {
	return refuse(http.StatusNotFound, "there is no %s %.64q", kind, name)
}

func (c *Console) serveAPI(w http.ResponseWriter, r *http.Request, name string) {
	reply, err := (&call{Console: c, name: name}).answer(w, r)
	if err == nil {
		writeJSON(w, http.StatusOK, reply)
		return
	}
	status := http.StatusInternalServerError
	switch refused, ok := errors.AsType[refusal](err); {
	case ok:
		status = refused.status
	case errors.Is(err, masterdata.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, masterdata.ErrOvertaken):
		status = http.StatusConflict
	case errors.Is(err, context.DeadlineExceeded):
		status, err = http.StatusGatewayTimeout, fmt.Errorf("no answer within %s; the publisher may be a standby, or still at work: %w", patience, err)
	case c.operations[name].access != anyone:
		status = http.StatusUnprocessableEntity
	case r.Context().Err() == nil:
		c.config.Logger.Warn("the console could not answer", "operation", name, "error", err)
	}
	writeJSON(w, status, map[string]string{"error": err.Error()})
}

func (c *call) answer(w http.ResponseWriter, r *http.Request) (any, error) {
	op, known := c.operations[c.name]
	if !known {
		return nil, notFound("operation", c.name)
	}
	if r.Method != http.MethodPost && (r.Method != http.MethodGet || c.name != "overview") {
		w.Header().Set("Allow", http.MethodPost)
		return nil, refuse(http.StatusMethodNotAllowed, "%s takes a POST with a JSON body", c.name)
	}
	if err := c.origins.Check(r); err != nil {
		return nil, refuse(http.StatusForbidden, "%v; a proxy before the console must pass on the browser's Host header", err)
	}
	fields, err := c.read(http.MaxBytesReader(w, r.Body, maxRequestSize))
	if err != nil {
		return nil, err
	}
	if c.config.Operator != nil {
		c.operator = c.config.Operator(r)
	}
	if err := c.permit(op.access); err != nil {
		return nil, err
	}
	for field := range sorted(fields) {
		if !slices.Contains(strings.Fields(op.takes+" why reveal"), field) {
			return nil, refuse(http.StatusBadRequest, "%s takes no %.64q", c.name, field)
		}
	}
	ctx := weir.WithActor(r.Context(), c.operator, c.Why)
	if !op.unhurried {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	return op.run(c, ctx)
}

// read also returns the fields that the body has.
func (c *call) read(body io.Reader) (fields map[string]json.RawMessage, err error) {
	content, err := io.ReadAll(body)
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return nil, refuse(http.StatusRequestEntityTooLarge, "a request may have %d bytes", maxRequestSize)
	}
	if err == nil && len(content) > 0 {
		err = cmp.Or(json.Unmarshal(content, &fields), json.Unmarshal(content, &c.request))
	}
	switch c.Why = strings.TrimSpace(c.Why); {
	case err != nil:
		return nil, refuse(http.StatusBadRequest, "the body is not a request: %v", err)
	case c.Limit < 0 || c.Limit > maxLimit || len(c.IDs) > maxLimit:
		return nil, refuse(http.StatusBadRequest, "a limit, and the number of ids, may be up to %d", maxLimit)
	case utf8.RuneCountInString(c.Why) > maxReason || utf8.RuneCountInString(c.Title) > maxReason:
		return nil, refuse(http.StatusBadRequest, "a reason or a title may have %d characters", maxReason)
	case c.Limit == 0:
		c.Limit = defaultLimit
	}
	return fields, nil
}

func (c *call) permit(needed access) error {
	if c.Reveal {
		needed = acting
	}
	switch {
	case needed != anyone && c.operator == "":
		return refuse(http.StatusForbidden, "the console is read-only")
	case needed == acting && c.Why == "":
		return refuse(http.StatusBadRequest, `give a reason for the audit trail, as "why"`)
	}
	return nil
}

// publisher needs no code where there is only one.
func (c *call) publisher() (publisher, error) {
	for _, p := range c.publishers {
		if p.code == c.Publisher || c.Publisher == "" && len(c.publishers) == 1 {
			return p, nil
		}
	}
	return publisher{}, notFound("publisher", c.Publisher)
}

// next parses where a list goes on.
func next[T any](c *call, parse func(string) (T, error)) (from T, err error) {
	if c.Next != "" {
		if from, err = parse(c.Next); err != nil {
			err = refuse(http.StatusBadRequest, `"next" is not from an earlier reply`)
		}
	}
	return from, err
}
