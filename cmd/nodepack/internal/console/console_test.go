package console

import (
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProgress(t *testing.T) {
	shown := func(terminal bool, work time.Duration) string {
		var out strings.Builder
		synctest.Test(t, func(*testing.T) {
			c := &Console{out: &out, terminal: terminal}
			done := c.Progress("Packing")
			time.Sleep(work)
			slog.New(c.Handler("", slog.LevelWarn)).Warn("Odd", "reason", "why", "pods", 1)
			time.Sleep(redrawTime)
			done()
		})
		return out.String()
	}
	const record = "Warning: Odd: why\n"
	assert.Equal(t, record, shown(false, time.Minute))
	assert.Equal(t, record, shown(true, quietFor/2))
	assert.Equal(t, eraseLine+" 1.0s Packing"+eraseLine+record+eraseLine+" 1.2s Packing"+eraseLine, shown(true, quietFor+redrawTime/2))
}

func TestRecordsHoldNothingThatATerminalObeys(t *testing.T) {
	const hostile = "a\x1b[2J\u009b\u202e\U000e0001\n"
	for _, format := range []string{"", "text", "json"} {
		var out strings.Builder
		slog.New(New(&out).Handler(format, slog.LevelInfo)).Info(hostile, "reason", hostile, "examples", []string{hostile})
		assert.Regexp(t, `^[ -~]*\n$`, out.String(), format)
		if format == "json" {
			var record struct{ Msg string }
			require.NoError(t, json.Unmarshal([]byte(out.String()), &record))
			assert.Equal(t, hostile, record.Msg)
		}
	}
}
