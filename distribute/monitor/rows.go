package monitor

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/mapping"
	"github.com/weir/weir/subscribe"
)

// storedRows are rows of the table behind a dataset.
type storedRows struct {
	Table string   `json:"table"`
	Key   []string `json:"key"`
	Items []item   `json:"items"`
}

func (c *call) stored(ctx context.Context) (any, error) {
	applier := c.config.Appliers[c.Applier]
	if applier == nil {
		return nil, notFound("applier", c.Applier)
	}
	// An applier with no bindings would open any table of its database, also one that Weir never wrote.
	if !slices.Contains(c.browsable(applier, each(c.publishers, func(p publisher) publisherView { return c.viewOf(ctx, p) })), c.Dataset) {
		return nil, notFound("dataset", c.Dataset)
	}
	storage, err := applier.Storage(ctx, c.Dataset)
	if err != nil {
		return nil, refuse(http.StatusUnprocessableEntity, "%v", err)
	}
	q := subscribe.StorageQuery{Origin: c.Origin, Limit: c.Limit}
	if c.Key != "" {
		if q.Keys = []weir.Key{parseKey(c.Key)}; len(q.Keys[0]) != len(storage.Key) {
			return nil, refuse(http.StatusBadRequest, `the key is %s; write a comma within a part as \,`, strings.Join(storage.Key, ","))
		}
	}
	m, err := c.masker(ctx)
	if err != nil {
		return nil, err
	}
	shape := m.shapeOf(ctx, c.Dataset)
	m = m.forTable(shape.elements[""], slices.DeleteFunc(columnsOf(storage.Table), func(column string) bool { return column == storage.OriginColumn }))
	for name, table := range sorted(storage.SubsetTables()) { // a child has its master's key too
		m = m.forTable(slices.Concat(shape.elements[name], shape.key), columnsOf(table))
	}
	records, err := storage.Read(ctx, q)
	return storedRows{storage.Table.Name, storage.Key, each(records, m.record)}, err
}

// browsable lists an applier's datasets or, if it takes all, those that the console knows of.
func (c *Console) browsable(applier *subscribe.TableApplier, publishers []publisherView) []string {
	if datasets := applier.Datasets(); len(datasets) > 0 {
		return datasets
	}
	datasets := []string{}
	if c.config.Standard != nil {
		datasets = each(c.config.Standard.Datasets, func(d *mapping.Dataset) string { return d.Code })
	}
	for _, p := range publishers {
		for _, fed := range p.Feeds {
			datasets = append(datasets, fed...)
		}
		for _, counts := range p.Tables { // a host's own mapper names its datasets only by sending them
			datasets = slices.AppendSeq(datasets, maps.Keys(counts.Datasets))
		}
	}
	slices.Sort(datasets)
	return slices.DeleteFunc(slices.Compact(datasets), func(name string) bool { return name == "" })
}

// parseKey undoes [weir.Key.String], giving each part as text.
func parseKey(text string) (key weir.Key) {
	var part []byte
	for start, i := 0, 0; i <= len(text); i++ {
		switch {
		case i == len(text) || text[i] == ',':
			value := weir.Text(string(part))
			if text[start:i] == `\N` {
				value = weir.Null()
			}
			key, part, start = append(key, value), nil, i+1
		case text[i] == '\\' && i+1 < len(text):
			i++
			part = append(part, text[i])
		default:
			part = append(part, text[i])
		}
	}
	return key
}

// A previewed is a source's row with what the mapper makes of it.
type previewed struct {
	item
	Outcomes []outcome `json:"outcomes"`
}

type outcome struct {
	Verdict string `json:"verdict"`
	Reason  string `json:"reason,omitempty"`
	Record  item   `json:"record"`
}

func (c *call) preview(ctx context.Context) (any, error) {
	p, err := c.publisher()
	if err != nil {
		return nil, err
	}
	m, err := c.masker(ctx)
	if err != nil {
		return nil, err
	}
	changes, outcomes, err := p.DryRun(ctx, c.Table, c.Limit)
	verdicts := map[mapping.Verdict]string{mapping.Mapped: "mapped", mapping.Merged: "merged", mapping.Filtered: "filtered",
		mapping.Withheld: "withheld", mapping.Rejected: "rejected"}
	rows := each(changes, func(change weir.Change) previewed { return previewed{m.change(change), []outcome{}} })
	for _, o := range outcomes {
		if o.Index >= 0 && o.Index < len(rows) {
			rows[o.Index].Outcomes = append(rows[o.Index].Outcomes, outcome{verdicts[o.Verdict], o.Reason, m.record(o.Record)})
		}
	}
	return listing[previewed]{Items: rows}, err
}
