package main

import (
	"context"
	_ "embed"
	"net/http/httptest"
	"path/filepath"

	"github.com/weir/weir/distribute"
	"github.com/weir/weir/drivers"
	"github.com/weir/weir/drivers/sqlite"
	"github.com/weir/weir/drivers/store"
	"github.com/weir/weir/mapping"
	"github.com/weir/weir/paging"
	"github.com/weir/weir/subscribe"
)

//go:embed his.sql
var hisScript string

// A region is three parties, each of which would be a service of its own.
type region struct {
	dir       string
	databases []*drivers.DB

	his      *drivers.DB
	hospital *distribute.Publisher

	centre  *drivers.DB
	keeper  *subscribe.TableApplier
	hub     *distribute.Publisher
	uploads *httptest.Server

	lab *drivers.DB
}

func newRegion(ctx context.Context, dir string) *region {
	r := &region{dir: dir}
	r.setUpCentre(ctx, r.setUpLab())
	r.setUpHospital(ctx)
	return r
}

func (r *region) open(name string) *drivers.DB {
	db := must(sqlite.Open(filepath.Join(r.dir, name+".db")))
	r.databases = append(r.databases, db)
	return db
}

func (r *region) close() {
	r.uploads.Close()
	for _, db := range r.databases {
		check(db.Close())
	}
}

// The laboratory subscribes to staff alone, in its own table and with its own codes.
func (r *region) setUpLab() subscribe.Applier {
	r.lab = r.open("lab")
	must(r.lab.Exec("CREATE TABLE lis_user (login TEXT PRIMARY KEY, full_name TEXT, gender TEXT)"))
	genders := must(mapping.CodeTable{"男": {Code: "1"}, "女": {Code: "2"}, "不详": {Code: "9"}}.Reverse())
	return must(subscribe.NewTableApplier(subscribe.Config{Target: r.lab, Code: "LIS01", Bindings: []subscribe.Binding{{
		Dataset: "EMPLOYEE", Table: "lis_user",
		Rules: []mapping.Rule{mapping.Column("login", "EMP_NO"), mapping.Column("full_name", "NAME"), mapping.Code("gender", "SEX", genders)},
	}}}))
}

// The centre keeps every dataset in tables made from the standard, and passes the records on.
func (r *region) setUpCentre(ctx context.Context, lab subscribe.Applier) {
	r.centre = r.open("centre")
	r.keeper = must(subscribe.NewTableApplier(subscribe.Config{Target: r.centre, Code: "CENTRE", Standard: standard, CreateTables: true,
		Bindings: []subscribe.Binding{{Dataset: "EMPLOYEE", OriginColumn: "ORIGIN"}, {Dataset: "SUMMARY", OriginColumn: "ORIGIN"}}}))
	hub := must(subscribe.NewHub(subscribe.HubConfig{Local: r.keeper, Standard: standard}))
	r.hub = must(distribute.NewPublisher(distribute.Config{
		Code: "CENTRE", Source: hub, Store: must(store.Open(ctx, r.open("centre-store"))),
		Sinks: map[string]distribute.Sink{"LIS01": distribute.SinkFunc(lab.Apply)},
	}))
	r.uploads = httptest.NewServer(must(subscribe.NewReceiver(subscribe.ReceiverConfig{Applier: hub, Tokens: map[string]string{"HIS01": "secret"}})))
}

// The hospital polls the tables that its mappers name, and uploads to the centre.
func (r *region) setUpHospital(ctx context.Context) {
	r.his = r.open("his")
	must(r.his.Exec(hisScript))
	mapper := mapping.Combine(staff(firstSexCodes), summaries())
	config := paging.Config{DB: r.his}
	for _, table := range mapping.Tables(mapper) {
		config.Tables = append(config.Tables, paging.Table{Name: table})
	}
	r.hospital = must(distribute.NewPublisher(distribute.Config{
		Code: "HIS01", Source: must(paging.NewPoller(config)), Mapper: mapper,
		Store: must(store.Open(ctx, r.open("his-store"))),
		Sinks: map[string]distribute.Sink{"centre": distribute.HTTPSink{URL: r.uploads.URL, Token: "secret"}},
	}))
}

// catchUp polls now, and waits until the centre and the laboratory have it all.
func (r *region) catchUp(ctx context.Context) {
	check(r.hospital.Flush(ctx))
	check(r.hub.Flush(ctx))
}
