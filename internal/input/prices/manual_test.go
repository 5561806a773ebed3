package prices_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/prices"
)

func TestTheManualsFilesAreRead(t *testing.T) {
	page, err := os.ReadFile("../../../docs/catalogs.md")
	require.NoError(t, err)
	firstBlock := func(language string) string {
		_, rest, _ := strings.Cut(string(page), "```"+language+"\n")
		block, _, _ := strings.Cut(rest, "```")
		return block
	}

	catalog, err := instancetype.Read(strings.NewReader(firstBlock("yaml")))
	require.NoError(t, err)
	assert.Len(t, catalog.InstanceTypes, 2)

	types, warnings := imported(t, prices.Options{}, firstBlock("csv"))
	assert.Empty(t, warnings)
	assert.Equal(t, "cpu=64-500m memory=512Gi-4Gi", resources(types["r650"]))
	assert.Equal(t, []string{"on-demand 1.25"}, offerings(types["r650"]))
}
