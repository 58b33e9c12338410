package sqldb

import (
	"context"
	"database/sql"
	"sync"
)

// statements keeps a fixed set of statements compiled, since SQLite takes longer to parse a short one than to run it.
// A nil *statements keeps none.
type statements struct {
	mu       sync.Mutex
	compiled map[string]*sql.Stmt // nil for one that is wanted
	wanted   []string
}

// get only notes a statement that is new: compiling it needs a connection, and the caller may hold the only one.
func (s *statements) get(query string) *sql.Stmt {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	stmt, seen := s.compiled[query]
	if !seen {
		s.compiled[query], s.wanted = nil, append(s.wanted, query)
	}
	return stmt
}

// statement returns nil for one that is to be run as text. The transaction keeps each binding until it ends,
// so one for every call would grow with the work.
func (t Tx) statement(query string) *sql.Stmt {
	stmt, seen := t.own[query]
	if seen || t.compiled == nil {
		return stmt
	}
	if stmt = t.compiled.get(query); stmt != nil {
		stmt = t.tx.StmtContext(t.ctx, stmt)
	} else {
		stmt, _ = t.tx.PrepareContext(t.ctx, query) // The text will fail alike.
	}
	t.own[query] = stmt
	return stmt
}

// compileWanted is called between transactions. A statement that fails is run as text, and wanted again.
func (s *statements) compileWanted(ctx context.Context, pool *sql.DB) {
	if s == nil {
		return
	}
	s.mu.Lock()
	wanted := s.wanted
	s.wanted = nil
	s.mu.Unlock()
	for _, query := range wanted {
		stmt, err := pool.PrepareContext(ctx, query)
		s.mu.Lock()
		if s.compiled[query] = stmt; err != nil {
			delete(s.compiled, query)
		}
		s.mu.Unlock()
	}
}

func (s *statements) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, stmt := range s.compiled {
		if stmt != nil {
			stmt.Close()
		}
	}
}
