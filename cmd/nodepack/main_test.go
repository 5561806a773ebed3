package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type outcome struct {
	status         int
	stdout, stderr string
}

func nodepackContext(ctx context.Context, stdin string, args ...string) outcome {
	var stdout, stderr bytes.Buffer
	status := run(ctx, args, strings.NewReader(stdin), &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

// onTwoTypes runs a command on manifests, with a catalog of 2 cores at price 1 and 8 cores at price 5.
func onTwoTypes(t *testing.T, manifests string, args ...string) outcome {
	t.Helper()
	return nodepackContext(t.Context(), manifests, append(args, "-f", "-", "--catalog", "testdata/two-types.json")...)
}

func deploymentYAML(name string, replicas int, cpu string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %q, namespace: shop}
spec:
  replicas: %d
  template: {spec: {containers: [{name: app, resources: {requests: {cpu: %s}}}]}}
`, name, replicas, cpu)
}

func tempFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

type logRecord struct {
	Level, Msg, Event, Error string
	Duration                 int64
}

func logRecords(t *testing.T, stderr string) (records []logRecord) {
	t.Helper()
	for line := range strings.Lines(stderr) {
		var record logRecord
		require.NoError(t, json.Unmarshal([]byte(line), &record), line)
		require.NotEmpty(t, record.Event, line)
		records = append(records, record)
	}
	return records
}

func TestBadUsage(t *testing.T) {
	for line, want := range map[string]string{
		"pak":                        "Did you mean this?",
		"pack":                       `"filename" not set`,
		"pack -f - extra":            `"extra"`,
		"pack -f - --nope":           "unknown flag",
		"pack -f - --effort max":     "must be one of fast, default, thorough",
		"pack -f - -o xml":           "must be one of table, json, yaml, html",
		"pack -f - --max-options 0":  "at least 1",
		"pack -f - --min-options -1": "negative",
		"pack -f - --timeout -1s":    "negative",
		"pack -f - --catalog=":       "--catalog is empty",
		"explain -f -":               "accepts 1 arg",
		"verify - -f -":              "standard input",
		"diff - -":                   "standard input",
	} {
		got := nodepackContext(t.Context(), "", strings.Fields(line)...)
		assert.Equal(t, exitBadUsage, got.status, line)
		assert.Contains(t, got.stderr, want, line)
		assert.Empty(t, got.stdout, line)
	}
}

func TestBadInput(t *testing.T) {
	bad := deploymentYAML("web", 1, "lots")
	got := onTwoTypes(t, bad, "pack")
	assert.Equal(t, outcome{exitBadInput, "", "nodepack: standard input:2: Deployment shop/web: " +
		`spec.template.spec.containers[0].resources.requests.cpu: "lots" is not a quantity such as 500m, 2 or 1.5Gi` + "\n"}, got)

	got = onTwoTypes(t, bad, "pack", "--log-format", "json")
	assert.Equal(t, exitBadInput, got.status)
	records := logRecords(t, got.stderr)
	require.Len(t, records, 1)
	assert.Contains(t, records[0].Error, "standard input:2")

	catalog := tempFile(t, "{")
	got = nodepackContext(t.Context(), "", "pack", "-f", "-", "--catalog", catalog)
	assert.Equal(t, exitBadInput, got.status)
	assert.Contains(t, got.stderr, catalog)
}

func TestManners(t *testing.T) {
	stdout := func(args ...string) string {
		got := nodepackContext(t.Context(), "", args...)
		assert.Equal(t, exitOK, got.status, args)
		return got.stdout
	}
	assert.Contains(t, stdout("--version"), "nodepack version ")
	assert.Contains(t, stdout("completion", "bash"), "__start_nodepack")
	assert.Contains(t, stdout("__complete", "pack", "--effort", ""), "fast\ndefault\nthorough\n")
	for _, name := range []string{"pack", "explain", "verify", "diff"} {
		assert.Contains(t, stdout(name, "--help"), "Examples:", name)
	}
}
