package provision_test

import (
	_ "embed" // the released records
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// releasedRecords has a line for each released event: its name, then the keys that every record of it has.
//
//go:embed testdata/released-records.txt
var releasedRecords string

func (j *journal) assertKeepsReleasedKeys(t *testing.T) {
	t.Helper()
	keys := map[string][]string{}
	for line := range strings.Lines(releasedRecords) {
		words := strings.Fields(line)
		keys[words[0]] = words[1:]
	}
	for _, r := range j.find("") {
		for _, key := range keys[r.attrs["event"].String()] {
			require.Contains(t, r.attrs, key, "%q has lost a released key", r.message)
		}
	}
}
