package calendar

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/cell"
)

func FuzzBucketsHoldTheirTimeAndAdjoin(f *testing.F) {
	f.Add("7h", "America/Sao_Paulo", int64(1541300400000))
	f.Add("3M", "UTC-6", int64(-1))
	f.Fuzz(func(t *testing.T, interval, name string, at int64) {
		zone, err := Zone(name)
		if err != nil || at < cell.MinTime || at >= cell.MaxTime {
			return
		}
		buckets, err := NewBuckets(interval, zone, time.Time{})
		if err != nil {
			return
		}
		start, end := buckets.Around(at)
		require.True(t, start <= at && at < end, "%d to %d", start, end)
		next, _ := buckets.Around(end)
		require.Equal(t, end, next)
	})
}
