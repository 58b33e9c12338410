package mysql

import (
	"context"
	"fmt"

	"github.com/weir/weir"
	"github.com/weir/weir/drivers"
)

const innoDB = "InnoDB"

// An engine is what stores a table. That of a view has no name.
type engine struct {
	name         string
	untransacted bool
}

func (d *dialect) learnEngine(ctx context.Context, s *drivers.Session, l listing) error {
	e := engine{name: l.engine}
	if e.name != "" && e.name != innoDB {
		const query = "SELECT COUNT(*) = 0 FROM information_schema.ENGINES WHERE ENGINE = ? AND TRANSACTIONS = 'YES'"
		if err := s.QueryRowContext(ctx, query, e.name).Scan(&e.untransacted); err != nil {
			return err
		}
	}
	d.engines.Store(l.sql(), e)
	return nil
}

func (d *dialect) engineOf(t *drivers.Table) engine {
	stored, _ := d.engines.Load(t.SQL)
	e, _ := stored.(engine)
	return e
}

func (d *dialect) CheckRollback(t *drivers.Table) error {
	if e := d.engineOf(t); e.untransacted {
		return weir.Fatal(fmt.Errorf("table %s has the engine %s, which cannot take back half a transaction", t.Name, e.name),
			"run ALTER TABLE "+t.SQL+" ENGINE = InnoDB; if Weir creates tables, make that the default_storage_engine too")
	}
	return nil
}
