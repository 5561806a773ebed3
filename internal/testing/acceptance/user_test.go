package acceptance

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module   = "github.com/nodepack/nodepack"
	checkout = "../../.."
)

// A user is a shell with its own folder, module cache and bin folder, and no network.
type user struct {
	t               *testing.T
	dir, cache, bin string
	env             []string
}

// newUser can download the modules that the checkout needs, and those in proxies.
func newUser(t *testing.T, proxies ...string) *user {
	t.Helper()
	if testing.Short() {
		t.Skip("builds nodepack outside the checkout")
	}
	for _, program := range []string{"git", "bash"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(err)
		}
	}
	developer := &user{t: t, dir: checkout, env: os.Environ()}
	developer.run("go mod download")
	proxies = append(proxies, proxyOf(strings.TrimSpace(developer.run("go env GOMODCACHE"))))

	u := &user{t: t, dir: t.TempDir(), cache: t.TempDir(), bin: t.TempDir()}
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "GIT_") { // in a hook, these would point git at the checkout
			u.env = append(u.env, variable)
		}
	}
	u.env = append(u.env,
		"GOMODCACHE="+u.cache, "GOBIN="+u.bin, "PATH="+u.bin+string(os.PathListSeparator)+os.Getenv("PATH"),
		"GOPROXY="+strings.Join(proxies, ","), "GONOPROXY=none", "GOSUMDB=off", "GOWORK=off", "GOTOOLCHAIN=local",
		"GOFLAGS=-modcacherw -trimpath", // the cache must be removable, and its place must not spoil the build cache
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	return u
}

// newGitUser gets nodepack's address served by a local repository of the working tree, with a release tagged.
func newGitUser(t *testing.T) *user {
	t.Helper()
	u := newUser(t)
	list := exec.Command("git", "-C", checkout, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	files, err := list.Output()
	if err != nil || len(files) == 0 {
		t.Skip("not in a git checkout")
	}
	origin := &user{t: t, dir: t.TempDir(), env: u.env}
	for name := range strings.SplitSeq(strings.TrimSuffix(string(files), "\x00"), "\x00") {
		data, err := os.ReadFile(filepath.Join(checkout, name))
		if !errors.Is(err, fs.ErrNotExist) {
			require.NoError(t, err)
			origin.write(name, string(data))
		}
	}
	origin.run("git init -q && git add . && git -c user.name=test -c user.email=test@example.invalid commit -q -m Release && git tag v0.1.0")
	u.getFrom(origin.dir)
	return u
}

// getFrom has a local repository serve nodepack's address.
func (u *user) getFrom(origin string) {
	u.env = append(u.env, "GONOPROXY="+module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url."+fileURL(origin)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
}

func fileURL(path string) string {
	return (&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String()
}

// proxyOf returns the part of a module cache that has a proxy's layout, zips included.
func proxyOf(cache string) string { return fileURL(filepath.Join(cache, "cache", "download")) }

// run returns the standard output of a shell command that must succeed.
func (u *user) run(command string) string {
	u.t.Helper()
	var stderr strings.Builder
	shell := exec.CommandContext(u.t.Context(), "bash", "-o", "pipefail", "-c", command)
	shell.Dir, shell.Env, shell.Stderr = u.dir, u.env, &stderr
	out, err := shell.Output()
	require.NoError(u.t, err, "%s\n%s", command, &stderr)
	return string(out)
}

func (u *user) write(name, text string) {
	u.t.Helper()
	path := filepath.Join(u.dir, name)
	require.NoError(u.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(u.t, os.WriteFile(path, []byte(text), 0o644))
}
