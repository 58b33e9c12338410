package subscribe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/drivers"
)

// Audit records an action of the host's own, with the actor of [weir.WithActor].
// Replay and Discard record themselves.
func (a *TableApplier) Audit(ctx context.Context, what string) error {
	st, err := a.open(ctx)
	if err != nil {
		return err
	}
	return stateError(st.db.TransactWithin(ctx, st.idleTimeout, func(s *drivers.Session) error { return a.appendAudit(ctx, s, st.audits, what) }))
}

// AuditTrail returns up to limit entries, 100 by default, newest first. It starts before the entry
// with the given ID, unless that is empty.
func (a *TableApplier) AuditTrail(ctx context.Context, before string, limit int) ([]weir.AuditEntry, error) {
	st, err := a.open(ctx)
	if err != nil {
		return nil, err
	}
	t := st.audits
	body := []drivers.Column{column(t, "body")}
	query := a.selecting(t, body).andIf("id", "<", before)
	query.Add(" ORDER BY ").Name("", column(t, "id")).Add(" DESC").Limit(listLimit(limit))
	var entries []weir.AuditEntry
	err = query.each(ctx, body, func(row weir.Row) error {
		var entry weir.AuditEntry
		if json.Unmarshal(row.Values()[0].Bytes(), &entry) != nil {
			return weir.Fatal(errors.New("an entry of weir_applied_audit is damaged"), "restore the table")
		}
		entries = append(entries, entry)
		return nil
	})
	return entries, err
}

func (a *TableApplier) appendAudit(ctx context.Context, session *drivers.Session, t *drivers.Table, what string) error {
	// The ID has the form of a publisher's, so that trails can be merged.
	entry := weir.AuditEntry{ID: fmt.Sprintf("%014x%04x", a.stamp(0), rand.N(1<<16)), Time: time.Now().UTC(), What: what}
	entry.Who, entry.Why = weir.Actor(ctx)
	body, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	return insert(ctx, session, t, []weir.Value{weir.Text(a.cfg.Code), weir.Text(entry.ID), weir.Bytes(body)})
}

// saveAudit records a Replay or a Discard in the transaction that does it.
func (p *pass) saveAudit(ctx context.Context, session *drivers.Session) error {
	a := p.applier
	switch j := p.job; {
	case len(j.discard) > 0:
		return a.appendAudit(ctx, session, p.state.audits, a.describeRelease("discard", j.discard))
	case j.requested && len(j.rejects) > 0 && a.cfg.State == a.cfg.Target:
		return a.appendAudit(ctx, session, p.state.audits, a.describeRelease("replay", j.rejects))
	default:
		return nil
	}
}

// auditAhead records a Replay whose target commits before the state does.
func (a *TableApplier) auditAhead(ctx context.Context, j *job) error {
	if !j.requested || len(j.rejects) == 0 || a.cfg.State == a.cfg.Target {
		return nil
	}
	return a.Audit(ctx, a.describeRelease("replay", j.rejects))
}

func (a *TableApplier) describeRelease(verb string, ids []string) string {
	which := "reject " + ids[0]
	if len(ids) > 1 {
		which = fmt.Sprintf("%d rejects, from %s to %s,", len(ids), slices.Min(ids), slices.Max(ids))
	}
	return verb + " " + which + " at subscriber " + a.cfg.Code
}
