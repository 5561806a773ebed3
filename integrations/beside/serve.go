package beside

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// stuckAfter is far longer than the loop's sleep, a launch and a large plan together.
const stuckAfter = 10 * time.Minute

func (c *controller) serve(ctx context.Context) error {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(c.metrics.registry, promhttp.HandlerOpts{}))
	routes.Handle("GET /readyz", check("the cluster and the catalog have not been read yet", func() bool { return c.supply.Load() != nil }))
	routes.Handle("GET /healthz", check("the loop is stuck", func() bool {
		looked := c.looked.Load()
		return looked == 0 || time.Since(time.Unix(looked, 0)) < stuckAfter
	}))
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(c.Listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func check(fault string, passes func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !passes() {
			http.Error(w, fault, http.StatusServiceUnavailable)
		}
	}
}
