package openmi_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/openmi"
)

func TestUnitsConvert(t *testing.T) {
	for _, c := range []struct {
		value    float64
		from, to string
		want     float64
	}{
		{25, "°C", "K", 298.15}, {25, "℃", "°F", 77}, {68, "degF", "degC", 20}, {-40, "°C", "°F", -40},
		{250, "0.1℃", "°C", 25}, {770, "°F/10", "°C", 25}, {9, "1/°C", "1/°F", 5}, {1, "m °C", "m K", 1},
		{1000, "ft³/s", "m3/s", 28.316846592}, {1000, "cfs", "m^3 s-1", 28.316846592},
		{8.64, "万m³/d", "m³/s", 1}, {8.64, "10⁴ m³/d", "m³·s⁻¹", 1}, {8.64, "10^4 m3/d", "1e3 L/s", 1}, {8.64, "万立方米/日", "m3/s", 1},
		{36, "mm/h", "mm/d", 864}, {36, "mm/h", "m/s", 1e-5}, {1, "mg/L", "kg/m3", 0.001}, {1, "µg/L", "mg/m3", 1},
		{24, "1/d", "/h", 1}, {50, "%", "1", 0.5}, {1, "°C/h", "K/d", 24}, {1, "g/m2/d", "kg/ha/d", 10},
	} {
		got, err := openmi.MustParseUnit(c.from).Convert(c.value, openmi.MustParseUnit(c.to))
		require.NoError(t, err)
		require.InEpsilon(t, c.want, got, 1e-12, "%s to %s", c.from, c.to)

		linked, _, err := passSteady(t, item(c.from, openmi.Instant, nil), []float64{c.value}, openmi.Link{}, item(c.to, openmi.Instant, nil))
		require.NoError(t, err)
		require.InEpsilon(t, c.want, linked[0], 1e-12, "%s to %s", c.from, c.to)
	}
}

func TestAGaugeHasItsOwnZero(t *testing.T) {
	gauge := openmi.Unit{Symbol: "ft on the gauge", Factor: 0.3048, Offset: 50, Dimension: openmi.Dimension{Length: 1}}
	got, err := gauge.Convert(100, openmi.MustParseUnit("m"))
	require.NoError(t, err)
	require.InEpsilon(t, 80.48, got, 1e-12)
}

func TestADifferenceTakesNoOffset(t *testing.T) {
	from, to := item("°F", openmi.Instant, nil), item("K", openmi.Instant, nil)
	from.Difference, to.Difference = true, true
	got, _, err := passSteady(t, from, []float64{9}, openmi.Link{}, to)
	require.NoError(t, err)
	require.InEpsilon(t, 5, got[0], 1e-12)
}

func TestUnitsThatAreRefused(t *testing.T) {
	_, err := openmi.MustParseUnit("m³/s").Convert(1, openmi.MustParseUnit("m"))
	require.EqualError(t, err, "openmi: cannot convert m³/s to m: the dimension m3 s-1 is not m")
	for _, symbol := range []string{"", "furlong", "m/", "M3/S", "kg/(m s)", "0 m", "m^", "km999", "104m3/d"} {
		_, err := openmi.ParseUnit(symbol)
		require.Error(t, err, symbol)
	}
}
