// Hospital joins an embedded HIS to a regional centre and a subscriber: staff, and discharge
// summaries with their diagnoses and operations. A bad code is rejected, mended and replayed,
// and a reconciliation proves that the centre agrees with the hospital.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync"

	"github.com/weir/weir"
	"github.com/weir/weir/distribute"
	"github.com/weir/weir/distribute/reconcile"
	"github.com/weir/weir/drivers"
	"github.com/weir/weir/mapping"
)

func main() {
	ctx, stop := context.WithCancel(context.Background())
	dir := must(os.MkdirTemp("", "hospital"))
	defer os.RemoveAll(dir)
	r := newRegion(ctx, dir)
	defer r.close()
	var running sync.WaitGroup
	running.Go(func() { check(r.hub.Run(ctx)) })
	running.Go(func() { check(r.hospital.Run(ctx)) })
	defer running.Wait()
	defer stop()

	fmt.Println("1. The history is uploaded, but for one row.")
	r.catchUp(ctx)
	for _, reject := range must(r.hospital.Rejects(ctx, weir.RejectQuery{})) {
		fmt.Printf("  %s %s: %s\n", reject.Dataset, reject.Key(), reject.Reason)
	}

	fmt.Println("2. The code table is mended and the row replayed. The laboratory has:")
	check(r.hospital.Reload(ctx, distribute.Reload{Mapper: mapping.Combine(staff(sexCodes), summaries())}))
	must(r.hospital.Replay(ctx, weir.RejectQuery{Dataset: "EMPLOYEE"}))
	r.catchUp(ctx)
	show(ctx, r.lab, "lis_user")

	fmt.Println("3. A diagnosis is added to a summary. The centre has:")
	must(r.his.Exec("INSERT INTO mr_diagnosis VALUES (4, 'Z2', 'E11.9')"))
	r.catchUp(ctx)
	show(ctx, r.centre, "SUMMARY", "DIAGNOSIS", "OPERATION")

	fmt.Println("4. Someone changes a fee at the centre. Reconciliation finds:")
	must(r.centre.Exec("UPDATE SUMMARY SET FEE = '410.00' WHERE VISIT_ID = 'Z2'"))
	reconciler := must(reconcile.NewReconciler(reconcile.Config{Publisher: r.hospital, Target: r.keeper}))
	report := must(reconciler.Compare(ctx))
	for _, difference := range report.Differences {
		fmt.Println(" ", difference)
	}

	fmt.Println("5. After the repair, both ends agree.")
	if report = must(reconciler.Repair(ctx, report, reconcile.KeepExtras)); !report.Agrees() {
		log.Fatal("they do not")
	}
	for _, counts := range report.Datasets {
		fmt.Printf("  %s: %d at the hospital, %d at the centre\n", counts.Dataset, counts.Source, counts.Target)
	}
}

func show(ctx context.Context, db *drivers.DB, tables ...string) {
	for _, table := range tables {
		for row, err := range must(db.Table(ctx, table)).Read(ctx, drivers.Query{}) {
			fmt.Println(" ", table, must(row, err))
		}
	}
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
