package masterdata_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/distribute"
	"github.com/weir/weir/distribute/masterdata"
	"github.com/weir/weir/drivers/sqlite"
	"github.com/weir/weir/drivers/store"
	"github.com/weir/weir/mapping"
	"github.com/weir/weir/paging"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	dir := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	db := must(sqlite.Open(filepath.Join(dir, "mdm.db")))
	defer db.Close()
	st := must(store.Open(ctx, db))
	must(db.Exec(`CREATE TABLE org (id TEXT PRIMARY KEY, name TEXT, state TEXT);
		CREATE TABLE holder (org_id TEXT, name TEXT, PRIMARY KEY (org_id, name));
		CREATE TABLE unit (code TEXT PRIMARY KEY, title TEXT);
		CREATE TABLE unit_owner (unit TEXT, owner TEXT);
		INSERT INTO org VALUES ('0002', ' Shanghai ', '21'), ('0003', 'A draft', '11');
		INSERT INTO holder VALUES ('0002', 'Group')`))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		must(io.WriteString(w, `{"status": 200, "data": {"status": "success", "msg": "成功", "result": "42"}}`))
	}))
	defer server.Close()

	orgs := mapping.Table("org").To(&mapping.Dataset{Code: "ORG", Key: []string{"ID"}},
		mapping.SameNames("ID", "NAME", "STATE"),
		mapping.Table("holder").On("org_id", "id").Subset("HOLDERS", mapping.Column("NAME", "name")))
	model := masterdata.Model{Name: "ORG", Gate: masterdata.When("STATE", "21")}

	toInterface := masterdata.Task{
		Name: "sso", Model: "ORG", Views: []string{"HOLDERS"}, Retries: 3, Wait: 5 * time.Second,
		Call: &masterdata.Call{
			Interface: masterdata.Interface{URL: server.URL, Token: "secret"},
			Body: []masterdata.Field{masterdata.Records("JG_XXB",
				masterdata.Texts("ID", "NAME"),
				masterdata.Rows("GD", "HOLDERS", masterdata.Text("GDMC", "NAME")))},
			Reply: masterdata.Reply{Parent: "data", Status: "status", Message: "msg", Result: "result", Success: []string{"success"}},
		},
		Log: &masterdata.Log{DB: db, Name: "sso_log", Create: true},
	}

	trim := masterdata.Step{Name: "trim", Record: func(_ context.Context, r weir.Record) (weir.Record, error) {
		r.Row = r.Row.With("NAME", weir.Text(strings.TrimSpace(r.Row.Get("NAME").String())))
		return r, nil
	}}
	toTable := masterdata.Task{
		Name: "erp", Model: "ORG", Views: []string{"HOLDERS"}, Steps: []masterdata.Step{trim},
		Table: &masterdata.Table{
			DB: db, Name: "unit", Columns: map[string]string{"code": "ID", "title": "NAME"},
			Views: []masterdata.ViewTable{
				{View: "HOLDERS", Name: "unit_owner", Link: []string{"unit"}, Columns: map[string]string{"owner": "NAME"}},
			},
		},
	}

	source := must(paging.NewPoller(paging.Config{DB: db, Tables: []paging.Table{{Name: "org", Group: "org"}, {Name: "holder", Group: "org"}}}))
	distributor := must(masterdata.NewDistributor(masterdata.Config{
		Store: st, Models: []masterdata.Model{model}, Tasks: []masterdata.Task{toInterface, toTable},
	}))
	check(distributor.Check(ctx))
	publisher := must(distribute.NewPublisher(distribute.Config{
		Code: "MDM", Source: source, Mapper: orgs, Store: st, Sinks: distributor.Sinks(),
	}))
	stopped := make(chan error)
	go func() { stopped <- publisher.Run(ctx) }()
	<-publisher.Ready()
	check(publisher.Flush(ctx))
	check(distributor.Flush(ctx))

	for _, line := range must(distributor.Deliveries(ctx, masterdata.Query{Task: "sso"})) {
		last := must(distributor.Attempts(ctx, line.Ref, 0, 1))[0]
		fmt.Println(line.Key, line.State, last.Result, last.Request)
	}
	run := must(distributor.RunTo(ctx, masterdata.Ref{Task: "erp", Key: "0002"}, masterdata.StepWrite))
	fmt.Println(run.Steps[3].Text)
	fmt.Println(strings.Join(run.Steps[3].SQL, "\n"))
	distributor.StopRun(run.ID)

	stop()
	check(<-stopped)
	// Output:
	// 0002 succeeded 42 {"JG_XXB":[{"ID":"0002","NAME":" Shanghai ","GD":[{"GDMC":"Group"}]}]}
	// {"unit":[{"code":"0002","title":"Shanghai"}],"unit_owner":[{"owner":"Group","unit":"0002"}]}
	// DELETE FROM `main`.`unit_owner` WHERE `unit` = ?
	// UPDATE `main`.`unit` SET `title` = ? WHERE `code` = ?
	// INSERT INTO `main`.`unit_owner` (`owner`, `unit`) VALUES (?, ?)
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
