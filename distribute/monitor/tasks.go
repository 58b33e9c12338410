package monitor

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/distribute/masterdata"
)

// A veil covers what a task's own masking leaves. The distributor masks its model's sensitive
// columns, also inside bodies and replies. If the console knows of others, such texts are hidden whole.
type veil struct {
	masker
	texts, key bool
}

func (m masker) veil(ctx context.Context, task string) veil {
	i := slices.IndexFunc(m.tasks, func(t masterdata.TaskStatus) bool { return t.Name == task })
	if i < 0 {
		return veil{masker: m}
	}
	rest := m
	rest.sensitive = slices.DeleteFunc(slices.Clone(m.sensitive), func(name string) bool { return containsFold(m.tasks[i].Sensitive, name) })
	shape := rest.shapeOf(ctx, m.tasks[i].Model)
	return veil{rest, rest.hidesAny(shape.all()), rest.hidesAny(shape.key)}
}

func (v veil) hide(texts ...*string) {
	for _, text := range texts {
		if v.texts && *text != "" {
			*text = stars
		}
	}
}

func (v veil) delivery(d masterdata.Delivery) masterdata.Delivery {
	if v.hide(&d.Message, &d.Result); v.key {
		d.Key = stars
	}
	return d
}

func (m masker) deliveries(ctx context.Context, lines []masterdata.Delivery) []masterdata.Delivery {
	veils := map[string]veil{}
	return each(lines, func(line masterdata.Delivery) masterdata.Delivery {
		if _, known := veils[line.Task]; !known {
			veils[line.Task] = m.veil(ctx, line.Task)
		}
		return veils[line.Task].delivery(line)
	})
}

func (v veil) view(view masterdata.View) grid {
	schema, err := weir.NewSchema(view.Columns)
	if err != nil {
		return grid{Name: view.Name, Columns: view.Columns, Rows: [][]*string{}, Omitted: len(view.Rows)}
	}
	return v.grid(view.Name, each(view.Rows, func(values []weir.Value) weir.Row { return schema.Row(values...) })...)
}

type step struct {
	masterdata.StepResult
	Views []grid `json:"views"`
}

func (v veil) step(s masterdata.StepResult) step {
	if v.hide(&s.Text, &s.Error); v.texts {
		s.Body = nil
		if !slices.Contains([]string{masterdata.StepInput, masterdata.StepFilter}, s.Name) { // later steps may copy a value anywhere
			s.Views = nil
		}
	}
	return step{s, each(s.Views, v.view)}
}

type attempt struct {
	masterdata.Attempt
	Steps []step `json:"steps"`
}

func (v veil) attempt(a masterdata.Attempt) attempt {
	if v.hide(&a.Target, &a.Request, &a.Reply, &a.Message, &a.Result, &a.Error); v.texts {
		a.Fields = nil
	}
	return attempt{a, each(a.Steps, v.step)}
}

type run struct {
	ID      string   `json:"id,omitempty"`
	Steps   []step   `json:"steps"`
	Attempt *attempt `json:"attempt,omitempty"`
}

func (v veil) run(r masterdata.Run) run {
	shown := run{ID: r.ID, Steps: each(r.Steps, v.step)}
	if r.Attempt != nil {
		shown.Attempt = new(v.attempt(*r.Attempt))
	}
	return shown
}

func (c *call) ref() masterdata.Ref {
	return masterdata.Ref{Task: c.Task, Model: c.Model, Key: c.Key, ID: c.ID, Reveal: c.Reveal}
}

func (c *call) distributor() (*masterdata.Distributor, error) {
	if c.config.Distributor == nil {
		return nil, notFound("task", c.Task)
	}
	return c.config.Distributor, nil
}

// taskMasker leaves the auditing of an unmasked view to the distributor where that has something to unmask.
func (c *call) taskMasker(ctx context.Context) (masker, error) {
	if _, err := c.distributor(); err != nil {
		return masker{}, err
	}
	m, err := c.newMasker(ctx)
	if err != nil || !c.Reveal {
		return m, err
	}
	if slices.ContainsFunc(m.tasks, func(t masterdata.TaskStatus) bool { return t.Name == c.Task && len(t.Sensitive) > 0 }) {
		return masker{}, nil
	}
	return c.masker(ctx)
}

func (c *call) deliveries(ctx context.Context) (any, error) {
	until, err := next(c, func(text string) (time.Time, error) { return time.Parse(time.RFC3339Nano, text) })
	if err != nil {
		return nil, err
	}
	m, err := c.taskMasker(ctx)
	if err != nil {
		return nil, err
	}
	lines, err := c.config.Distributor.Deliveries(ctx, masterdata.Query{Task: c.Task, Model: c.Model, Key: c.Key,
		State: masterdata.State(c.State), Since: c.Since, Until: cmp.Or(until, c.Until), Limit: c.Limit, Reveal: c.Reveal})
	return listingOf(m.deliveries(ctx, lines), c.Limit, func(last masterdata.Delivery) string { return last.Updated.Format(time.RFC3339Nano) }), err
}

type detail struct {
	masterdata.Detail
	Views []grid `json:"views"`
}

func (c *call) detail(ctx context.Context) (any, error) {
	m, err := c.taskMasker(ctx)
	if err != nil {
		return nil, err
	}
	v := m.veil(ctx, c.Task)
	found, err := c.config.Distributor.Detail(ctx, c.ref())
	found.Delivery = v.delivery(found.Delivery)
	return detail{found, each(found.Views, v.view)}, err
}

func (c *call) attempts(ctx context.Context) (any, error) {
	before, err := next(c, func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) })
	if err != nil {
		return nil, err
	}
	m, err := c.taskMasker(ctx)
	if err != nil {
		return nil, err
	}
	found, err := c.config.Distributor.Attempts(ctx, c.ref(), before, c.Limit)
	return listingOf(each(found, m.veil(ctx, c.Task).attempt), c.Limit, func(last attempt) string { return strconv.FormatInt(last.ID, 10) }), err
}

func (c *call) redistribute(ctx context.Context) (any, error) {
	d, err := c.distributor()
	if err != nil {
		return nil, err
	}
	return tally{1}, d.Redistribute(ctx, c.ref())
}

func (c *call) redistributeFailed(ctx context.Context) (any, error) {
	d, err := c.distributor()
	if err != nil {
		return nil, err
	}
	queued, err := d.RedistributeFailed(ctx, c.Task)
	return tally{queued}, err
}

func (c *call) runNow(ctx context.Context) (any, error) {
	return c.byHand(ctx, func(d *masterdata.Distributor) (masterdata.Run, error) { return d.RunNow(ctx, c.ref()) })
}

func (c *call) runTo(ctx context.Context) (any, error) {
	return c.byHand(ctx, func(d *masterdata.Distributor) (masterdata.Run, error) { return d.RunTo(ctx, c.ref(), c.Step) })
}

// continueRun cannot tell the run's task from its ID, so it veils the result as the strictest task needs.
func (c *call) continueRun(ctx context.Context) (any, error) {
	m, err := c.taskMasker(ctx)
	if err != nil {
		return nil, err
	}
	v := veil{masker: m}
	for _, task := range m.tasks {
		v.texts = v.texts || m.veil(ctx, task.Name).texts
	}
	result, err := c.config.Distributor.ContinueRun(ctx, c.ID)
	return v.run(result), err
}

func (c *call) byHand(ctx context.Context, start func(*masterdata.Distributor) (masterdata.Run, error)) (run, error) {
	m, err := c.taskMasker(ctx)
	if err != nil {
		return run{}, err
	}
	result, err := start(c.config.Distributor)
	return m.veil(ctx, c.Task).run(result), err
}

func (c *call) stopRun(context.Context) (any, error) {
	d, err := c.distributor()
	if err == nil {
		d.StopRun(c.ID)
	}
	return struct{}{}, err
}
