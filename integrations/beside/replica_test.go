package beside_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/integrations/beside"
)

// A replica is a running controller, with all that it has asked of the API server.
type replica struct {
	t       *testing.T
	address string
	stop    func()

	mutex sync.Mutex
	log   bytes.Buffer
	// writes holds what was written to, as in "POST nodeclaims", and forbidden what RBAC refused.
	writes, forbidden sets.Set[string]
}

func startReplica(t *testing.T, name string, config beside.Config) *replica {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	r := &replica{t: t, address: listener.Addr().String(), writes: sets.New[string](), forbidden: sets.New[string]()}
	config.Listener, config.LogHandler = listener, slog.NewTextHandler(r, nil)
	config.Kube.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{r, next} })

	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, beside.Run(ctx, config), name) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(func() {
		r.stop()
		assert.Empty(t, r.forbidden, "%s lacks rights", name)
		if log := r.logged(); t.Failed() {
			t.Logf("the log of %s ends:\n%s", name, log[max(0, len(log)-30_000):])
		}
	})
	return r
}

func (r *replica) Write(line []byte) (int, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.log.Write(line)
}

func (r *replica) logged() string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.log.String()
}

func (r *replica) written() []string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return sets.List(r.writes)
}

type recorder struct {
	*replica
	next http.RoundTripper
}

func (r recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if request.Method != http.MethodGet {
		r.writes.Insert(request.Method + " " + resourceOf(request.URL.Path))
	}
	if err == nil && response.StatusCode == http.StatusForbidden {
		r.forbidden.Insert(request.Method + " " + request.URL.Path)
	}
	return response, err
}

// resourceOf takes "/api/v1/namespaces/default/pods/web/eviction" to "pods/eviction".
func resourceOf(path string) string {
	_, path, _ = strings.Cut(path, "/v1/")
	parts := strings.Split(path, "/")
	if parts[0] == "namespaces" && len(parts) > 2 {
		parts = parts[2:]
	}
	return strings.Join(append(parts[:1:1], parts[min(2, len(parts)):]...), "/")
}

func (r *replica) get(path string) (status int, body string) {
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, "http://"+r.address+path, nil)
	require.NoError(r.t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(r.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	return response.StatusCode, string(text)
}

// metric sums the series of a name whose labels hold the given text.
func (r *replica) metric(name, labels string) (sum float64) {
	_, body := r.get("/metrics")
	for line := range strings.Lines(body) {
		series, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		if found, rest, _ := strings.Cut(series, "{"); found == "nodepack_"+name && strings.Contains(rest, labels) {
			value, err := strconv.ParseFloat(text, 64)
			require.NoError(r.t, err)
			sum += value
		}
	}
	return sum
}
