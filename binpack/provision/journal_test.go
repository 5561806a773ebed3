package provision_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A journal is a handler that keeps Info records and above.
type journal struct {
	mutex   sync.Mutex
	records []record
	// onRecord, if set, is told of each.
	onRecord func(record)
}

type record struct {
	at      time.Time
	message string
	attrs   map[string]slog.Value
}

func (j *journal) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (j *journal) WithAttrs(attrs []slog.Attr) slog.Handler         { return withAttrs{j, attrs} }
func (j *journal) WithGroup(string) slog.Handler                    { return j }

type withAttrs struct {
	*journal
	attrs []slog.Attr
}

func (w withAttrs) Handle(ctx context.Context, r slog.Record) error {
	r.AddAttrs(w.attrs...)
	return w.journal.Handle(ctx, r)
}

func (j *journal) Handle(_ context.Context, r slog.Record) error {
	kept := record{at: r.Time, message: r.Message, attrs: map[string]slog.Value{}}
	r.Attrs(func(attr slog.Attr) bool {
		kept.attrs[attr.Key] = attr.Value
		return true
	})
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.records = append(j.records, kept); j.onRecord != nil {
		j.onRecord(kept)
	}
	return nil
}

func (j *journal) find(prefix string) []record {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(j.records), func(r record) bool { return !strings.HasPrefix(r.message, prefix) })
}

func (j *journal) messages() []string {
	var messages []string
	for _, r := range j.find("") {
		messages = append(messages, r.message)
	}
	return messages
}

// openRounds returns those, since the last start, whose last record does not close them.
func (j *journal) openRounds() map[int64]bool {
	open := map[int64]bool{}
	for _, r := range j.find("") {
		switch round, inRound := r.attrs["round"]; {
		case r.message == "Starting provisioning loop":
			clear(open)
		case r.message == "Watching for pod events":
			delete(open, round.Int64())
		case inRound:
			open[round.Int64()] = true
		}
	}
	return open
}

// assertDocumented checks that the manual has a row for each event, which names each of its attributes.
func (j *journal) assertDocumented(t *testing.T, manual string) {
	t.Helper()
	for _, r := range j.find("") {
		_, row, found := strings.Cut(manual, "| `"+r.attrs["event"].String()+"` |")
		require.True(t, found, "the manual lacks %q", r.message)
		row, _, _ = strings.Cut(row, "\n")
		for key := range r.attrs {
			if key != "event" && key != "round" {
				require.Contains(t, row, "`"+key+"`", r.message)
			}
		}
	}
}

func (j *journal) String() string {
	var text strings.Builder
	for _, r := range j.find("") {
		fmt.Fprintln(&text, r.at.Format(time.TimeOnly), r.message, r.attrs)
	}
	return text.String()
}
