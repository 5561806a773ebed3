package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestShowsAGoodRoundAndAFailedOne(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	assert.Regexp(t, "(?s)"+strings.Join([]string{
		"Starting provisioning loop", "Waiting to batch additional pods", "Found 200 provisionable pods", "Computed packing of",
		"Launched instance", "Waiting for node to report ready", "Node is ready", "Watching for pod events",
		"Failed provisioning", "request limit exceeded", "Watching for pod events",
		"Trying again", "Node is ready", "Watching for pod events",
	}, ".*"), out.String())
	assert.Equal(t, 3, strings.Count(out.String(), "Watching for pod events"))
}
