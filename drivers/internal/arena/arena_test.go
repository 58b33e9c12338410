package arena

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStringsOutliveTheirBytesAndTheirBlock(t *testing.T) {
	var a Arena
	var got, want []string
	for size := range 2 * maxShared {
		letter := string(rune('a' + size%26))
		raw := bytes.Repeat([]byte(letter), size)
		got, want = append(got, a.String(raw)), append(want, strings.Repeat(letter, size))
		clear(raw)
	}
	require.Equal(t, want, got)
}
