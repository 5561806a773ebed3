package command_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
)

// A prometheus is a real one on loopback, which takes samples of the past by remote write.
type prometheus struct {
	t       *testing.T
	address string
	last    scrape
}

// A scrape has a value for each series, by its labels in the wire format.
type scrape map[string]float64

func field(number protowire.Number, data []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), data)
}

func (s scrape) set(metric string, labels map[string]string, value float64) {
	labels = lo.Assign(labels, map[string]string{"__name__": metric, "job": "kube-state-metrics"})
	var series []byte
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		series = append(series, field(1, slices.Concat(field(1, []byte(name)), field(2, []byte(labels[name]))))...)
	}
	s[string(series)] = value
}

func startPrometheus(t *testing.T, config string) *prometheus {
	t.Helper()
	path, err := exec.LookPath("prometheus")
	if err != nil {
		t.Skip(err)
	}
	free := lo.Must(net.Listen("tcp", "127.0.0.1:0"))
	require.NoError(t, free.Close())
	p := &prometheus{t: t, address: "http://" + free.Addr().String()}
	server := exec.CommandContext(t.Context(), path, "--config.file", save(t, []byte(config)), "--storage.tsdb.path", t.TempDir(),
		"--web.listen-address", free.Addr().String(), "--web.enable-remote-write-receiver")
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // it has been killed by then
	require.Eventually(t, func() bool { return p.get("/-/ready") != nil }, 2*time.Minute, 100*time.Millisecond)
	return p
}

// get returns nil for any failure.
func (p *prometheus) get(path string) []byte {
	reply, err := http.Get(p.address + path)
	if err != nil {
		return nil
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	return lo.Ternary(reply.StatusCode == http.StatusOK, body, nil)
}

// write marks the series that have gone as stale, as a scrape does.
func (p *prometheus) write(at time.Time, next scrape) {
	const stale = 0x7ff0000000000002
	var request []byte
	for series := range lo.Assign(p.last, next) {
		value, present := next[series]
		sample := protowire.AppendFixed64(protowire.AppendTag(nil, 1, protowire.Fixed64Type), lo.Ternary(present, math.Float64bits(value), stale))
		sample = protowire.AppendVarint(protowire.AppendTag(sample, 2, protowire.VarintType), uint64(at.UnixMilli()))
		request = append(request, field(1, append([]byte(series), field(2, sample)...))...)
	}
	reply, err := http.Post(p.address+"/api/v1/write", "application/x-protobuf", bytes.NewReader(snappy.Encode(nil, request)))
	require.NoError(p.t, err)
	defer reply.Body.Close()
	require.Equal(p.t, http.StatusNoContent, reply.StatusCode, string(lo.Must(io.ReadAll(reply.Body))))
	p.last = next
}

func TestPrometheusTakesTheChartsAlerts(t *testing.T) {
	t.Parallel()
	p := startPrometheus(t, fmt.Sprintf("rule_files: [%q]", lo.Must(filepath.Abs("../beside/deploy/chart/alerts.yaml"))))
	var rules struct {
		Data struct {
			Groups []struct{ Rules []struct{ Name string } }
		}
	}
	require.NoError(t, json.Unmarshal(p.get("/api/v1/rules"), &rules))
	require.Len(t, rules.Data.Groups, 1)
	assert.Contains(t, rules.Data.Groups[0].Rules, struct{ Name string }{"NodepackHasNoLeader"})
}
