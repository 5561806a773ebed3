package autoscalertest

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"sync"
)

// A Log collects JSON records, from a handler or from another process.
type Log struct {
	mutex   sync.Mutex
	partial []byte
	records []Record
}

// A Record has the attributes that tests read.
type Record struct {
	Message string  `json:"msg"`
	Event   string  `json:"event"`
	Round   int     `json:"round"`
	Node    string  `json:"node"`
	Nodes   int     `json:"nodes"`
	Pods    int     `json:"pods"`
	Cost    float64 `json:"cost"`

	line string
}

// Handler returns a handler that writes Info records to the log.
func (l *Log) Handler() slog.Handler { return slog.NewJSONHandler(l, nil) }

func (l *Log) Write(data []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.partial = append(l.partial, data...)
	for {
		line, rest, whole := bytes.Cut(l.partial, []byte("\n"))
		if !whole {
			return len(data), nil
		}
		record := Record{line: string(line)}
		if err := json.Unmarshal(line, &record); err != nil {
			return 0, err
		}
		l.records, l.partial = append(l.records, record), rest
	}
}

// Records returns the records so far.
func (l *Log) Records() []Record {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return slices.Clone(l.records)
}

// Find returns the records whose message starts so.
func (l *Log) Find(prefix string) []Record {
	return slices.DeleteFunc(l.Records(), func(r Record) bool { return !strings.HasPrefix(r.Message, prefix) })
}

// IsIdle reports whether every round since the loop last started has been closed.
func (l *Log) IsIdle() bool {
	open := map[int]bool{}
	for _, record := range l.Records() {
		switch {
		case record.Event == "loopStarting" || record.Event == "loopStopped":
			clear(open)
		case record.Event == "watching":
			delete(open, record.Round)
		case record.Round > 0:
			open[record.Round] = true
		}
	}
	return len(open) == 0
}

func (l *Log) tail() string {
	records := l.Records()
	var text strings.Builder
	for _, record := range records[max(0, len(records)-80):] {
		text.WriteString(record.line[:min(len(record.line), 400)] + "\n")
	}
	return text.String()
}
