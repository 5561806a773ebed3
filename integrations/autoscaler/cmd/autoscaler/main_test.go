package main

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/integrations/autoscaler/autoscalertest"
	"github.com/nodepack/nodepack/integrations/controlplane"
)

func TestRunsUntilInterrupted(t *testing.T) {
	ctx, interrupt := context.WithTimeout(t.Context(), 5*time.Minute)
	defer interrupt()
	var log autoscalertest.Log
	go func() {
		for ctx.Err() == nil && len(log.Find("Bound")) == 0 {
			time.Sleep(100 * time.Millisecond)
		}
		interrupt()
	}()

	var out strings.Builder
	err := run(ctx, settings{replicas: 10}, &out, log.Handler())
	if errors.Is(err, controlplane.ErrNotInstalled) {
		t.Skip(err)
	}
	require.NoError(t, err)
	assert.Contains(t, out.String(), "export KUBECONFIG=")
	assert.NotEmpty(t, log.Find("Bound"))
	assert.NotEmpty(t, log.Find("Stopped provisioning loop"))
}
