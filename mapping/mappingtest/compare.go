package mappingtest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/mapping"
	"github.com/weir/weir/mapping/internal/suggest"
)

// check lists how the outcomes of the case's change differ from what it wants.
func (c Case) check(outcomes []mapping.Outcome) (differences []string) {
	got, err := c.pick(outcomes)
	if err != nil {
		return []string{err.Error()}
	}
	want := mapping.Outcome{Verdict: c.WantVerdict, Reason: c.WantReject}
	if c.WantReject != "" {
		want.Verdict = mapping.Rejected
	}
	if got.Verdict != want.Verdict || !strings.Contains(got.Reason, c.WantReject) {
		return []string{fmt.Sprintf("want %s, got %s", verdictOf(want), verdictOf(got))}
	}
	if c.WantOp != 0 && got.Record.Op != c.WantOp {
		differences = append(differences, fmt.Sprintf("operation: want %s, got %s", c.WantOp, got.Record.Op))
	}
	if former := got.Record.FormerKey.String(); c.WantFormerKey != "" && former != c.WantFormerKey {
		differences = append(differences, fmt.Sprintf("former key: want %q, got %q", c.WantFormerKey, former))
	}
	differences = append(differences, compareRow("", c.Want, got.Record.Row)...)
	for _, name := range slices.Sorted(maps.Keys(c.WantSubsets)) {
		differences = append(differences, compareSubset(name, c.WantSubsets[name], got.Record.Subsets)...)
	}
	return differences
}

// pick returns the one outcome that says more than "filtered", if there is one.
func (c Case) pick(outcomes []mapping.Outcome) (mapping.Outcome, error) {
	var telling []mapping.Outcome
	var datasets []string
	concerned := false
	for _, o := range outcomes {
		if c.Dataset == "" || o.Record.Dataset == "" || o.Record.Dataset == c.Dataset {
			if concerned = true; o.Verdict != mapping.Filtered {
				telling = append(telling, o)
			}
		}
		datasets = append(datasets, o.Record.Dataset)
	}
	if c.RecordKey != "" && concerned {
		var keys []string
		for _, o := range telling {
			if o.Verdict != mapping.Mapped || o.Record.Key().String() == c.RecordKey {
				return o, nil
			}
			keys = append(keys, o.Record.Key().String())
		}
		return mapping.Outcome{}, fmt.Errorf("want a record with key %q, got %q", c.RecordKey, keys)
	}
	switch {
	case !concerned:
		return mapping.Outcome{}, fmt.Errorf("the table does not feed dataset %s%s", c.Dataset, suggest.Hint(c.Dataset, datasets))
	case len(telling) == 0:
		return mapping.Outcome{Verdict: mapping.Filtered}, nil
	case len(telling) > 1:
		return mapping.Outcome{}, fmt.Errorf("the change has outcomes for %q: pick one with Dataset and RecordKey", datasets)
	}
	return telling[0], nil
}

func verdictOf(o mapping.Outcome) string {
	name := o.Verdict.String()
	if o.Verdict == mapping.Mapped {
		name = "a record"
	}
	if o.Reason != "" {
		return name + " (" + o.Reason + ")"
	}
	return name
}

func compareSubset(name string, want []Row, subsets []weir.Subset) (differences []string) {
	i := slices.IndexFunc(subsets, func(s weir.Subset) bool { return s.Name == name })
	if i < 0 {
		return []string{"subset " + name + ": the record does not have it"}
	}
	got := subsets[i].Rows
	if len(got) != len(want) {
		differences = append(differences, fmt.Sprintf("subset %s: want %d rows, got %d", name, len(want), len(got)))
	}
	for n := range min(len(got), len(want)) {
		differences = append(differences, compareRow(fmt.Sprintf("%s[%d].", name, n+1), want[n], got[n])...)
	}
	return differences
}

func compareRow(place string, want Row, got weir.Row) (differences []string) {
	for _, element := range slices.Sorted(maps.Keys(want)) {
		wanted, err := valueOf(want[element])
		_, exact := want[element].(weir.Value)
		v := got.Get(element)
		switch {
		case err != nil:
			differences = append(differences, fmt.Sprintf("%s%s: %v", place, element, err))
		case got.Schema().Index(element) < 0:
			differences = append(differences, fmt.Sprintf("%s%s: there is no such element%s", place, element, suggest.Hint(element, got.Schema().Columns())))
		case exact && v != wanted:
			differences = append(differences, fmt.Sprintf("%s%s: want %#v, got %#v", place, element, wanted, v))
		case show(v) != show(wanted):
			differences = append(differences, fmt.Sprintf("%s%s: want %s, got %s", place, element, show(wanted), show(v)))
		}
	}
	return differences
}

func show(v weir.Value) string {
	if v.IsAbsent() || v.IsNull() {
		return v.Kind().String()
	}
	return strconv.Quote(v.String())
}
