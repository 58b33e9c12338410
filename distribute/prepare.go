package distribute

import (
	"cmp"
	"context"

	"github.com/weir/weir/drivers"
	"github.com/weir/weir/mapping"
)

// prepareCurrent points the current mapper at the current source.
func (p *Publisher) prepareCurrent(ctx context.Context) error {
	if err := p.preparing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.preparing.Release(1)
	err := p.prepare(ctx, p.Mapper(), p.catalog())
	if err == nil {
		p.prepared.Store(true)
	}
	return err
}

// catalog is nil for a source that describes no tables.
func (p *Publisher) catalog() drivers.Catalog {
	catalog, _ := p.config.Source.(drivers.Catalog)
	return catalog
}

func (p *Publisher) prepare(ctx context.Context, mapper mapping.Mapper, source drivers.Catalog) error {
	preparer, prepares := mapper.(mapping.Preparer)
	if !prepares || source == nil {
		return nil
	}
	ctx, cancel := p.timeLimit(ctx, "the mapper's Prepare")
	defer cancel()
	if err := safely("the mapper's Prepare", func() error { return preparer.Prepare(ctx, source) }); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}
