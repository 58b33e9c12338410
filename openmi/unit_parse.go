package openmi

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// unitTerm matches an optional operator, then a number or a symbol, then an optional power.
var unitTerm = regexp.MustCompile(`^\s*([/*·⋅.]?)\s*(?:(\d+(?:\.\d+)?(?:[eE]-?\d+)?)(?:\^(-?\d+))?|(万|亿|[\pL°%‰¤]+)(?:\^?(-?\d+(?:\.\d+)?))?)`)

// ParseUnit reads a unit such as "m3/s", "m³/s", "kg m-3", "mg/L", "1/d", "10^4 m3/d", "万m³/d" or "°C".
// A slash divides by the one term that follows it. Letter case matters, as it does in SI. A temperature has its
// offset only when it stands alone or, as in "0.1°C", beside a number.
func ParseUnit(symbol string) (Unit, error) {
	// Superscripts become plain digits next, which would turn 10⁴ into 104.
	rest := powerOfTen.ReplaceAllString(strings.TrimSpace(symbol), "10^$1")
	rest = strings.ReplaceAll(norm.NFKC.String(rest), "−", "-")
	if unit, ok := namedUnit(rest); ok {
		unit.Symbol = symbol
		return unit, nil
	}
	unit := Unit{Symbol: symbol, Factor: 1}
	symbols := 0
	for first := true; first || rest != ""; first = false {
		match := unitTerm.FindStringSubmatch(rest)
		if match == nil {
			return Unit{}, fmt.Errorf("openmi: cannot read the unit %q; write it like m3/s, or 1 for a pure number", symbol)
		}
		rest = rest[len(match[0]):]
		term, known := namedUnit(match[4])
		if number := match[2]; len(number) == 3 && number > "101" && number <= "109" {
			return Unit{}, fmt.Errorf("openmi: the unit %q may have lost a superscript; write 10^%s", symbol, number[2:])
		} else if number != "" {
			term.Factor, _ = strconv.ParseFloat(match[2], 64)
		} else if !known {
			return Unit{}, fmt.Errorf("openmi: the unit %q has the unknown symbol %q; give its factor and dimension instead", symbol, match[4])
		}
		power := 1.0
		if text := match[3] + match[5]; text != "" {
			power, _ = strconv.ParseFloat(text, 64)
		}
		if match[1] == "/" {
			power = -power
		}
		if match[4] != "" {
			if symbols, unit.Offset = symbols+1, 0; symbols == 1 && power == 1 {
				unit.Offset = term.Offset
			}
		}
		unit.Factor *= math.Pow(term.Factor, power)
		unit.Dimension = unit.Dimension.times(term.Dimension, power)
	}
	if !unit.valid() {
		return Unit{}, fmt.Errorf("openmi: the unit %q has no finite factor other than 0", symbol)
	}
	return unit, nil
}

var powerOfTen = regexp.MustCompile(`10([⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+)`)

// MustParseUnit is [ParseUnit] for a symbol written in the program. It panics if the symbol is unknown.
func MustParseUnit(symbol string) Unit {
	unit, err := ParseUnit(symbol)
	if err != nil {
		panic(err)
	}
	return unit
}

func namedUnit(symbol string) (Unit, bool) {
	const foot = 0.3048
	for _, group := range []struct {
		dimension Dimension
		factors   map[string]float64
	}{
		{Dimension{}, map[string]float64{"-": 1, "%": 1e-2, "‰": 1e-3, "ppm": 1e-6, "万": 1e4, "亿": 1e8}},
		{Dimension{Length: 1}, map[string]float64{
			"m": 1, "km": 1e3, "dm": 0.1, "cm": 1e-2, "mm": 1e-3, "μm": 1e-6, "ft": foot, "in": 0.0254, "mi": 5280 * foot,
			"米": 1, "厘米": 1e-2, "毫米": 1e-3}},
		{Dimension{Length: 2}, map[string]float64{"ha": 1e4, "acre": 43560 * foot * foot}},
		{Dimension{Length: 3}, map[string]float64{"L": 1e-3, "l": 1e-3, "mL": 1e-6, "ml": 1e-6, "ML": 1e3, "立方米": 1, "升": 1e-3}},
		{Dimension{Length: 3, Time: -1}, map[string]float64{"cfs": foot * foot * foot}},
		{Dimension{Mass: 1}, map[string]float64{
			"kg": 1, "t": 1e3, "g": 1e-3, "mg": 1e-6, "μg": 1e-9, "ug": 1e-9, "ng": 1e-12, "lb": 0.45359237, "吨": 1e3, "毫克": 1e-6}},
		{Dimension{Time: 1}, map[string]float64{
			"s": 1, "min": 60, "h": 3600, "hr": 3600, "d": 86400, "day": 86400, "秒": 1, "小时": 3600, "日": 86400, "天": 86400}},
		{Dimension{Current: 1}, map[string]float64{"A": 1}},
		{Dimension{Temperature: 1}, map[string]float64{"K": 1}},
		{Dimension{Amount: 1}, map[string]float64{"mol": 1, "mmol": 1e-3, "μmol": 1e-6, "umol": 1e-6}},
		{Dimension{LuminousIntensity: 1}, map[string]float64{"cd": 1}},
		{Dimension{Currency: 1}, map[string]float64{"¤": 1}},
		{Dimension{Length: 1, Mass: 1, Time: -2}, map[string]float64{"N": 1}},
		{Dimension{Length: -1, Mass: 1, Time: -2}, map[string]float64{"Pa": 1, "hPa": 100, "kPa": 1e3}},
		{Dimension{Length: 2, Mass: 1, Time: -2}, map[string]float64{"J": 1, "kJ": 1e3, "MJ": 1e6}},
		{Dimension{Length: 2, Mass: 1, Time: -3}, map[string]float64{"W": 1, "kW": 1e3}},
		{Dimension{Length: -2, Mass: -1, Time: 3, Current: 2}, map[string]float64{"S": 1, "mS": 1e-3, "μS": 1e-6, "uS": 1e-6}},
	} {
		if factor, ok := group.factors[symbol]; ok {
			return Unit{Factor: factor, Dimension: group.dimension}, true
		}
	}
	switch symbol {
	case "°C", "degC":
		return Unit{Factor: 1, Offset: 273.15, Dimension: Dimension{Temperature: 1}}, true
	case "°F", "degF":
		return Unit{Factor: 5.0 / 9, Offset: 459.67 * 5 / 9, Dimension: Dimension{Temperature: 1}}, true
	}
	return Unit{}, false
}
