package examples_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/manifests"
)

func TestShop(t *testing.T) {
	in, err := manifests.Read([]string{"shop"}, manifests.Options{})
	require.NoError(t, err)
	assert.Empty(t, in.Warnings)
	assert.Len(t, in.Request.DaemonSets, 3)

	packer, err := binpack.New(in.Catalog, binpack.WithPools(in.Pools...))
	require.NoError(t, err)
	plan, err := packer.Pack(t.Context(), in.Request)
	require.NoError(t, err)
	assert.Equal(t, 200, plan.PodCount())
	assert.Empty(t, plan.Relaxed)
	assert.NoError(t, binpack.Verify(in.Catalog, in.Request, plan, binpack.WithPools(in.Pools...)))
}
