package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLog(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	for line := range strings.Lines(out.String()) {
		assert.Regexp(t, ` commit=\w+ provisioner=default `, line)
	}

	packings := regexp.MustCompile(`msg="Computed packing of (.*?) with instance type option\(s\) \[(.*?)\]"`).FindAllStringSubmatch(out.String(), -1)
	require.Len(t, packings, 2, out.String())
	assert.Equal(t, []string{"15 nodes for 1905 pod(s)", "c6i.32xlarge m6i.32xlarge"}, packings[0][1:])
	assert.Equal(t, "1 nodes for 95 pod(s)", packings[1][1])
	assert.Len(t, strings.Fields(packings[1][2]), 20)
}
