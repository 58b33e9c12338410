package sheet

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Programs that have only one type for both pad a date with midnight, and a time of day with their first day.
var (
	paddedDate  = regexp.MustCompile(`[ T]0?0:00(:00(\.0+)?)?$`)
	paddedClock = regexp.MustCompile(`^(1899[-/]12[-/]3[01]|19[07]0[-/]0?1[-/]0?1)[ T]`)
)

func (r *Reader) time(cells []string) (at int64, err error) {
	text := cells[r.layout.time]
	if r.layout.date >= 0 {
		if text, err = r.joinDate(cells[r.layout.date], text); err != nil {
			return 0, err
		}
	}
	if r.years.first == 0 {
		return r.Clock.Read(text)
	}
	return r.years.read(&r.Clock, text, r.row.IDValues)
}

// joinDate leaves alone a clock that has its own date.
func (r *Reader) joinDate(date, clock string) (string, error) {
	if date != "" {
		clock = paddedClock.ReplaceAllString(clock, "")
	}
	days, dateErr := strconv.ParseFloat(date, 64)
	fraction, clockErr := strconv.ParseFloat(clock, 64)
	serials := r.Clock.Serials && dateErr == nil && clockErr == nil && 0 <= fraction && fraction <= 1
	date = paddedDate.ReplaceAllString(date, "")
	switch {
	case clock == "", !serials && r.Clock.LooksLikeTime(clock):
		return clock, nil
	case serials && days != math.Trunc(days), strings.Contains(date, ":"):
		return "", errors.New("is given twice: the date's column has a time of day too")
	case serials:
		return strconv.FormatFloat(days+fraction, 'f', -1, 64), nil
	}
	return date + " " + clock, nil
}
