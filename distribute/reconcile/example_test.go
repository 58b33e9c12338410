package reconcile_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/weir/weir/distribute"
	"github.com/weir/weir/distribute/reconcile"
	"github.com/weir/weir/drivers/sqlite"
	"github.com/weir/weir/drivers/store"
	"github.com/weir/weir/paging"
	"github.com/weir/weir/subscribe"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	dir := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	his, centre := must(sqlite.Open(filepath.Join(dir, "his.db"))), must(sqlite.Open(filepath.Join(dir, "centre.db")))
	defer his.Close()
	defer centre.Close()
	must(his.Exec("CREATE TABLE charge (id INT PRIMARY KEY, amount TEXT); INSERT INTO charge VALUES (600, '12.50')"))
	must(centre.Exec("CREATE TABLE charge (id INT PRIMARY KEY, amount TEXT)"))
	source := must(paging.NewPoller(paging.Config{DB: his, Tables: []paging.Table{{Name: "charge"}}}))
	applier := must(subscribe.NewTableApplier(subscribe.Config{Target: centre}))
	publisher := must(distribute.NewPublisher(distribute.Config{Code: "HIS01", Source: source, Store: must(store.Open(ctx, his)),
		Sinks: map[string]distribute.Sink{"centre": distribute.SinkFunc(applier.Apply)}}))
	stopped := make(chan error)
	go func() { stopped <- publisher.Run(ctx) }()
	_ = publisher.Flush(ctx)
	must(centre.Exec("UPDATE charge SET amount = '12.05'"))

	reconciler := must(reconcile.NewReconciler(reconcile.Config{Publisher: publisher, Target: applier}))
	report := must(reconciler.Compare(ctx))
	for _, difference := range report.Differences {
		fmt.Println(difference)
	}
	report = must(reconciler.Repair(ctx, report, reconcile.KeepExtras))
	fmt.Println("agrees:", report.Agrees())

	stop()
	<-stopped
	// Output:
	// different charge 600: amount
	// agrees: true
}
