package paging_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/distribute"
	"github.com/weir/weir/drivers"
	"github.com/weir/weir/drivers/sqlite"
	"github.com/weir/weir/drivers/store"
	"github.com/weir/weir/mapping"
	"github.com/weir/weir/paging"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// scratch returns a new SQLite database, and the function that removes it.
func scratch(statements string) (*drivers.DB, func()) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	db, err := sqlite.Open(filepath.Join(dir, "example.db"))
	check(err)
	_, err = db.Exec(statements)
	check(err)
	return db, func() {
		check(db.Close())
		check(os.RemoveAll(dir))
	}
}

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	his, remove := scratch(`
		CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT, updated_at DATETIME NOT NULL);
		CREATE INDEX staff_updated ON staff (updated_at, id);
		CREATE TABLE wards (code TEXT PRIMARY KEY);
		INSERT INTO wards VALUES ('W1')`)
	defer remove()
	support, remove := scratch("")
	defer remove()
	pages, err := store.Open(ctx, support)
	check(err)
	centre := distribute.SinkFunc(func(_ context.Context, page weir.Page) (weir.Receipt, error) {
		for _, record := range page.Records() {
			fmt.Println(record.Op, record.Dataset, record.Key())
		}
		return weir.Receipt{}, nil
	})

	poller, err := paging.NewPoller(paging.Config{
		DB:       his,
		Schedule: paging.Every(time.Second),
		Tables: []paging.Table{
			{Name: "staff", By: paging.Column("updated_at")}, // by the column's type, from the oldest row
			{Name: "wards"}, // a full scan, with deletes
		},
	})
	check(err)
	pub, err := distribute.NewPublisher(distribute.Config{
		Code: "HIS01", Source: poller, Store: pages, Sinks: map[string]distribute.Sink{"centre": centre},
	})
	check(err)
	ended := make(chan error)
	go func() { ended <- pub.Run(ctx) }()

	for _, statement := range []string{"SELECT 1", "INSERT INTO staff VALUES (7, '员工甲', CURRENT_TIMESTAMP)", "DELETE FROM wards"} {
		_, err = his.ExecContext(ctx, statement)
		check(err)
		check(pub.Flush(ctx))
	}
	stop()
	check(<-ended)
	// Output:
	// upsert wards W1
	// upsert staff 7
	// delete wards W1
}

// Discharge summaries are entered up to 30 days late, and only the master has a time.
func ExampleCondition_Of() {
	his, remove := scratch("")
	defer remove()

	master := paging.Table{
		Name: "mr_front", By: paging.Time("discharged_at"), Group: "summary", Order: 2,
		Start: weir.Text("2024-03-01"), Interval: 24 * time.Hour, Lag: 30 * 24 * time.Hour,
	}
	subset := master
	subset.Name, subset.By, subset.Order = "mr_operation", master.By.Of("mr_front", "visit_id"), 1

	poller, err := paging.NewPoller(paging.Config{
		DB: his, Tables: []paging.Table{master, subset},
		Schedule: paging.Cron("0 2 * * *", time.FixedZone("CST", 8*60*60)),
	})
	check(err)
	for _, status := range poller.Status() {
		fmt.Printf("%s: %s, by %s\n", status.Table, status.Kind, status.By)
	}
	// Output:
	// mr_front: time, by discharged_at
	// mr_operation: parent time, by mr_front.discharged_at on visit_id = visit_id
}

// A new table and its binding take effect together.
func ExamplePoller_Revise() {
	var pub *distribute.Publisher // running, with poller as its Source
	var poller *paging.Poller
	var his *drivers.DB
	ctx := context.Background()

	cfg := paging.Config{DB: his, Tables: []paging.Table{{Name: "staff", By: paging.Column("updated_at")}, {Name: "wards"}}}
	mapper := mapping.Copy("staff", "wards")
	err := pub.Reload(ctx, distribute.Reload{Source: poller.Revise(cfg), Mapper: mapper})
	check(err)
}

func ExampleStaging() {
	front, remove := scratch("CREATE TABLE fe_lab (seq INTEGER PRIMARY KEY, op TEXT, report_no TEXT, item TEXT, result TEXT)")
	defer remove()

	lab := paging.Table{
		Name: "fe_lab", By: paging.Sequence("seq"), Key: []string{"report_no", "item"},
		Staging: paging.Staging{Operation: "op", Mark: "sent"},
	}

	poller, err := paging.NewPoller(paging.Config{DB: front, Tables: []paging.Table{lab}})
	check(err)
	findings, err := poller.Check(context.Background())
	check(err)
	fmt.Println(findings)
	// Output: [table fe_lab has no column sent]
}

func ExampleNewPager() {
	ctx := context.Background()
	his, remove := scratch(`CREATE TABLE visits (id INTEGER PRIMARY KEY, day TEXT, clock TEXT);
		INSERT INTO visits VALUES (1, '20240302', '0800'), (2, '20240301', '0930'), (3, '20240301', '0930')`)
	defer remove()

	pager, err := paging.NewPager(ctx, paging.Table{
		DB: his, Name: "visits", By: paging.TextTime("day,clock", "yyyyMMdd,HHmm"), PageRows: 2,
	})
	check(err)
	for page := (paging.Result{More: true}); page.More; {
		page, err = pager.Next(ctx, page.Cursor)
		check(err)
		for _, row := range page.Rows {
			fmt.Println(row)
		}
	}
	// Output:
	// {id: 2, day: 20240301, clock: 0930}
	// {id: 3, day: 20240301, clock: 0930}
	// {id: 1, day: 20240302, clock: 0800}
}
