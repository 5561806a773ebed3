package command_test

import (
	"bytes"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/instancetype"
)

var program string

func TestMain(m *testing.M) {
	dir := lo.Must(os.MkdirTemp("", "nodepack"))
	defer os.RemoveAll(dir)
	program = filepath.Join(dir, "nodepack")
	if out, err := exec.Command("go", "-C", "../..", "build", "-o", program, "./cmd/nodepack").CombinedOutput(); err != nil {
		log.Panicf("%v: %s", err, out)
	}
	m.Run()
}

func nodepack(t *testing.T, args ...string) []byte {
	t.Helper()
	var complaints strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stderr = &complaints
	out, err := command.Output()
	require.NoError(t, err, complaints.String())
	return out
}

func save(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.json")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func saveCatalog(t *testing.T, catalog *instancetype.Catalog) string {
	t.Helper()
	var file bytes.Buffer
	require.NoError(t, catalog.Write(&file))
	return save(t, file.Bytes())
}
