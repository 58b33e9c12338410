package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/weir/weir/openmi"
	"github.com/weir/weir/openmi/hydro"
)

const (
	catchmentArea = 120.0 // km²
	rainLoss      = 0.45
	baseFlow      = 51.84 // 10⁴ m³/d, which is 6 m³/s
)

// A storm is three made-up days on a small river, and what was recorded of them.
type storm struct {
	period openmi.Span
	rain   *openmi.Series
	report openmi.Report

	runoff, outflow, oxygen *openmi.Recorder
	released                *openmi.Recorder // the volume that left the reach
	inCatchment, inReach    *openmi.Recorder
}

// hourlyRain is a gauge's record: millimetres in each hour.
func hourlyRain(period openmi.Span) *openmi.Series {
	depths := map[int]float64{8: 1, 9: 3, 10: 7.5, 11: 12, 12: 9, 13: 4, 14: 1.5, 30: 2, 31: 5, 32: 3}
	rain := &openmi.Series{Item: openmi.Item{ID: "depth", Quantity: "rainfall", Unit: openmi.MustParseUnit("mm"), Timing: openmi.Total}}
	for hour := range int(period.Duration().Hours()) {
		start := period.Start.Add(time.Duration(hour) * time.Hour)
		rain.Records = append(rain.Records, openmi.Over(start, start.Add(time.Hour), depths[hour]))
	}
	return rain
}

func simulateStorm(ctx context.Context) (*storm, error) {
	start := time.Date(2024, 6, 1, 0, 0, 0, 0, time.FixedZone("", 8*3600))
	end := start.AddDate(0, 0, 3)
	s := &storm{period: openmi.Span{Start: start, End: end}}
	s.rain = hourlyRain(s.period)
	upstream := &openmi.Series{
		Item:    discharge("flow", "10^4 m3/d"),
		Records: []openmi.Record{openmi.At(start, baseFlow), openmi.At(end, baseFlow)},
	}
	cfg := openmi.Config{
		Start: start,
		End:   end,
		Components: []openmi.Component{
			{ID: "rain", Series: s.rain},
			{ID: "upstream", Series: upstream},
			{ID: "catchment", Engine: &hydro.LinearReservoir{K: 5 * time.Hour, Area: catchmentArea, Loss: rainLoss, TimeStep: 20 * time.Minute}},
			{ID: "reach", Engine: &hydro.Muskingum{K: 3 * time.Hour, X: 0.1, TimeStep: 45 * time.Minute}},
			{ID: "sag", Engine: &hydro.StreeterPhelps{
				Deoxygenation: 0.4, Reaeration: 2, Saturation: 8.1, CrossSection: 40, Stations: []float64{5000, 15000},
				River: hydro.Water{BOD: 2, Oxygen: 7.8}, Outfall: hydro.Water{BOD: 120, Oxygen: 1}, OutfallFlow: 1,
				TimeStep: 30 * time.Minute,
			}},
		},
		Links: []openmi.Link{
			{From: "rain.depth", To: "catchment.rain"},
			{From: "upstream.flow", To: "reach.inflow"},
			{From: "catchment.mean_outflow", To: "reach.lateral"},
			{From: "reach.outflow", To: "sag.discharge"},
		},
	}
	record := func(output string, item openmi.Item, every time.Duration) *openmi.Recorder {
		recorder := &openmi.Recorder{Item: item, Every: every}
		cfg.Components = append(cfg.Components, openmi.Component{ID: "record " + output, Engine: recorder})
		cfg.Links = append(cfg.Links, openmi.Link{From: output, To: "record " + output + "." + item.ID})
		return recorder
	}
	volume, released := openmi.Item{ID: "volume", Quantity: "volume", Unit: openmi.MustParseUnit("m3")}, discharge("volume", "m3")
	released.Timing = openmi.Total
	s.runoff = record("catchment.outflow", discharge("flow", "m3/s"), 20*time.Minute)
	s.outflow = record("reach.outflow", discharge("flow", "m3/s"), 45*time.Minute)
	s.oxygen = record("sag.oxygen", openmi.Item{
		ID: "oxygen", Quantity: "dissolved oxygen", Unit: openmi.MustParseUnit("g/m3"), Elements: openmi.IDs("5000", "15000"),
	}, 30*time.Minute)
	s.released = record("reach.mean_outflow", released, 24*time.Hour)
	s.inCatchment = record("catchment.storage", volume, 24*time.Hour)
	s.inReach = record("reach.storage", volume, 24*time.Hour)

	composition, err := openmi.NewComposition(cfg)
	if err != nil {
		return nil, err
	}
	s.report, err = composition.Simulate(ctx)
	return s, err
}

// A balance holds volumes in m³. What came in is worked out from the data, and the rest is what the models report.
type balance struct{ rain, upstream, lost, released, stored float64 }

func (b balance) residual() float64 { return b.rain + b.upstream - b.lost - b.released - b.stored }

func (s *storm) balance() balance {
	sum := func(series *openmi.Series) (total float64) {
		for _, r := range series.Records {
			total += r.Values[0]
		}
		return total
	}
	gain := func(storage *openmi.Recorder) float64 {
		records := storage.Series().Records
		return records[len(records)-1].Values[0] - records[0].Values[0]
	}
	rain := sum(s.rain) / 1e3 * catchmentArea * 1e6
	return balance{
		rain: rain, upstream: baseFlow * 1e4 * s.period.Duration().Hours() / 24,
		lost: rain * rainLoss, released: sum(s.released.Series()), stored: gain(s.inCatchment) + gain(s.inReach),
	}
}

func demonstrate(ctx context.Context, plotPath string, stdout io.Writer) error {
	s, err := simulateStorm(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(stdout, "Simulated %s\n", s.period)
	for _, c := range s.report.Components[2:5] {
		fmt.Fprintf(stdout, "  %-10s %4d steps of %s\n", c.ID, c.Steps, s.period.Duration()/time.Duration(c.Steps))
	}
	fmt.Fprintf(stdout, "  %d answers were extrapolated\n\n", s.report.Extrapolated())
	b := s.balance()
	fmt.Fprintf(stdout, `Mass balance, m3
  + rain             %12.1f
  + from upstream    %12.1f
  - lost in the soil %12.1f
  - left the reach   %12.1f
  - gain in storage  %12.1f
  = error            %12.1e (%.0e of the inflow)

`, b.rain, b.upstream, b.lost, b.released, b.stored, b.residual(), b.residual()/(b.rain+b.upstream))
	if err := os.WriteFile(plotPath, s.plot(), 0o644); err != nil {
		return err
	}
	_, err = fmt.Fprintln(stdout, "Wrote", plotPath)
	return err
}
