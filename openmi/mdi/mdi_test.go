package mdi_test

import (
	"bytes"
	"database/sql"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/simplifiedchinese"
	_ "modernc.org/sqlite"

	"github.com/weir/weir/openmi"
	"github.com/weir/weir/openmi/hydro"
	"github.com/weir/weir/openmi/mdi"
	"github.com/weir/weir/openmi/series"
)

func golden(t *testing.T, format string) string {
	data, err := os.ReadFile("testdata/catchment." + format)
	require.NoError(t, err)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func mustRead(t *testing.T, document string) *mdi.ElementSet {
	set, err := mdi.Read(strings.NewReader(document))
	require.NoError(t, err)
	return set
}

func TestTheStoredFormsStayAsTheyAre(t *testing.T) {
	var asJSON, asXML strings.Builder
	require.NoError(t, mustRead(t, golden(t, "xml")).WriteJSON(&asJSON))
	require.NoError(t, mustRead(t, golden(t, "json")).WriteXML(&asXML))
	require.JSONEq(t, golden(t, "json"), asJSON.String())
	require.Equal(t, golden(t, "xml"), asXML.String())
}

func TestOtherSpellingsReadTheSame(t *testing.T) {
	asJSON, asXML := golden(t, "json"), golden(t, "xml")
	gbk, err := simplifiedchinese.GBK.NewEncoder().String(strings.Replace(asXML, "UTF-8", "GB2312", 1))
	require.NoError(t, err)
	for _, document := range []string{
		"\ufeff" + strings.ReplaceAll(asJSON, "pamam", "param"),
		strings.NewReplacer(`"10"`, `10`, `: 3,`, `: "3",`, `: 1,`, `: 1.0,`, `"number"`, `" Number"`).Replace(asJSON),
		asJSON[strings.LastIndex(asJSON[:30], "{"):strings.LastIndex(asJSON, "}")],
		"\ufeff" + strings.ReplaceAll(asXML, "pamam", "param"),
		strings.Replace(asXML, "<MDIElementSet>", `<MDIElementSet xmlns="urn:example"><!-- checked -->`, 1),
		strings.Replace(asXML, "rain.csv", "\n  rain.csv\n", 1),
		gbk,
	} {
		require.Equal(t, mustRead(t, asJSON), mustRead(t, document))
	}
}

func TestEveryFieldSurvivesBothForms(t *testing.T) {
	cells := &openmi.ElementSet{Geometry: openmi.Polygons, CRS: "EPSG:4547", Elements: []openmi.Element{
		{ID: "<a&b>", Vertices: []openmi.Vertex{{X: 500000.1, Y: 3400000}, {X: 500010, Y: 3400000}, {X: 500000, Y: 3400010}}},
	}}
	set := &mdi.ElementSet{
		ID: "m",
		Inputs: []openmi.Item{{
			ID: "stage", Quantity: "level", Datum: "吴淞", Missing: new(-999.0), Elements: cells, Timing: openmi.InstantAtStart, Optional: true,
			Unit: openmi.Unit{Symbol: "ft", Factor: 0.3048, Offset: 50, Dimension: openmi.Dimension{Length: 1}},
		}},
		Outputs: []openmi.Item{
			{ID: "class", Quantity: "class", Categories: []string{"I", "II"}, Elements: openmi.IDs("a", "b")},
			{ID: "rise", Quantity: "temperature", Unit: openmi.MustParseUnit("°F"), Difference: true},
		},
		Parameters: []openmi.Parameter{{ID: "scheme", Description: "d", Type: openmi.TextParameter, Value: "a", Allowed: []string{"a", "b"}}},
		Sources:    []mdi.DataSource{{ID: "s", Type: "csv", Location: "f", Zone: "UTC", TimeField: "t", TimeLayout: "unix", DecimalMark: ",", Charset: "gbk"}},
		Relationships: []mdi.Relationship{{
			Input: "stage", Source: "s", Fields: []string{"h"}, Unit: "cm", Missing: new(0.0), Scale: 0.1, Offset: 2,
			Timing: openmi.Mean, IntervalAfter: time.Hour, MaxGap: time.Minute, Extrapolate: true,
		}},
	}
	for _, write := range []func(io.Writer) error{set.WriteJSON, set.WriteXML} {
		var document bytes.Buffer
		require.NoError(t, write(&document))
		require.Equal(t, set, mustRead(t, document.String()))
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range [][4]string{
		{"json", `"inputItemCount": 1`, `"inputItemCount": 2`, "inputItemCount: it says 2, but the list has 1"},
		{"json", `"paramCount": 3,`, ``, "paramCount: it is missing"},
		{"json", `"paramCount": 3`, `"paramCount": 3.5`, "the count 3.5 is not a whole number"},
		{"json", `["rain"]`, `"rain"`, `"field" is a JSON string, and must be a list`},
		{"json", `"id": "linear-reservoir",`, ``, "id: it is empty"},
		{"json", `"unit": "mm",`, `"scael": 2,`, `unknown field "scael"`},
		{"json", `"unit": "mm",`, `"unit": "mm", "Unit": "cm",`, `line 23: "Unit" is given twice`},
		{"json", `"unit": "mm",`, `"unit": "kg",`, "cannot convert kg per interval to mm/h"},
		{"json", `"unit": "mm",`, `"scale": 0,`, "a scale of 0"},
		{"json", `"mm/h"`, `"cubits"`, `unknown symbol "cubits"`},
		{"json", `"value": "10"`, `"value": "10,5"`, `"10,5" is not a number`},
		{"json", `"source": "gauge"`, `"source": "radar"`, `there is no dataSource "radar"`},
		{"json", `"input": "rain"`, `"input": "snow"`, "the model has no such input"},
		{"json", `, "intervalBefore": "1h0m0s"`, ``, "either intervalBefore or intervalAfter"},
		{"json", `"time_step"`, `"k"`, `"k" is listed twice`},
		{"json", `"+08:00"`, `"Beijing"`, "unknown time zone Beijing"},
		{"json", `"instant"}`, `"instant"},`, "line 17: this is not JSON: invalid character"},
		{"xml", `<paramCount>3`, `<paramCount>0`, "paramCount: it says 0, but the list has 3"},
		{"xml", `<unit>mm</unit>`, `<scael>2</scael>`, "line 47: <dataRelationship> cannot have <scael>"},
		{"xml", `<unit>mm</unit>`, `<unit>mm</unit><unit>cm</unit>`, "has <unit> twice"},
		{"xml", `<unit>mm</unit>`, `<unit>mm</unit><missing/>`, "<missing> is empty"},
		{"xml", `<dataRelationship>`, `<dataRelationship scale="2">`, "the attribute scale"},
		{"xml", `<MDIElementSet>`, `<Model>`, "the document cannot have <Model>"},
		{"xml", `</MDIElementSet>`, `</MDIElementSet><MDIElementSet/>`, "has <MDIElementSet> twice"},
		{"xml", `</MDIElementSet>`, ``, "unexpected EOF"},
	} {
		_, err := mdi.Read(strings.NewReader(strings.Replace(golden(t, c[0]), c[1], c[2], 1)))
		require.ErrorContains(t, err, c[3])
	}
}

var start = time.Date(2024, 6, 1, 0, 0, 0, 0, time.UTC)

// feed returns what a relationship gives, at 0:00, 0:30 and 1:00, to an input of two levels in metres.
func feed(t *testing.T, source series.Source, r mdi.Relationship) (values []float64, err error) {
	recorder := &openmi.Recorder{Every: 30 * time.Minute,
		Item: openmi.Item{ID: "h", Quantity: "level", Unit: openmi.MustParseUnit("m"), Elements: openmi.IDs("a", "b")}}
	cfg := openmi.Config{Start: start, End: start.Add(time.Hour), Components: []openmi.Component{{ID: "model", Engine: recorder}}}
	set, err := mdi.Describe(t.Context(), cfg.Components[0])
	require.NoError(t, err)
	r.Input, r.Source = "h", "s"
	set.Sources, set.Relationships = []mdi.DataSource{{ID: "s", Type: "any", Location: "levels", Zone: "UTC"}}, []mdi.Relationship{r}
	if err := set.Attach(t.Context(), &cfg, "model", map[string]series.Source{"any": source}); err != nil {
		require.Empty(t, cfg.Links)
		return nil, err
	}
	c, err := openmi.NewComposition(cfg)
	require.NoError(t, err)
	_, err = c.Simulate(t.Context())
	for _, record := range recorder.Series().Records {
		values = append(values, record.Values...)
	}
	return values, err
}

func TestARelationshipFeedsAnInputWithConversion(t *testing.T) {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "levels.db"))
	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec(`CREATE TABLE levels (time TEXT, up REAL, down REAL, raw REAL);
		INSERT INTO levels VALUES ('2024-06-01 00:00', 100, 50, 10), ('2024-06-01 01:00', 300, -999, 30), ('2023-01-01', 0, 0, 0)`)
	require.NoError(t, err)
	nan := math.NaN()
	for _, source := range []series.Source{
		series.Files{FS: fstest.MapFS{"levels": {Data: []byte("time,up (cm),down [cm],raw\n2024-06-01 00:00,100,50,10\n2024-06-01 01:00,300,-999,30\n")}}},
		series.Database{DB: db, Statements: map[string]series.Statement{"levels": {
			SQL: `SELECT time, up AS "up (cm)", down AS "down (cm)", raw FROM levels WHERE time > ?`, Args: []any{"2024"}}}},
	} {
		got, err := feed(t, source, mdi.Relationship{Fields: []string{"up", "down"}, Missing: new(-999.0)})
		require.NoError(t, err)
		require.InDeltaSlice(t, []float64{1, 0.5, 2, nan, 3, nan}, got, 1e-12)

		got, err = feed(t, source, mdi.Relationship{Fields: []string{"raw"}, Unit: "dm", Scale: 2, Offset: 5})
		require.NoError(t, err)
		require.InDeltaSlice(t, []float64{2.5, 2.5, 4.5, 4.5, 6.5, 6.5}, got, 1e-12)

		_, err = feed(t, source, mdi.Relationship{Fields: []string{"raw"}})
		require.ErrorContains(t, err, `the source states no unit for "raw"`)
		_, err = feed(t, source, mdi.Relationship{Fields: []string{"up"}, Unit: "mm"})
		require.ErrorContains(t, err, `the source states "cm" for "up", not "mm"`)
	}
}

func TestASetMustDescribeItsComponent(t *testing.T) {
	attach := func(document string, engine openmi.Engine) error {
		cfg := openmi.Config{Components: []openmi.Component{{ID: "c", Engine: engine}}}
		return mustRead(t, document).Attach(t.Context(), &cfg, "c", map[string]series.Source{"csv": series.Files{FS: os.DirFS("testdata")}})
	}
	document := golden(t, "json")
	require.ErrorContains(t, attach(document, &hydro.Muskingum{}), `no parameter "area"`)
	for _, c := range [][3]string{
		{"linear-reservoir", "tank", `the set describes the model "tank"`},
		{"km2", "ha", `"area" is given in "ha", but the model takes it in "km2"`},
		{"outflow", "runoff", `no output "runoff"`},
		{`"csv"`, `"sql"`, `no source of the type "sql"`},
		{"rain.csv", "../testdata/rain.csv", "invalid argument"},
	} {
		require.ErrorContains(t, attach(strings.Replace(document, c[0], c[1], 1), &hydro.LinearReservoir{}), c[2])
	}
}
