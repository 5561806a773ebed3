// Nodepack turns Kubernetes manifests into the cheapest nodes that run them.
// Run "nodepack --help" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitOK            = 0
	exitBadInput      = 1
	exitBadUsage      = 2
	exitUnschedulable = 3
)

// errUnschedulable ends a command whose result is printed but leaves pods out.
var errUnschedulable = errors.New("some pods are unschedulable")

// A usageError is a fault in the command line that only shows once the command runs.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for the best plan so far; a second one kills.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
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
		fmt.Fprintf(stderr, "nodepack: %v\nRun '%s --help' for usage.\n", err, cmd.CommandPath())
		return exitBadUsage
	default:
		fmt.Fprintf(stderr, "nodepack: %v\n", err)
		return exitBadInput
	}
}
