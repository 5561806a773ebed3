package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/nodepack/nodepack/cmd/nodepack/internal/console"
)

const logFormatFlag = "log-format"

// logFlags say what is logged, and how.
type logFlags struct{ format, level string }

func (f *logFlags) add(cmd *cobra.Command) {
	choiceFlag(cmd, &f.format, logFormatFlag, "", "write log records to standard error", "text", "json")
	choiceFlag(cmd, &f.level, "log-level", "", "the least level to log (default warn, or info with --log-format)", "debug", "info", "warn", "error")
}

func (f *logFlags) given() bool { return *f != logFlags{} }

func (f *logFlags) handler(to *console.Console) slog.Handler {
	level := slog.LevelWarn
	if f.format != "" {
		level = slog.LevelInfo
	}
	if f.level != "" {
		cobra.CheckErr(level.UnmarshalText([]byte(f.level)))
	}
	return to.Handler(f.format, level)
}
