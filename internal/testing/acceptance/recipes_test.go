package acceptance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestRecipes runs each sh block of the page as a script, in a folder that has the examples.
func TestRecipes(t *testing.T) {
	u := newUser(t)
	(&user{t: t, dir: checkout, env: append(os.Environ(), "GOBIN="+u.bin)}).run("go install ./cmd/nodepack")
	require.NoError(t, os.CopyFS(filepath.Join(u.dir, "examples"), os.DirFS(filepath.Join(checkout, "examples"))))
	var output strings.Builder
	for _, b := range blocks(page(t, checkout+"/docs/recipes.md")) {
		if b.language == "sh" {
			output.WriteString(u.run("set -e\n" + b.text))
		}
	}
	for _, want := range []string{`Saving +\d`, `Step 1 `, `Plain .* adds \d`, `(medium|large) +default +north`} {
		assert.Regexp(t, want, output.String())
	}
	assert.Contains(t, u.run("cat comment.md"), "Cost rises by")
	assert.Contains(t, u.run("cat diff.json"), `"percent"`)
}
