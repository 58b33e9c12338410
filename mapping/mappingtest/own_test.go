package mappingtest_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/mapping"
	"github.com/weir/weir/mapping/mappingtest"
)

var (
	allergy = weir.MustSchema([]string{"PATIENT_ID", "DRUG", "NAME"}, "PATIENT_ID", "DRUG")
	drugs   = mapping.BaseTable{Table: "drug", Match: "code", Result: "name"}
)

var allergies = mapping.Table("patient").Each(func(ctx context.Context, change weir.Change) (records []weir.Record, _ error) {
	var keys []weir.Key
	for _, code := range strings.Fields(change.Row().Get("allergies").String()) {
		keys = append(keys, weir.Key{weir.Text(code)})
	}
	names, err := drugs.Find(ctx, keys)
	for i, matches := range names {
		records = append(records, weir.Record{Dataset: "ALLERGY", Row: allergy.Row(change.Row().Get("id"), keys[i][0], append(matches, weir.Null())[0])})
	}
	return records, err
})

func TestAHostsOwnMapper(t *testing.T) {
	for _, suite := range []mappingtest.Suite{
		{Mapper: allergies, Lookups: map[string]Row{"drug": {"P": "青霉素"}}},
		{Mapper: allergies, Tables: map[string][]Row{"drug": {{"code": "P", "name": "青霉素"}}}},
	} {
		both := Row{"id": 7, "allergies": "S P"}
		suite.Run(t,
			Case{Row: both, RecordKey: "7,P", Want: Row{"NAME": "青霉素"}},
			Case{Row: both, RecordKey: "7,S", Want: Row{"NAME": nil}},
			Case{Before: both, Row: Row{"allergies": "P"}, RecordKey: "7,S", WantOp: weir.OpDelete})
		assert.Equal(t, []string{`case 1: want a record with key "7,X", got ["7,S" "7,P"]`},
			failuresOf(t, func(t testing.TB) { suite.Run(t, Case{Row: both, RecordKey: "7,X"}) }))
	}
}
