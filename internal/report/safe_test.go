package report

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nodepack/nodepack/binpack"
)

func TestSafe(t *testing.T) {
	for text, want := range map[string]string{
		`shop/"wéb" 名前 \n`: `shop/"wéb" 名前 \n`,
		"a\x1b[2Jb":        `a\x1b[2Jb`,
		"a\r\nb\t":         `a\r\nb\t`,
		"\u009b\u202e\x7f": `\u009b\u202e\x7f`,
		"\x9b":             `\x9b`,
	} {
		assert.Equal(t, want, Safe(text))
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const hostile = "</script><script>alert(1)</script>\"'\x1b[2J\u009b\u202e\x7f\r"
	r := emptyReport()
	pods := r.deploy(hostile, hostile, 3, "cpu", "1", hostile, "1")
	r.launch(hostile, 1, pods[:1])
	r.addDaemonSet(hostile)
	r.Plan.Packings[0].Pool, r.Plan.Packings[0].Zone, r.Plan.Prices = hostile, hostile, hostile
	r.Plan.Existing = []binpack.Assignment{{Node: hostile, Pods: pods[1:2]}}
	r.Plan.Unschedulable = []binpack.Unschedulable{{Pod: pods[2], Cause: hostile, Reason: hostile}}
	r.Plan.Relaxed = []binpack.Relaxation{{Pod: pods[0], Rule: hostile}}
	r.Today = &Today{Nodes: 2, Unpriced: []string{hostile}}
	explanation := &binpack.Explanation{Pod: hostile, Node: hostile, Steps: []binpack.Narrowing{{Rule: hostile}}, Suggestions: []string{hostile}}

	for name, write := range map[string]func(io.Writer) error{
		"table": r.WriteTable, "JSON": r.WriteJSON, "YAML": r.WriteYAML, "page": r.WriteHTML,
		"diff":        func(w io.Writer) error { return Compare(fileOf(shop()), fileOf(r)).WriteMarkdown(w) },
		"explanation": func(w io.Writer) error { return WriteExplanation(w, explanation) },
	} {
		out := written(t, write)
		assert.Contains(t, out, "alert(1)", name)
		assert.False(t, strings.ContainsAny(out, "\x1b\u009b\x7f\r"), name)
		if name != "YAML" { // whose encoder takes a direction override for printable
			assert.NotContains(t, out, "\u202e", name)
		}
	}
	assert.NotContains(t, written(t, r.WriteHTML), "<script>alert")
	assert.Equal(t, pods[:1], read(t, written(t, r.WriteJSON)).Order)
	assert.Equal(t, pods[:1], read(t, written(t, r.WriteYAML)).Order)
}
