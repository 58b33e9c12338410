package monitor_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

const failedRecord = `"task": "sso", "key": "000203"`

func TestRedistributingSendsTheApprovedVersionAndIsAuditedOnce(t *testing.T) {
	t.Parallel()
	s := newMasterData(t)
	c := s.client()
	require.ElementsMatch(t, []string{"000201", "000203"}, texts(c.ask("deliveries", "").Get("items.#.key")), "a draft is not listed")
	c.await("trace", `{"key": "000205"}`, "journeys.0.events.#.stage", `["paged","taken"]`)
	require.Equal(t, http.StatusNotFound, c.send("POST", "/api/redistribute", `{"task": "sso", "key": "000205", "why": "a draft"}`).Code)
	require.Equal(t, `[["000203",3]]`, c.ask("deliveries", `{"state": "failed"}`).Get("items.#.[key,attempts]").Raw)
	require.Contains(t, c.send("GET", "/metrics", "").Body.String(), `weir_task_records{state="failed",task="sso"} 1`)
	first := c.ask("deliveries", `{"limit": 1}`)
	rest := c.ask("deliveries", `{"next": %q}`, first.Get("next").Str)
	require.ElementsMatch(t, []string{"000201", "000203"}, append(texts(first.Get("items.#.key")), texts(rest.Get("items.#.key"))...))

	s.change("UPDATE jg_xxb SET DWMC = '未审批', SYS_STATE_ = '11' WHERE DWBM = '000203'")
	s.broken.Store(false)
	require.EqualValues(t, 1, c.ask("redistribute-failed", `{"why": "mended"}`).Get("count").Int())
	c.await("attempts", "{"+failedRecord+"}", "items.#.outcome", `["succeeded","failed","failed","failed"]`)
	require.Contains(t, c.ask("attempts", "{%s}", failedRecord).Get("items.0.request").Str, "广州分公司")
	require.Len(t, c.trail(), 1)
}

func TestARunByHandSendsNothingUntilItIsContinued(t *testing.T) {
	t.Parallel()
	s := newMasterData(t)
	c, before := s.client(), s.calls.Load()
	stopped := c.ask("run-to", `{%s, "step": "json"}`, failedRecord)
	require.Equal(t, `{"JG_XXB":[{"DWBM":"000203","DWMC":"广州分公司","DH":"***","SYS_STATE_":"21"}]}`, stopped.Get(`steps.#(state=="current").text`).Str)
	c.ask("stop-run", `{"id": %q}`, stopped.Get("id").Str)
	require.Equal(t, http.StatusNotFound, c.send("POST", "/api/continue-run", `{"id": "`+stopped.Get("id").Str+`", "why": "x"}`).Code)
	require.Equal(t, before, s.calls.Load())

	require.Equal(t, "failed", c.ask("run", `{%s, "why": "try"}`, failedRecord).Get("attempt.outcome").Str)
	s.broken.Store(false)
	paused := c.ask("run-to", "{%s}", failedRecord)
	require.Equal(t, "succeeded", c.ask("continue-run", `{"id": %q, "why": "mended"}`, paused.Get("id").Str).Get("attempt.outcome").Str)
	require.Equal(t, before+2, s.calls.Load())
	require.Len(t, c.trail(), 2)
}

func TestWhatTheModelOrTheConsoleCallsSensitiveIsMaskedInEveryViewOfATask(t *testing.T) {
	t.Parallel()
	s := newMasterData(t)
	s.config.Sensitive = []string{"dwmc"}
	c := s.client()
	for i, operation := range []string{"detail", "attempts", "run-to", "trace", "deliveries"} {
		record := failedRecord
		if operation == "trace" {
			record = `"key": "000203"`
		}
		masked := c.ask(operation, "{%s}", record).Raw
		require.NotContains(t, masked, phone, operation)
		require.NotContains(t, masked, "广州", operation)
		require.Contains(t, c.ask(operation, `{%s, "reveal": true, "why": "a complaint"}`, record).Raw, "广州", operation)
		require.Greater(t, len(c.trail()), i, operation)
	}
}
