package ledger

import (
	"context"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/drivers"
)

// An Audit is one entry of the audit trail, which is only ever appended to.
type Audit struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	Who  string    `json:"who,omitempty"`
	What string    `json:"what"`
	Why  string    `json:"why,omitempty"`
}

// NewAudit returns an entry of this moment, with the context's [weir.Actor].
func (l *Ledger) NewAudit(ctx context.Context, what string) Audit {
	who, why := weir.Actor(ctx)
	return Audit{ID: l.NewID(), Time: time.Now().UTC(), Who: who, What: what, Why: why}
}

func (l *Ledger) writeAudits(ctx context.Context, s *drivers.Session, c *Commit) error {
	rows := make([][]weir.Value, len(c.Audits))
	for i, audit := range c.Audits {
		rows[i] = []weir.Value{weir.Text(audit.ID), weir.Bytes(Marshal(audit))}
	}
	return Write(ctx, s, l.audits, weir.OpUpsert, rows...)
}

// AppendAudit stores an entry by itself. It needs no lease, since a standby's console is audited too.
func (l *Ledger) AppendAudit(ctx context.Context, audit Audit) error {
	return l.transact(ctx, func(ctx context.Context, s *drivers.Session) error {
		return l.writeAudits(ctx, s, &Commit{Audits: []Audit{audit}})
	})
}

// Audits returns, newest first, up to limit entries before an ID, or from the newest if that is empty.
func (l *Ledger) Audits(ctx context.Context, before string, limit int) (audits []Audit, err error) {
	id, body := l.audits.Columns[0], l.audits.Columns[1:]
	st := l.selectFrom(l.audits, body)
	if before != "" {
		st.Add(" WHERE ").Compare(drivers.Alias, id, "<", weir.Text(before))
	}
	err = l.Each(ctx, st.Add(" ORDER BY ").Name(drivers.Alias, id).Add(" DESC").Limit(limit), body, func(values []weir.Value) error {
		audit, err := Unmarshal[Audit](values[0].Bytes())
		audits = append(audits, audit)
		return err
	})
	return audits, err
}
