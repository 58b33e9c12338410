package monitor_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/distribute/monitor"
)

func FuzzAKeyIsReadAsItIsShown(f *testing.F) {
	f.Add(`a,b\`, `\N`)
	f.Add("", "员工")
	f.Fuzz(func(t *testing.T, first, last string) {
		require.NotEmpty(t, monitor.ParseKey(first))
		key := weir.Key{weir.Text(first), weir.Null(), weir.Text(last)}
		require.True(t, key.Equal(monitor.ParseKey(key.String())))
	})
}
