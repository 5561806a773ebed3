package console

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/nodepack/nodepack/internal/report"
)

// Handler returns a handler that writes "json", "text" or, for any other format, plain sentences.
func (c *Console) Handler(format string, level slog.Level) slog.Handler {
	options := &slog.HandlerOptions{Level: level}
	switch format {
	case "json":
		return slog.NewJSONHandler(InertJSON(c), options)
	case "text":
		return slog.NewTextHandler(c, options)
	default:
		return plainHandler{c, level}
	}
}

// InertJSON returns a writer for whole JSON values. It escapes the characters that JSON allows in a string and a terminal may obey.
func InertJSON(out io.Writer) io.Writer { return inertJSON{out} }

type inertJSON struct{ out io.Writer }

func (w inertJSON) Write(record []byte) (int, error) {
	var safe strings.Builder
	for _, r := range string(record) {
		if r == '\n' || unicode.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w.out, safe.String())
	return len(record), err
}

// plainHandler writes a record's message for a person. Messages carry their figures, so it adds only the attributes that say why.
type plainHandler struct {
	out   io.Writer
	level slog.Level
}

func (h plainHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }
func (h plainHandler) WithAttrs([]slog.Attr) slog.Handler               { return h }
func (h plainHandler) WithGroup(string) slog.Handler                    { return h }

func (h plainHandler) Handle(_ context.Context, record slog.Record) error {
	line := record.Message
	if record.Level >= slog.LevelWarn {
		line = "Warning: " + line
	}
	record.Attrs(func(a slog.Attr) bool {
		if a.Key == "reason" || a.Key == "error" {
			line += ": " + a.Value.Resolve().String()
		}
		return true
	})
	_, err := io.WriteString(h.out, report.Safe(line)+"\n")
	return err
}
