package autoscaler

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/informers"

	"github.com/nodepack/nodepack/binpack/provision"
)

// WatchCluster returns the cluster that [Run] gives its loop. It is kept current until the test ends.
func WatchCluster(t *testing.T, config Config) provision.Cluster {
	t.Helper()
	c := &cluster{Config: config, informers: informers.NewSharedInformerFactory(config.Client, 0)}
	t.Cleanup(c.informers.Shutdown)
	require.NoError(t, c.watch(t.Context(), func() {}))
	return c
}
