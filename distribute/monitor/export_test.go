package monitor

import (
	"maps"
	"slices"
)

var ParseKey = parseKey

func Operations() []string { return slices.Sorted(maps.Keys(operations())) }
