package formula

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzAFormulaOfAMissingValueIsMissing(f *testing.F) {
	f.Add(`-pow("NH3-N", 0) * (do + 1e3) / min(ph, 2)`)
	f.Fuzz(func(t *testing.T, text string) {
		named := false
		term, err := Compile(text, Builtins(), func(string) (Term, error) {
			named = true
			return math.NaN, nil
		})
		if err == nil {
			require.True(t, math.IsNaN(term()) || !named)
		}
	})
}
