package acceptance

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var withoutProxy = flag.Bool("without-proxy", false, "also install straight from a git repository")

func TestInstallFromGit(t *testing.T) {
	if !*withoutProxy {
		t.Skip("it builds everything once more; pass -without-proxy")
	}
	installAndImport(newGitUser(t))
}

func TestInstallFromModuleZip(t *testing.T) {
	publisher := newGitUser(t)
	publisher.run("go mod download " + module + "@latest") // the go command makes the zip, by a proxy's rules
	u := newUser(t, proxyOf(publisher.cache))
	installAndImport(u)
	assert.NoDirExists(t, filepath.Join(u.cache, "cache", "vcs"))
}

func installAndImport(u *user) {
	t := u.t
	u.run("go install " + module + "/cmd/nodepack@latest")
	assert.Contains(t, u.run("nodepack --version"), "v0.1.0")
	require.NoError(t, os.CopyFS(filepath.Join(u.dir, "shop"), os.DirFS(filepath.Join(checkout, "examples", "shop"))))
	assert.Regexp(t, `200 pods on \d+ new nodes`, u.run("nodepack pack -f shop -o html"), "the page and the catalog are embedded")

	programs := 0
	for _, b := range blocks(page(t, readmePath)) {
		if b.language != "go" {
			continue
		}
		programs++
		u.dir = t.TempDir()
		u.write("main.go", b.text)
		u.run("go mod init example.invalid/app && go get " + module + "@latest")
		promised := regexp.MustCompile(`// Prints: (.*)`).FindStringSubmatch(b.text)
		require.NotNil(t, promised, `a program in the README needs a "// Prints:" comment`)
		assert.Equal(t, promised[1]+"\n", u.run("go run -mod=mod ."))
	}
	assert.Positive(t, programs)
}
