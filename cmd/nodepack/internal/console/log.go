package console

import (
	"context"
	"io"
	"log/slog"

	"github.com/nodepack/nodepack/internal/report"
)

// Handler returns a handler that writes "json", "text" or, for any other format, plain sentences.
func (c *Console) Handler(format string, level slog.Level) slog.Handler {
	options := &slog.HandlerOptions{Level: level}
	switch format {
	case "json":
		return slog.NewJSONHandler(report.InertJSON(c), options)
	case "text":
		return slog.NewTextHandler(c, options)
	default:
		return plainHandler{c, level}
	}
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
