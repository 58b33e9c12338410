package subscribe

import (
	"context"
	"fmt"

	"github.com/weir/weir"
	"github.com/weir/weir/drivers"
)

// A pass is one transaction's walk through a job: it writes what it can and sets aside the rest.
type pass struct {
	job *job
	ledger
	writer
	written int
	// tangled are the retried edits that a unique index or a foreign key still refuses.
	tangled  []*edit
	messages []message
}

func (p *pass) writeAll(ctx context.Context, edits []edit) error {
	all := make([]*edit, len(edits))
	for i := range edits {
		all[i] = &edits[i]
		if e := all[i]; e.fault != "" && e.record.Op == weir.OpTruncate {
			return weir.Fatal(fmt.Errorf("dataset %s cannot be truncated: %s", e.record.Dataset, e.fault), "mend its binding")
		}
	}
	if p.care == trusting {
		ready := all[:0]
		for _, e := range all {
			if p.isReady(e) {
				ready = append(ready, e)
				p.succeed(e)
			} else if e.bare != nil {
				return refuse(drivers.Duplicate, "a key that moves must be written in its turn")
			} else {
				p.divert(e)
			}
		}
		return p.write(ctx, ready)
	}
	if err := p.countViolations(ctx); err != nil {
		return err
	}
	if err := p.search(ctx, all, p); err != nil || p.job.staysTangled {
		return err
	}
	err := p.untangle(ctx)
	p.job.staysTangled = isAbort(err)
	return err
}

// isReady reports whether an edit may be written now: it has no fault, and no older reject holds its keys.
func (p *pass) isReady(e *edit) bool {
	if e.fault != "" {
		return false
	}
	oldest, _ := p.holds.touching(e.record)
	return oldest == nil || oldest.id == e.reject || p.superseded(e) != nil
}

// superseded returns the reject that a page's delete makes moot. That delete is written in its turn:
// later, it could cascade to the children of the next row to take its key.
func (p *pass) superseded(e *edit) *hold {
	if e.reject != "" || e.record.Op != weir.OpDelete {
		return nil
	}
	if oldest, newest := p.holds.touching(e.record); oldest != nil && oldest == newest && oldest.former == (digest{}) {
		return oldest
	}
	return nil
}

func (p *pass) divert(e *edit) {
	oldest, _ := p.holds.touching(e.record)
	switch {
	case oldest == nil || oldest.id == e.reject:
		p.setAside(e, onRequest, e.fault)
	case e.reject != "":
		p.setAside(e, onActivity, waitsFor(oldest))
	default:
		id, replaced := p.queue(e.record)
		for i := 0; replaced != "" && i < len(p.job.setAside); i++ {
			if p.job.setAside[i].RejectID == replaced {
				p.job.setAside[i].RejectID = id
			}
		}
		p.job.setAside = append(p.job.setAside, refusal{RecordID: e.record.ID, RejectID: id})
		p.note(e, waitsFor(p.holds.byID[id]))
	}
}

func (p *pass) setAside(e *edit, retry retry, reason string) {
	if e.reject == "" {
		if retry == onActivity {
			retry = atOnce // the rest of the page may have made way for it
		}
		p.job.setAside = append(p.job.setAside, refusal{RecordID: e.record.ID, RejectID: p.add(e.record, retry, reason)})
		p.note(e, reason)
	} else if h := newHold(e.reject, e.record, retry, reason); p.job.requested || *h != *p.holds.byID[e.reject] {
		p.set(e.reject, h)
	}
}

func (p *pass) succeed(e *edit) {
	p.written++
	p.note(e, "")
	if e.reject != "" {
		p.set(e.reject, nil)
		p.job.released++
	} else if h := p.superseded(e); h != nil {
		p.set(h.id, nil)
	} else if e.record.Op == weir.OpTruncate {
		p.dropScope(e.record.Dataset, e.record.Origin)
	}
}

// fail sets aside an edit that failed alone, unless the fault is not the row's.
func (p *pass) fail(e *edit, failure error) error {
	class := drivers.ClassOf(failure)
	switch {
	case (class == drivers.BadValue || class == drivers.BadStatement) && !p.catalog.isFresh(e.record.Dataset):
		return errStale
	case e.record.Op == weir.OpTruncate && class == drivers.ForeignKey:
		return weir.Fatal(fmt.Errorf("table %s cannot be emptied: %w", e.target.table.Name, failure), "delete the rows that refer to it")
	case e.record.Op == weir.OpTruncate || class == drivers.BadStatement || class == drivers.Denied:
		return targetError(fmt.Errorf("table %s: %w", e.target.table.Name, failure))
	case p.superseded(e) != nil:
		p.divert(e)
	case class == drivers.BadValue:
		p.setAside(e, onRequest, failure.Error())
	default:
		p.setAside(e, onActivity, failure.Error())
		if e.reject != "" {
			e.clash = class
			p.tangled = append(p.tangled, e)
		}
	}
	return nil
}

func (p *pass) mayMoveAhead(e *edit) bool {
	oldest, newest := p.holds.touching(e.record)
	if oldest == nil || e.reject != "" {
		return oldest == nil || oldest.id == e.reject
	}
	return oldest == newest && oldest == p.holds.sameRow(e.record) && oldest.former == digest{} && p.records[oldest.id] != nil &&
		len(p.records[oldest.id].Key()) == len(e.record.FormerKey)
}

func (p *pass) movedAhead(e *edit) *edit {
	rest, record := *e, *e.record
	rest.record, rest.former, rest.bare, record.FormerKey = &record, nil, nil, nil
	if e.reject != "" {
		p.records[e.reject] = &record
	} else if h := p.holds.sameRow(e.record); h != nil {
		held := *p.records[h.id]
		held.Row, p.records[h.id] = held.Row.WithKey(record.Key()), &held
		p.set(h.id, newHold(h.id, &held, h.retry, h.reason.Value()))
	}
	p.written++
	return &rest
}
