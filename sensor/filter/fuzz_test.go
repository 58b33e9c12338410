package filter_test

import (
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/sensor/filter"
	"github.com/weir/weir/sensor/internal/predicate"
)

func FuzzAFilterKeepsItsFieldsWhenWrittenAgain(f *testing.F) {
	f.Add(`{"ph":{"$and":[{"$gte":6},{"$lte":9.5}]},"$or":[{"station":{"$in":["S1",2,true]}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var first, second filter.Filter
		if !utf8.ValidString(text) || first.UnmarshalJSON([]byte(text)) != nil {
			return
		}
		written, err := json.Marshal(first)
		require.NoError(t, err)
		if err := second.UnmarshalJSON(written); err != nil {
			require.ErrorContains(t, err, "nested deeper") // The written form spells out each $and.
			return
		}
		require.Equal(t, predicate.Node(first).Fields(), predicate.Node(second).Fields())
	})
}
