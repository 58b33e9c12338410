package paging

import (
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzQuietHours(f *testing.F) {
	for _, span := range []string{"07:30-12:00", " 22:00 - 6:00 ", "00:00-24:00", "24:00-00:00", "24:00-06:00", "08:00-08:00", "8-12", "07：30～12：00"} {
		f.Add(span)
	}
	shape := regexp.MustCompile(`^\D*(\d\d?):(\d\d)\D*-\D*(\d\d?):(\d\d)\D*$`)
	f.Fuzz(func(t *testing.T, span string) {
		hours, err := parseQuietHours([]string{span})
		if err != nil {
			return
		}
		parts := shape.FindStringSubmatch(span)
		require.NotNil(t, parts, "it is not two times of day")
		at := func(hour, minute string) time.Time {
			h, _ := strconv.Atoi(hour)
			m, _ := strconv.Atoi(minute)
			return time.Date(2024, 3, 1, h, m, 0, 0, time.UTC)
		}
		start, end := at(parts[1], parts[2]), at(parts[3], parts[4])
		allDay := end.Sub(start) == 24*time.Hour
		require.True(t, hours.contain(start))
		require.True(t, hours.contain(end.Add(-time.Second)))
		require.Equal(t, allDay, hours.contain(end))
		require.Equal(t, allDay, hours.contain(start.Add(-time.Second)))
	})
}
