package peer

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"testing/synctest"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodepack/nodepack/binpack/simulate"
)

// childVariable is set in the environment of a process that is to play one day.
const childVariable = "NODEPACK_COMPARE_CHILD"

// Play returns the report of a day under Karpenter, which is not the same from run to run.
//
// It runs this program again, whose main function must begin with [ServeChild]. Only a test can have virtual time,
// and it cannot end while goroutines that Karpenter never stops are alive.
func Play(ctx context.Context, day Day) (*simulate.Report, error) {
	if err := day.Validate(); err != nil {
		return nil, err
	}
	input, err := json.Marshal(day)
	if err != nil {
		return nil, err
	}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	child := exec.CommandContext(ctx, program)
	// Karpenter makes much garbage on a small heap, and its goroutines hand over faster on one thread.
	child.Env = append(os.Environ(), childVariable+"=1", "GOGC=800", "GOMAXPROCS=1")
	child.Stdin, child.Stderr = bytes.NewReader(input), os.Stderr
	output, err := child.Output()
	if err != nil {
		return nil, fmt.Errorf("running Karpenter: %w", err)
	}
	report := &simulate.Report{}
	return report, json.Unmarshal(output, report)
}

// ServeChild plays a day and exits if [Play] started this process. Otherwise it returns at once.
func ServeChild() {
	if os.Getenv(childVariable) == "" {
		return
	}
	inBubble := func(t *testing.T) {
		if err := serve(t.Context()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	test := testing.InternalTest{Name: "Day", F: func(t *testing.T) { synctest.Test(t, inBubble) }}
	testing.Main(regexp.MatchString, []testing.InternalTest{test}, nil, nil)
}

func serve(ctx context.Context) error {
	var day Day
	if err := json.NewDecoder(os.Stdin).Decode(&day); err != nil {
		return err
	}
	logger := logr.Discard()
	if day.Log {
		logger = logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil))
	}
	log.SetLogger(logger)
	report, err := day.play(logr.NewContext(ctx, logger))
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(report)
}
