package acceptance

import (
	"cmp"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the output that the README shows")

const (
	readmePath = checkout + "/README.md"
	updateHint = "if the change is meant, run: go test ./internal/testing/acceptance -run READMECommands -update"
	// ellipsis ends a paragraph of output that is cut short.
	ellipsis = "..."
)

func page(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

type block struct{ language, text string }

func blocks(text string) []block {
	var blocks []block
	for _, match := range regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, block{match[1], match[2]})
	}
	return blocks
}

// TestREADMECommands runs the README from top to bottom in an empty folder. In an sh block each line is a command.
// A console block is one command and its output. The install tests run the go blocks.
func TestREADMECommands(t *testing.T) {
	u := newGitUser(t)
	outputs := 0
	for _, b := range blocks(page(t, readmePath)) {
		switch b.language {
		case "sh":
			for command := range strings.Lines(b.text) {
				if strings.HasPrefix(command, "go test ") { // it would start this test again
					continue
				}
				lines := strings.Split(strings.TrimSpace(u.run("set -e\n"+command+"pwd")), "\n")
				u.dir = lines[len(lines)-1]
			}
		case "console":
			outputs++
			command, shown, _ := strings.Cut(b.text, "\n")
			got := excerpt(t, u.run(strings.TrimPrefix(command, "$ ")), shown)
			if *update {
				require.NoError(t, os.WriteFile(readmePath, []byte(strings.Replace(page(t, readmePath), b.text, command+"\n"+got, 1)), 0o644))
				continue
			}
			assert.Equal(t, shown, got, updateHint)
		}
	}
	assert.Positive(t, outputs)
}

// excerpt returns the paragraphs of output that begin with the same words as those of shown.
func excerpt(t *testing.T, output, shown string) string {
	t.Helper()
	split := func(text string) []string { return strings.Split(strings.TrimRight(text, "\n"), "\n\n") }
	paragraphs, rest := split(shown), split(output)
	for i, paragraph := range paragraphs {
		at := slices.IndexFunc(rest, func(candidate string) bool { return firstWord(candidate) == firstWord(paragraph) })
		require.GreaterOrEqual(t, at, 0, "the output has no paragraph like\n%s\n\nIt is:\n%s", paragraph, output)
		paragraphs[i], rest = rest[at], rest[at+1:]
		if head, cut := strings.CutSuffix(paragraph, "\n"+ellipsis); cut {
			lines := strings.Split(paragraphs[i], "\n")
			paragraphs[i] = strings.Join(append(lines[:min(len(lines), strings.Count(head, "\n")+1)], ellipsis), "\n")
		}
	}
	return strings.Join(paragraphs, "\n\n") + "\n"
}

func firstWord(text string) string {
	word, _, _ := strings.Cut(strings.TrimSpace(text), " ")
	return word
}

func TestLinksLeadToFilesAndHeadings(t *testing.T) {
	pages, err := filepath.Glob(checkout + "/docs/*.md")
	require.NoError(t, err)
	for _, path := range append(pages, readmePath, checkout+"/CHANGELOG.md", checkout+"/CONTRIBUTING.md") {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(page(t, path), -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(link[1], filepath.Base(path)))
			if _, err := os.Stat(target); assert.NoError(t, err, path) && link[2] != "" {
				assert.Contains(t, anchors(page(t, target)), link[2], "%s links to %s", path, link[0])
			}
		}
	}
}

// anchors returns those that GitHub gives to the headings.
func anchors(text string) (names []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.+)$`).FindAllStringSubmatch(text, -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}
