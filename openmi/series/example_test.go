package series_test

import (
	"context"
	"log"
	"os"
	"strings"
	"time"

	"github.com/weir/weir/openmi"
	"github.com/weir/weir/openmi/series"
)

// A rain gauge's export, whose rows are the depths of the hour before.
func ExampleRead() {
	file := strings.NewReader("Gauge 17\n\nTime;Rain (mm)\n2024/6/1 9:00;2,5\n2024/6/1 10:00;--\n")
	table, err := series.Read(context.Background(), file, series.Query{Fields: []string{"rain"}, Zone: time.UTC})
	if err != nil {
		log.Fatal(err)
	}
	item := openmi.Item{ID: "rain", Quantity: "rainfall", Unit: openmi.MustParseUnit(table.Units[0]), Timing: openmi.Total}
	if err := series.WriteCSV(os.Stdout, table.Spans(item, -time.Hour)); err != nil {
		log.Fatal(err)
	}
	// Output:
	// time,end,rain
	// 2024-06-01T08:00:00Z,2024-06-01T09:00:00Z,2.5
	// 2024-06-01T09:00:00Z,2024-06-01T10:00:00Z,
}
