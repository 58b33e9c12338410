package paging_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/capture"
	"github.com/weir/weir/drivers/drivertest"
	"github.com/weir/weir/paging"
)

type storedState []capture.Edit

func (s storedState) Capture(ctx context.Context, _ capture.Position, emit capture.Emit) error {
	return emit(ctx, capture.Batch{Checkpoint: []byte("paging/1"), Edits: s})
}

// TestStateOfLayoutOne pins the stored keys, records and fingerprints, which later versions must read.
func TestStateOfLayoutOne(t *testing.T) {
	r := newRig(t, embedded, createStamped, "INSERT INTO t VALUES (1, NULL, 0), (2, NULL, 0), (4, NULL, 0), (5, NULL, 0), (6, NULL, 0)")
	var state storedState
	for key, value := range map[string]string{
		"tt\x00c":  `{"title":"orders","moves":1,"move":{"int":"1"}}`,
		"tt\x00s1": `{"id":1,"range":{"through":[{"int":"4"}]},"end":{"int":"4"},"seen":"2024-03-01T10:00:00Z","rows":"PKb3SlFqgM1hNEROcapwrkCvFkp6tmPx"}`,
		"tt\x00p": `{"by":"id","key":["id"],"moves":1,"reached":{"int":"5"},"lastSpan":1,
			"tail":{"range":{"from":{"int":"4"},"after":[{"int":"4"}]},"seen":"2024-03-01T10:00:00Z","rows":"h7AXID5apW4="}}`,
		"tgone\x00c":         `{"cleared":true,"moves":1}`,
		"tall\x00p":          `{"by":"all rows","key":["id"],"tail":{"range":{}}}`,
		"tall\x00f\x03\x011": "<\xa6\xf7JQj\x80\xcd",
		"tall\x00f\x03\x013": "a4DNq\xaap\xae",
	} {
		state = append(state, capture.Edit{Key: key, Value: []byte(value)})
	}
	r.recorder.Start(t, state, drivertest.Acknowledged)
	r.start(paging.Table{Name: "t", By: paging.Sequence("id"), Group: "g"}, paging.Table{Name: "all", From: "t", Group: "g"},
		paging.Table{Name: "gone", From: "t"})
	r.expect("2 6" + " 2 4 5 6 -3")
	require.Equal(t, "orders", r.status().Title)
}
