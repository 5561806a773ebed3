// Nodepack turns Kubernetes manifests into the cheapest nodes that run them.
// Run "nodepack --help" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/cmd/nodepack/internal/console"
	"github.com/nodepack/nodepack/internal/report"
)

const (
	exitOK            = 0
	exitBadInput      = 1
	exitBadUsage      = 2
	exitUnschedulable = 3
	exitRefused       = 4
	exitGuarantee     = 5
	exitInterrupted   = 130
)

// errUnschedulable ends a command whose result is printed but leaves pods out.
var errUnschedulable = errors.New("some pods are unschedulable")

// A usageError is a fault in the command line that only shows once the command runs.
type usageError struct{ error }

// A refusedError ends a command whose result is printed, and fails a test that the user asked for.
type refusedError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run executes a command line and returns its exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	// Whatever fails before a command's RunE is reached is a fault in the command line.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errUnschedulable):
		return exitUnschedulable
	case !started || errors.As(err, new(usageError)):
		printError(stderr, err)
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitBadUsage
	}
	if format := cmd.Flags().Lookup(logFormatFlag); format != nil && format.Changed {
		log := slog.New(console.New(stderr).Handler(format.Value.String(), slog.LevelError))
		log.ErrorContext(ctx, "Command failed", "event", "commandFailed", "error", err)
	} else {
		printError(stderr, err)
	}
	switch {
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case errors.As(err, new(refusedError)):
		return exitRefused
	case errors.Is(err, binpack.ErrGuarantee):
		return exitGuarantee
	}
	return exitBadInput
}

// printError keeps an error's lines, and spells out whatever else in it a terminal would obey.
func printError(stderr io.Writer, err error) {
	prefix := "nodepack: "
	for line := range strings.Lines(strings.ReplaceAll(err.Error(), "\n\t", "\n  ")) {
		fmt.Fprintln(stderr, prefix+report.Safe(strings.TrimSuffix(line, "\n")))
		prefix = "  "
	}
}
