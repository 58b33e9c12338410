package main

import (
	"bytes"
	"fmt"
	"math"
	"time"

	"github.com/weir/weir/openmi"
)

const (
	plotWidth, plotLeft, plotRight = 800.0, 52.0, 776.0
	panelHeight, panelGap          = 130.0, 52.0
	blue, orange, ink, faint       = "#1f6fb2", "#c9610f", "#333", "#e2e2e2"
)

// A curve is one element of a series.
type curve struct {
	label, color string
	series       *openmi.Series
	element      int
}

type plot struct {
	bytes.Buffer
	period openmi.Span
	bottom float64
}

func (s *storm) plot() []byte {
	p := &plot{period: s.period}
	height := 3*(panelHeight+panelGap) + 30
	fmt.Fprintf(p, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %g %g" font-family="sans-serif" font-size="12" fill="%s">`+"\n",
		plotWidth, height, ink)
	fmt.Fprintln(p, `<title>Rain, flow and oxygen in a storm</title><rect width="100%" height="100%" fill="white"/>`)
	p.panel("Rain, mm in each hour", curve{"gauge", blue, s.rain, 0})
	p.panel("Flow, m³/s", curve{"catchment runoff", orange, s.runoff.Series(), 0}, curve{"reach outflow", blue, s.outflow.Series(), 0})
	p.panel("Dissolved oxygen below the outfall, mg/L", curve{"at 5 km", orange, s.oxygen.Series(), 0}, curve{"at 15 km", blue, s.oxygen.Series(), 1})
	for t := s.period.Start; t.Before(s.period.End); t = t.Add(12 * time.Hour) {
		fmt.Fprintf(p, `<text x="%.1f" y="%g" text-anchor="middle">%s</text>`+"\n", p.x(t), p.bottom+20, t.Format("2 Jan 15:04"))
	}
	p.WriteString("</svg>\n")
	return p.Bytes()
}

func (p *plot) x(t time.Time) float64 {
	return plotLeft + (plotRight-plotLeft)*t.Sub(p.period.Start).Seconds()/p.period.Duration().Seconds()
}

func (p *plot) panel(title string, curves ...curve) {
	p.bottom += panelGap + panelHeight
	top := p.bottom - panelHeight
	highest := 0.0
	for _, c := range curves {
		for _, r := range c.series.Records {
			highest = max(highest, r.Values[c.element])
		}
	}
	tick := roundTick(highest / 4)
	ticks := math.Ceil(highest / tick)
	y := func(value float64) float64 { return p.bottom - panelHeight*value/(ticks*tick) }

	fmt.Fprintf(p, `<text x="%g" y="%g" font-size="14" font-weight="bold">%s</text>`+"\n", plotLeft, top-14, title)
	for i := 0.0; i <= ticks; i++ {
		fmt.Fprintf(p, `<path d="M%g %.1fH%g" stroke="%s"/><text x="%g" y="%.1f" text-anchor="end">%g</text>`+"\n",
			plotLeft, y(i*tick), plotRight, faint, plotLeft-8, y(i*tick)+4, i*tick)
	}
	for t := p.period.Start; !t.After(p.period.End); t = t.Add(12 * time.Hour) {
		fmt.Fprintf(p, `<path d="M%.1f %gV%g" stroke="%s"/>`+"\n", p.x(t), top, p.bottom, faint)
	}
	for i, c := range curves {
		fmt.Fprintf(p, `<polyline fill="none" stroke="%s" stroke-width="2" stroke-linejoin="round" points="`, c.color)
		for _, r := range c.series.Records {
			fmt.Fprintf(p, "%.1f,%.1f ", p.x(r.Start), y(r.Values[c.element]))
			if r.End.After(r.Start) {
				fmt.Fprintf(p, "%.1f,%.1f ", p.x(r.End), y(r.Values[c.element]))
			}
		}
		left := plotRight - 135*float64(len(curves)-i)
		fmt.Fprintf(p, `"/>`+"\n"+`<path d="M%g %gh18" stroke="%s" stroke-width="2"/><text x="%g" y="%g">%s</text>`+"\n",
			left, top-18, c.color, left+24, top-14, c.label)
	}
}

// roundTick returns the least of 1, 2 or 5 times a power of ten that is at least size.
func roundTick(size float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(size)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= size {
			return factor * power
		}
	}
	return 10 * power
}
