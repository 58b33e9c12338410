package masterdata

import (
	"container/heap"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir"
)

const (
	// maxCached bounds the bytes of queued records that stay in memory.
	maxCached = 16 << 20
	// downAfter is how many records in a row must meet an outage before the target counts as down.
	// From then on one attempt at a time probes it, so that a backlog does not flood the log.
	downAfter = 8
	// aloneAfter is how many outages in a row a record meets in batches. Then it goes alone, since
	// another record, or the batch's size, may be what the target never answers.
	aloneAfter = 4
)

// outageWait spaces the attempts after the nth outage in a row.
func outageWait(n int) time.Duration {
	const first, longest = 100 * time.Millisecond, 5 * time.Second
	return time.Duration(min(float64(first)*math.Pow(1.5, float64(n)), float64(longest)))
}

// An entry is one queued version.
type entry struct {
	progress
	record *weir.Record // nil if it is only in the store
	size   int
}

// A lane is the queued versions of one record. Only the first may be sent, and the lane is busy
// from then until the attempt is stored, so that a crash cannot bring an older version after a newer.
type lane struct {
	id      string
	entries []*entry
	busy    bool
	listed  bool // as ready, sleeping or behind another
}

// A board decides which versions are sent when.
type board struct {
	concurrency, batch int
	wake               chan struct{}

	mu        sync.Mutex
	lanes     map[string]*lane
	behind    map[int64]*lane // every queued version, and the lane that waits for it
	fresh     []*lane
	stalled   []*lane // ready again after an outage
	sleeping  sleepers
	turn      bool
	inFlight  int
	cached    int
	holdUntil time.Time
	failing   []string // the records that have met an outage since the target last answered
	probes    int
	nextProbe time.Time
}

func newBoard(concurrency, batch int) *board {
	return &board{concurrency: concurrency, batch: batch, wake: make(chan struct{}, 1), lanes: map[string]*lane{}, behind: map[int64]*lane{}}
}

func (b *board) update(change func()) {
	b.mu.Lock()
	change()
	b.mu.Unlock()
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

func (b *board) lane(id string) *lane {
	if b.lanes[id] == nil {
		b.lanes[id] = &lane{id: id}
	}
	return b.lanes[id]
}

func (b *board) add(entries []*entry) {
	b.update(func() {
		for _, e := range entries {
			if b.cached+e.size > maxCached {
				e.record, e.size = nil, 0
			}
			b.cached += e.size
			b.behind[e.Seq] = nil
			l := b.lane(e.ID)
			l.entries = append(l.entries, e)
			b.place(l)
		}
	})
}

func (b *board) place(l *lane) {
	if l.busy || l.listed {
		return
	}
	if len(l.entries) == 0 {
		delete(b.lanes, l.id)
		return
	}
	head := l.entries[0]
	l.listed = true
	switch _, waits := b.behind[head.After]; {
	case waits:
		b.behind[head.After] = l
	case head.NotBefore.After(time.Now()):
		heap.Push(&b.sleeping, l)
	case head.Outages > 0:
		b.stalled = append(b.stalled, l)
	default:
		b.fresh = append(b.fresh, l)
	}
}

// take returns the versions for one attempt or, if there are none, when to ask again unless woken.
func (b *board) take() (entries []*entry, again time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	for len(b.sleeping) > 0 {
		l := b.sleeping[0]
		if again = l.entries[0].NotBefore; again.After(now) {
			break
		}
		heap.Pop(&b.sleeping)
		l.listed, again = false, time.Time{}
		b.place(l)
	}
	down := len(b.failing) >= downAfter
	switch {
	case b.inFlight >= b.concurrency || down && b.inFlight > 0:
		return nil, time.Time{}
	case b.holdUntil.After(now):
		return nil, b.holdUntil
	case down && b.nextProbe.After(now):
		return nil, b.nextProbe
	}
	// A record that has not been tried tells best whether the target or the records are at fault.
	lists := [2]*[]*lane{&b.fresh, &b.stalled}
	if b.turn = !b.turn; b.turn && !down {
		slices.Reverse(lists[:])
	}
	for _, list := range lists {
		if entries = b.takeFrom(list); entries != nil {
			b.inFlight++
			break
		}
	}
	return entries, again
}

func (b *board) takeFrom(list *[]*lane) (entries []*entry) {
	for len(*list) > 0 && len(entries) < b.batch {
		l := (*list)[0]
		head := l.entries[0]
		if len(entries) > 0 && (head.Alone || entries[0].Alone) {
			break
		}
		(*list)[0], *list, l.listed = nil, (*list)[1:], false
		if !l.busy { // else it is lent, and is placed again on its return
			l.busy, entries = true, append(entries, head)
		}
	}
	return entries
}

// hold starts no attempt before the time.
func (b *board) hold(until time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if until.After(b.holdUntil) {
		b.holdUntil = until
	}
}

// landed frees an attempt's place in flight, and learns from it how the target is.
func (b *board) landed(id string, outcome Outcome) {
	b.update(func() {
		b.inFlight--
		switch {
		case outcome != OutcomeOutage:
			b.failing, b.probes = nil, 0
		case len(b.failing) >= downAfter:
			if now := time.Now(); now.After(b.nextProbe) {
				b.nextProbe = now.Add(outageWait(b.probes))
				b.probes++
			}
		case !slices.Contains(b.failing, id):
			b.failing = append(b.failing, id)
		}
	})
}

// settle frees a lane whose attempt is stored. Its first version goes on as next or, if that is nil, is done.
func (b *board) settle(id string, next *progress) {
	b.update(func() {
		l := b.lanes[id]
		if head := l.entries[0]; next != nil {
			head.progress = *next
		} else {
			follower := b.behind[head.Seq]
			delete(b.behind, head.Seq)
			b.cached -= head.size
			l.entries[0], l.entries = nil, l.entries[1:]
			if follower != nil {
				follower.listed = false
				b.place(follower)
			}
		}
		l.busy = false
		b.place(l)
	})
}

// lend reserves a lane for a run by hand, unless it is busy. That run sends the given version
// out of turn, so no other may be queued.
func (b *board) lend(id, version string) (lent bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.lane(id)
	if slices.ContainsFunc(l.entries, func(e *entry) bool { return e.Version != version }) {
		return false, ErrOvertaken
	}
	lent, l.busy = !l.busy, true
	return lent, nil
}

func (b *board) giveBack(id string) {
	b.update(func() {
		b.lanes[id].busy = false
		b.place(b.lanes[id])
	})
}

func (b *board) hasFresh() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.fresh) > 0
}

func (b *board) has(id string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lanes[id] != nil
}

// sleepers is a heap of lanes by the time of their next attempt.
type sleepers []*lane

func (s sleepers) Len() int { return len(s) }
func (s sleepers) Less(i, j int) bool {
	return s[i].entries[0].NotBefore.Before(s[j].entries[0].NotBefore)
}
func (s sleepers) Swap(i, j int) { s[i], s[j] = s[j], s[i] }
func (s *sleepers) Push(l any)   { *s = append(*s, l.(*lane)) }
func (s *sleepers) Pop() any {
	last := (*s)[len(*s)-1]
	*s = (*s)[:len(*s)-1]
	return last
}
