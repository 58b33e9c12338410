package sensorlink_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"time"

	"github.com/weir/weir/openmi"
	"github.com/weir/weir/openmi/sensorlink"
	"github.com/weir/weir/openmi/series"
	"github.com/weir/weir/sensor"
)

func Example() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	service, err := sensor.Open(ctx, sensor.Config{DB: db})
	if err != nil {
		log.Fatal(err)
	}
	fields := []sensor.Field{{ID: "station", IsID: true}, {ID: "flow", Unit: "L/s"}}
	if _, err := service.CreateModel(ctx, sensor.Model{ID: "forecast", Fields: fields}); err != nil {
		log.Fatal(err)
	}
	outflow := &openmi.Series{
		Item:    openmi.Item{ID: "outflow", Quantity: "discharge", Unit: openmi.MustParseUnit("m3/s")},
		Records: []openmi.Record{openmi.At(time.Date(2024, 6, 1, 0, 0, 0, 0, time.UTC), 1.5)},
	}

	target := sensorlink.Target{Model: "forecast", Sensor: "flow", Stations: []string{"bridge"}}
	if err := sensorlink.Write(ctx, service, target, outflow); err != nil {
		log.Fatal(err)
	}

	table, err := sensorlink.Source{Service: service}.Read(ctx, series.Query{Location: "forecast", Fields: []string{"bridge/flow"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(table.Rows[0].Values, table.Units)
	// Output: [1500] [L/s]
}
