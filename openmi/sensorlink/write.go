package sensorlink

import (
	"context"
	"fmt"
	"math"

	"github.com/weir/weir/openmi"
	"github.com/weir/weir/sensor"
)

// A Writer is a [sensor.Service], or the client of one.
type Writer interface {
	Model(ctx context.Context, id string) (sensor.Model, error)
	Write(ctx context.Context, readings ...sensor.Reading) error
}

// A Target says where a series is stored.
type Target struct {
	// Model and Sensor are IDs, and must exist.
	Model, Sensor string
	// Stations has a station for each element of the item. The default is the elements' IDs.
	Stations []string
}

// Write stores a series, such as that of an [openmi.Recorder], in the sensor's unit. A mean or a total is stored at
// the end of its span. A missing value stores nothing. After an error a part may be stored; writing again is harmless.
func Write(ctx context.Context, service Writer, to Target, s *openmi.Series) error {
	model, err := service.Model(ctx, to.Model)
	if err != nil {
		return fmt.Errorf("sensorlink: %w", err)
	}
	field, err := numericSensor(model, to.Sensor)
	if err != nil {
		return err
	}
	convert, err := converter(s.Item, field.Unit)
	if err != nil {
		return fmt.Errorf("sensorlink: sensor %q: %w", field.ID, err)
	}
	stations, err := to.stations(s.Item)
	if err != nil {
		return err
	}
	var readings []sensor.Reading
	for n, record := range s.Records {
		if len(record.Values) != len(stations) {
			return fmt.Errorf("sensorlink: the record of %s has %d values for %d stations", record.Span, len(record.Values), len(stations))
		}
		for i, v := range record.Values {
			if !math.IsNaN(v) && (s.Item.Missing == nil || v != *s.Item.Missing) {
				values := map[string]sensor.Value{field.ID: sensor.Float(convert(v))}
				readings = append(readings, sensor.Reading{Model: model.ID, Station: stations[i], Time: record.End, Values: values})
			}
		}
		if len(readings) >= batch || n == len(s.Records)-1 && len(readings) > 0 {
			if err := service.Write(ctx, readings...); err != nil {
				return fmt.Errorf("sensorlink: %w", err)
			}
			readings = nil
		}
	}
	return nil
}

func (t Target) stations(item openmi.Item) ([]string, error) {
	stations := t.Stations
	if len(stations) == 0 {
		stations = make([]string, item.Len())
		for i := 0; i < len(stations) && item.Elements != nil; i++ {
			stations[i] = item.Elements.Elements[i].ID
		}
	}
	seen := map[string]bool{}
	for _, station := range stations {
		if seen[station] {
			return nil, fmt.Errorf("sensorlink: two elements would be stored as the station %q; list Stations", station)
		}
		seen[station] = true
	}
	return stations, nil
}

func converter(item openmi.Item, symbol string) (func(float64) float64, error) {
	if len(item.Categories) > 0 || symbol == item.Unit.Symbol {
		return func(v float64) float64 { return v }, nil
	}
	if symbol == "" {
		symbol = "1"
	}
	from := item.Unit
	to, err := openmi.ParseUnit(symbol)
	if err != nil {
		return nil, err
	}
	if item.Difference {
		from.Offset, to.Offset = 0, 0
	}
	_, err = from.Convert(0, to)
	return func(v float64) float64 {
		converted, _ := from.Convert(v, to) // The units were checked above.
		return converted
	}, err
}
