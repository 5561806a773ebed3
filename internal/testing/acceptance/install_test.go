package acceptance

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/samber/lo"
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

// A user's go command does not follow the replace in integrations/go.mod, so the commit that it requires must serve.
func TestGetOnePackageOfIntegrations(t *testing.T) {
	if !*withoutProxy {
		t.Skip("it builds client-go; pass -without-proxy")
	}
	required := regexp.MustCompile(module + ` v0\.0\.0-\d+-(\w+)`).FindStringSubmatch(page(t, checkout+"/integrations/go.mod"))
	require.NotNil(t, required)
	require.NotEqual(t, "000000000000", required[1])
	if exec.Command("git", "-C", checkout, "merge-base", "--is-ancestor", required[1], "HEAD").Run() != nil {
		t.Skip("this clone's history lacks the required commit")
	}
	u, origin := newUser(t), t.TempDir()
	(&user{t: t, dir: checkout, env: os.Environ()}).run("go -C integrations list -deps ./kubeact")
	u.run("git clone -q --bare '" + lo.Must(filepath.Abs(checkout)) + "' " + origin + " && git -C " + origin + " branch -f tested HEAD")
	u.getFrom(origin)
	u.write("main.go", `package main; import _ "`+module+`/integrations/kubeact"; func main() {}`)
	u.run("go mod init example.invalid/app && go get " + module + "/integrations/kubeact@tested && go vet .")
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
