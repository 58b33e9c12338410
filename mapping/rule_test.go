package mapping_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/mapping"
)

func TestRuleResults(t *testing.T) {
	shanghai, err := time.LoadLocation("Asia/Shanghai")
	require.NoError(t, err)
	column, code := mapping.Column("E", "c"), mapping.Code("E", "c", sexCodes)
	type element = mapping.Element
	upper := func(v weir.Value) (weir.Value, error) { return weir.Text(strings.ToUpper(v.String())), nil }
	for name, c := range map[string]struct {
		element element
		rule    mapping.Rule
		in      any
		want    string
	}{
		"scale is kept":        {element{Kind: weir.KindDecimal, Length: 4, Scale: 2}, column, decimal("12.50"), `decimal("12.50")`},
		"zeros are kept":       {element{Kind: weir.KindText}, column, "000201", `text("000201")`},
		"all digits are kept":  {element{Kind: weir.KindInt}, column, "9007199254740993123", `int("9007199254740993123")`},
		"length in characters": {element{Length: 3}, column, "员工𠮷", `text("员工𠮷")`},
		"too long":             {element{Kind: weir.KindText, Length: 2}, column, "员工𠮷", "longer than 2 characters"},
		"too many places":      {element{Length: 4, Scale: 1}, column, decimal("1.25"), "more than 1 decimal places"},
		"too many digits":      {element{Length: 4, Scale: 2}, column, decimal("-100.00"), "more than 2 digits"},
		"lossy":                {element{Kind: weir.KindInt}, column, decimal("12.50"), "without loss"},
		"required null":        {element{Required: true}, column, nil, "a value is required"},
		"required empty":       {element{Kind: weir.KindText, Length: 5, Required: true}, column, "", "a value is required"},
		"outside the domain":   {element{Kind: weir.KindText, Domain: sexDomain}, column, "3", "not in value domain GB/T 2261.1"},
		"unreadable":           {element{}, column, weir.Unreadable([]byte{0xff}), "bytes are not valid"},
		"constant":             {element{Kind: weir.KindInt}, mapping.Constant("E", "7"), nil, `int("7")`},
		"code":                 {element{}, code, "M", `text("1")`},
		"padded code":          {element{}, code, "F  ", `text("2")`},
		"null code":            {element{}, code, nil, "null"},
		"code for none":        {element{}, mapping.Code("E", "c", mapping.CodeTable{"0": {}}), 0, "null"},
		"unknown code":         {element{}, code, "X", "element E (from c): the code is not in the code table"},
		"default code":         {element{}, code.Unknown("9"), "X", `text("9")`},
		"kept code":            {element{}, code.KeepUnknown(), "X", `text("X")`},
		"code name":            {element{}, mapping.CodeName("E", "c", sexCodes), "M", `text("男性")`},
		"trim and placeholder": {element{}, code.Trim().NullIf("").IfNull("0"), "  ", `text("0")`},
		"placeholder date":     {element{}, column.NullIf("1900-01-01"), dateTime("1900-01-01 00:00:00"), "null"},
		"zero date":            {element{Kind: weir.KindDate}, column, dateTime("0000-00-00 00:00:00"), `date("0000-00-00")`},
		"skipped hour":         {element{Kind: weir.KindDateTime}, column, "1986-05-04 02:30:00", `datetime("1986-05-04 02:30:00")`},
		"skipped instant":      {element{}, column.InstantIn(shanghai), dateTime("1986-05-04 02:30:00"), "not a time that exists"},
		"instant":              {element{}, column.InstantIn(shanghai), dateTime("2024-03-10 02:30:00"), `instant("2024-03-09T18:30:00Z")`},
		"wall clock":           {element{}, column.WallClockIn(shanghai), "2024-03-09T18:30:00Z", `datetime("2024-03-10 02:30:00")`},
		"time is not cut":      {element{Kind: weir.KindDate}, column, dateTime("2024-03-10 02:30:00"), "without loss"},
		"date only":            {element{}, column.DateOnly(), dateTime("2024-03-10 02:30:00"), `date("2024-03-10")`},
		"layout":               {element{Kind: weir.KindDate}, column.Layout("20060102"), 19800101, `date("1980-01-01")`},
		"time of day":          {element{}, column.Layout("1504"), "0830", `time("08:30:00")`},
		"layout with a zone":   {element{}, column.Layout("060102 15-0700"), "240310 08+0800", `instant("2024-03-10T00:00:00Z")`},
		"bad layout":           {element{}, column.Layout("20060102"), "19801301", "column c: the value is not a time"},
		"gbk":                  {element{}, column.Charset("gbk"), weir.Bytes([]byte("\xe9\x46\xd5\x5c")), `text("镕誠")`},
		"gb18030":              {element{}, column.Charset("gb18030"), weir.Bytes([]byte("\x95\x34\xb2\x35")), `text("𠮷")`},
		"broken gbk":           {element{}, column.Charset("gbk"), weir.Bytes([]byte("\xe9")), "not valid gbk"},
		"identity":             {element{}, column.Masked(mapping.MaskIdentity), "999999198001010011", `text("999999********0011")`},
		"phone":                {element{}, column.Masked(mapping.MaskPhone), 13800001234, `text("138****1234")`},
		"short phone":          {element{}, column.Masked(mapping.MaskPhone), "12345678", `text("********")`},
		"then":                 {element{}, column.Then(upper), "i10", `text("I10")`},
	} {
		c.element.Code = "E"
		dataset := &mapping.Dataset{Code: "D", Key: []string{"ID"}, Elements: []element{{Code: "ID"}, c.element}}
		source := newTable("t", "id", "c")
		all, err := mapping.Table("t").To(dataset, mapping.SameNames("ID"), c.rule).
			Map(t.Context(), []weir.Change{source.insert(1, c.in)})
		require.NoError(t, err, name)
		assert.Contains(t, all[0].Reason+all[0].Record.Row.Get("E").GoString(), c.want, name)
	}
}

func TestAColumnRuleAgreesWithFit(t *testing.T) {
	values := []weir.Value{weir.Null(), weir.Int(7), weir.Int(-1234), weir.Bool(true), weir.Bytes(nil), weir.Unreadable(nil), dateTime("2024-03-10 00:00:00")}
	for _, text := range []string{"0", "1", "0.5", "-0.50", "12.50", "123.50", "-12.5", "1.234", "1234", "NaN", "Infinity"} {
		values = append(values, decimal(text), weir.Text(text))
	}
	values = append(values, weir.Text(""), weir.Text("员工"))
	var changes []weir.Change
	for _, v := range values {
		changes = append(changes, newTable("t", "id", "E").insert(1, v))
	}
	for _, kind := range []weir.Kind{weir.KindAbsent, weir.KindText, weir.KindInt, weir.KindDecimal, weir.KindBytes, weir.KindDate} {
		for n := range 5 * 3 * 2 {
			e := mapping.Element{Code: "E", Kind: kind, Length: n % 5, Scale: n / 5 % 3, Required: n >= 15}
			if e.Length > 0 && e.Scale > e.Length {
				continue
			}
			dataset := &mapping.Dataset{Code: "D", Key: []string{"id"}, Elements: []mapping.Element{{Code: "id"}, e}}
			all, err := mapping.Table("t").To(dataset, mapping.SameNames()).Map(t.Context(), changes)
			require.NoError(t, err)
			for i, o := range all {
				want, fault := e.Fit(values[i])
				require.Equal(t, want, o.Record.Row.Get("E"), "%+v %#v", e, values[i])
				require.Equal(t, fault != nil, o.Verdict == mapping.Rejected)
			}
		}
	}
}

func TestHostFunctionsRejectOnlyTheirRow(t *testing.T) {
	source := newTable("t", "id", "n", "scan")
	divide := func(row weir.Row) (weir.Value, error) {
		if row.Get("n").IsNull() {
			panic("secret 999999198001010011")
		}
		if row.Get("n").Int() < 0 {
			return weir.Value{}, errors.New("negative")
		}
		return weir.Int(12 / row.Get("n").Int()), nil
	}
	b := mapping.Table("t").To(open("D", "id"), mapping.SameNames("id"), mapping.Func("q", divide, "n"))
	got := outcomes(t, b, source.insert(1, 0, nil), source.insert(2, nil, nil), source.insert(3, -1, nil), source.insert(4, 4, weir.Unreadable(nil)))
	assert.Regexp(t, `^0 D rejected: element q \(from n\): the function panicked at rule_test.go:\d+ with runtime error: integer divide by zero$`, got[0])
	assert.Regexp(t, `with a string$`, got[1])
	assert.Equal(t, []string{"2 D rejected: element q (from n): negative", "3 D upsert {id: 4, q: 3}"}, got[2:])

	b = mapping.Table("t").WhereFunc(func(row weir.Row) bool { return row.Get("n").Int() > 0 }, "n").To(open("D", "id"), mapping.SameNames("id"))
	got = outcomes(t, b, source.insert(1, "x", nil), source.insert(2, 1, nil))
	assert.Contains(t, got[0], "rejected: the filter: the function panicked at rule_test.go")
	assert.Equal(t, "1 D upsert {id: 2}", got[1])

	down := func(weir.Row) (weir.Value, error) { return weir.Value{}, fmt.Errorf("registry: %w", mapping.ErrRetry) }
	_, err := mapping.Table("t").To(open("D", "id"), mapping.Func("id", down)).Map(t.Context(), []weir.Change{source.insert(1, 1, 1)})
	require.ErrorIs(t, err, mapping.ErrRetry)
	assert.False(t, weir.IsFatal(err))
}

type finderFunc func([]weir.Key) [][]weir.Value

func (f finderFunc) Find(_ context.Context, keys []weir.Key) ([][]weir.Value, error) {
	return f(keys), nil
}

func TestLookupsAreBatchedAndExpire(t *testing.T) {
	var calls []string
	finder := finderFunc(func(keys []weir.Key) (found [][]weir.Value) {
		calls = append(calls, fmt.Sprint(keys))
		for _, key := range keys {
			if key.String() == "boom" {
				panic(key)
			}
			found = append(found, map[string][]weir.Value{"a": {weir.Text("A")}, "two": {weir.Int(1), weir.Int(2)}}[key.String()])
		}
		return found
	})
	source := newTable("t", "id", "c")
	synctest.Test(t, func(t *testing.T) {
		b := mapping.Table("t").To(open("D", "id"), mapping.SameNames("id"), mapping.Lookup("v", "c", finder).Expiry(time.Hour))
		batch := []weir.Change{source.insert(1, "a"), source.insert(2, "none"), source.insert(3, "a"), source.insert(4, nil), source.insert(5, "two")}
		want := []string{"0 D upsert {id: 1, v: A}", "1 D upsert {id: 2, v: null}", "2 D upsert {id: 3, v: A}", "3 D upsert {id: 4, v: null}",
			"4 D rejected: element v (from c): the look-up matches several rows"}
		assert.Equal(t, want, outcomes(t, b, batch...))
		time.Sleep(59 * time.Minute)
		assert.Equal(t, want, outcomes(t, b, batch...))
		time.Sleep(time.Minute)
		assert.Equal(t, want, outcomes(t, b, batch...))
		assert.Equal(t, []string{"[a none two]", "[none two]", "[a none two]"}, calls)

		got := outcomes(t, b, source.insert(1, "boom"), source.insert(2, "none"))
		assert.Contains(t, got[0], "panicked")
		assert.Equal(t, "1 D upsert {id: 2, v: null}", got[1])
	})
}

func TestCopy(t *testing.T) {
	source, bad := newTable("t", "id", "c"), weir.Unreadable([]byte{0xff})
	assert.Equal(t, []string{
		"0 t upsert {id: 1, c: a}", "1 t patch {id: 2} from 1", "2 t delete {id: 2}", "3 t truncate {}",
		"4 t rejected: column c: the source's bytes are not valid for the column's type or character set", "5 filtered",
	}, outcomes(t, mapping.Copy("t"), source.insert(1, "a"), source.update(1, absent, 2, absent), source.delete(2, bad), source.truncate(),
		source.insert(3, bad), newTable("other", "id").insert(1)))

	batch, mapper := slices.Repeat([]weir.Change{source.update(1, "a", 1, "b")}, 100), mapping.Copy()
	assert.LessOrEqual(t, testing.AllocsPerRun(5, func() { _, _ = mapper.Map(t.Context(), batch) }), 1.0)
}

func TestMasks(t *testing.T) {
	dataset := &mapping.Dataset{Code: "P", Key: []string{"id"},
		Elements: []mapping.Element{{Code: "id", Sensitive: true}, {Code: "name", Sensitive: true}, {Code: "phone"}, {Code: "ward"}},
		Subsets:  []*mapping.Dataset{{Code: "KIN", Elements: []mapping.Element{{Code: "kin", Sensitive: true}, {Code: "id"}}}}}
	record := weir.Record{Row: newTable("", "id", "name", "phone", "ward").row("new", "患者甲", "13800001234", nil), FormerKey: weir.Key{weir.Text("old")},
		Subsets: []weir.Subset{{Name: "KIN", Rows: []weir.Row{weir.MustSchema([]string{"kin", "id"}).Row(weir.Text("家属乙"), weir.Null())}}}}
	show := func(r weir.Record) string { return fmt.Sprint(r.Row, r.FormerKey, r.Subsets) }
	before := show(record)

	assert.Equal(t, []string{"id", "name"}, dataset.Sensitive())
	assert.Equal(t, "{id: ***, name: ***, phone: 13800001234, ward: null} *** [{KIN [{kin: ***, id: null}]}]", show(mapping.Masks{}.Record(dataset, record)))
	assert.Equal(t, "{id: ***, phone: 138****1234, ward: null} *** [{KIN [{id: null}]}]",
		show(mapping.Masks{Default: mapping.Drop, Elements: map[string]mapping.Mask{"phone": mapping.MaskPhone}}.Record(dataset, record)))
	assert.Equal(t, "138****1234", mapping.Masks{Elements: map[string]mapping.Mask{"PHONE": mapping.MaskPhone}}.Row(nil, record.Row).Get("phone").String())
	hash := mapping.Hash([]byte("key"))
	hashed := mapping.Masks{Key: hash}.Record(dataset, record)
	assert.Equal(t, weir.Key{hash(weir.Text("new")), hash(weir.Text("old"))}, append(hashed.Key(), hashed.FormerKey...))
	assert.Equal(t, "f7bc83f430538424b13298e6aa6fb143ef4d59a14946175997479dbc2d1a3cd8", hash(weir.Text("The quick brown fox jumps over the lazy dog")).String())
	assert.Equal(t, before, show(record))
}

func TestRulesThatCouldOnlyDoHarmAreMistakes(t *testing.T) {
	id := mapping.Column("id", "id")
	check := func(rule mapping.Rule) error { return mapping.Check(mapping.Table("t").To(open("D", "id"), rule)) }
	for _, mask := range []mapping.Mask{mapping.MaskIdentity, mapping.MaskPhone, mapping.Hide, mapping.Drop, mapping.Stars(10, 2), mapping.Stars(0, 10), mapping.Stars(12, 0)} {
		assert.ErrorContains(t, check(id.Masked(mask)), "would make one record of several rows")
	}
	assert.NoError(t, check(id.Masked(mapping.Hash([]byte("key")))))
	for _, layout := range []string{"yyyyMMdd", "%Y%m%d", "01-02", "15:04Z07:00", ""} {
		assert.ErrorContains(t, check(id.Layout(layout)), "has no year", layout)
	}
}
