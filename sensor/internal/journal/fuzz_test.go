package journal

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/sensor/internal/series"
)

func FuzzAnEntryIsDamagedOrCanBeWrittenAgain(f *testing.F) {
	f.Add([]byte(Entry{}.Begin(series.Station{Model: "wq", Name: "S1"}, -5).Value(2, series.Point{Bits: 7, Text: "a", Mark: series.Below}).End()))
	f.Fuzz(func(t *testing.T, data []byte) {
		first, second := backlog{}, backlog{}
		if first.add(data) != nil {
			return
		}
		count := func(b backlog, each func(series.Station, int64, series.Point)) (n int) {
			require.NoError(t, b.flush(func(station series.Station, sensors series.Sensors) error {
				for sensor, points := range sensors {
					for _, p := range *points {
						each(station, sensor, p)
						n++
					}
				}
				return nil
			}))
			return n
		}
		read := map[series.Point]bool{}
		points := count(first, func(station series.Station, sensor int64, p series.Point) {
			read[p] = true
			require.NoError(t, second.add(Entry{}.Begin(station, p.Time).Value(sensor, p).End()))
		})
		require.Equal(t, points, count(second, func(_ series.Station, _ int64, p series.Point) { require.True(t, read[p]) }))
	})
}
