package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestExplainCommand(t *testing.T) {
	input := deploymentYAML("web", 2, "1") + deploymentYAML("huge", 1, "9") + strings.Replace(deploymentYAML("web", 1, "1"), "shop", "test", 1)
	for query, want := range map[string]struct {
		status int
		text   string
	}{
		"shop/web-0": {exitOK, "small"},
		"web-1":      {exitOK, "shop/web-1"},
		"test/web":   {exitOK, "test/web-0"},
		"huge":       {exitUnschedulable, "cpu"},
		"web":        {exitBadInput, "name one of shop/web-0, test/web-0"},
		"wbe":        {exitBadInput, `no pod or workload is named "wbe"`},
	} {
		got := onTwoTypes(t, input, "explain", query, "--log-level", "error")
		assert.Equal(t, want.status, got.status, query)
		assert.Contains(t, got.stdout+got.stderr, want.text, query)
	}
}

func TestVerifyCommand(t *testing.T) {
	plan := tempFile(t, onTwoTypes(t, deploymentYAML("web", 4, "1"), "pack", "-o", "json").stdout)
	assert.Equal(t, outcome{exitOK, "The plan is valid: 4 pod(s) placed, 2 new node(s), 0 pod(s) left out\n", ""},
		onTwoTypes(t, deploymentYAML("web", 4, "1"), "verify", plan))

	grown := onTwoTypes(t, deploymentYAML("web", 4, "2"), "verify", plan)
	assert.Equal(t, exitBadInput, grown.status)
	assert.Contains(t, grown.stderr, "cpu")
}

func TestDiffCommand(t *testing.T) {
	web := deploymentYAML("web", 2, "1")
	before := tempFile(t, onTwoTypes(t, web, "pack", "-o", "yaml").stdout)
	after := onTwoTypes(t, web+deploymentYAML("search", 2, "2"), "pack", "-o", "json").stdout
	got := nodepackContext(t.Context(), after, "diff", before, "-")
	assert.Equal(t, exitOK, got.status)
	assert.Contains(t, got.stdout, "search")

	notAPlan := tempFile(t, web)
	got = nodepackContext(t.Context(), after, "diff", notAPlan, "-")
	assert.Equal(t, exitBadInput, got.status)
	assert.Contains(t, got.stderr, notAPlan)
}
