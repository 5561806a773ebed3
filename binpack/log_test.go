package binpack_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

type loggedRecord struct {
	ctx     context.Context
	level   slog.Level
	message string
	attrs   map[string]slog.Value
}

func (r loggedRecord) count(key string) int   { return int(r.attrs[key].Int64()) }
func (r loggedRecord) text(key string) string { return r.attrs[key].String() }

// A recorder is a handler that keeps its records, and those of the handlers derived from it.
type recorder struct {
	*recording
	attrs []slog.Attr
}

type recording struct {
	level    slog.Level
	onRecord func()
	mutex    sync.Mutex
	records  []loggedRecord
}

func newRecorder(level slog.Level) recorder {
	return recorder{recording: &recording{level: level, onRecord: func() {}}}
}

func (r recorder) Enabled(_ context.Context, level slog.Level) bool { return level >= r.level }
func (r recorder) WithGroup(string) slog.Handler                    { return r }

func (r recorder) WithAttrs(attrs []slog.Attr) slog.Handler {
	return recorder{r.recording, slices.Concat(r.attrs, attrs)}
}

func (r recorder) Handle(ctx context.Context, record slog.Record) error {
	logged := loggedRecord{ctx, record.Level, record.Message, map[string]slog.Value{}}
	record.AddAttrs(r.attrs...)
	for attr := range record.Attrs {
		logged.attrs[attr.Key] = attr.Value
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.records = append(r.records, logged)
	r.onRecord()
	return nil
}

func (r recorder) of(event string) []loggedRecord {
	return slices.DeleteFunc(slices.Clone(r.records), func(record loggedRecord) bool { return record.text("event") != event })
}

func (r recorder) messages() []string {
	var messages []string
	for _, record := range r.records {
		messages = append(messages, record.level.String()+" "+record.message)
	}
	return messages
}

func TestLoggedCountsAddUpToThePlan(t *testing.T) {
	for seed := range uint64(60) {
		s, log := scenario.Generate(seed, 20), newRecorder(slog.LevelInfo)
		plan, err := fastPacker(t, s.Catalog, s.Options(binpack.WithLogHandler(log))...).Pack(t.Context(), s.Request)
		require.NoError(t, err)

		nodes, pods, left, cost := 0, 0, 0, 0.0
		require.Len(t, log.of("packingComputed"), len(plan.Packings))
		for i, record := range log.of("packingComputed") {
			packing := plan.Packings[i]
			require.Equal(t, fmt.Sprintf("Computed packing of %d nodes for %d pod(s) with instance type option(s) [%s]",
				packing.NodeCount(), packing.PodCount(), strings.Join(optionsOf(packing), " ")), record.message)
			require.Equal(t, []string{packing.Pool, packing.Zone, packing.CapacityType}, []string{record.text("pool"), record.text("zone"), record.text("capacityType")})
			nodes, pods, cost = nodes+record.count("nodes"), pods+record.count("pods"), cost+record.attrs["cost"].Float64()
		}
		for _, record := range log.of("podsUnschedulable") {
			left += record.count("pods")
		}
		want, last := []int{plan.NodeCount(), plan.PodCount(), len(plan.Unschedulable)}, log.records[len(log.records)-1]
		require.Equal(t, want, []int{nodes, pods, left}, "seed %d", seed)
		require.Equal(t, want, []int{last.count("nodes"), last.count("pods"), last.count("unschedulable")}, "seed %d", seed)
		require.Equal(t, log.of("podsFound")[0].count("pods"), pods+left+last.count("podsOnExistingNodes"), "seed %d", seed)
		require.InDelta(t, plan.Cost, cost, 1e-9)
		require.Equal(t, []float64{plan.Cost, plan.LowerBound}, []float64{last.attrs["cost"].Float64(), last.attrs["lowerBound"].Float64()})
	}
}

func TestInfoLogTellsTheWholeCall(t *testing.T) {
	log := newRecorder(slog.LevelInfo)
	validPlan(t, threeSizes(), binpack.Request{Pods: slices.Concat(podsOf("web", 18, "1", selecting(corev1.LabelTopologyZone, "b")), podsOf("huge", 2, "9"))},
		binpack.WithLogHandler(log))
	assert.Equal(t, []string{
		"INFO Prepared catalog",
		"INFO Found 20 provisionable pods",
		"INFO Computed packing of 2 nodes for 16 pod(s) with instance type option(s) [large]",
		"INFO Computed packing of 1 nodes for 2 pod(s) with instance type option(s) [small medium large]",
		"WARN Could not place 2 pod(s)",
		"INFO Finished packing",
	}, log.messages())
	prepared := log.records[0]
	assert.Equal(t, []int{3, 1}, []int{prepared.count("instanceTypes"), prepared.count("pools")})
	assert.Equal(t, slog.KindDuration, prepared.attrs["duration"].Kind())
	assert.Equal(t, slog.KindDuration, log.records[5].attrs["duration"].Kind())
	assert.NotContains(t, log.records[5].attrs, "error")
}

func TestLogWarnsOnceForEachCause(t *testing.T) {
	pods := slices.Concat(podsOf("lost", 5, "1", selecting("disk", "ssd")), podsOf("vast", 2, "99"))
	for i := range 50 {
		pods = append(pods, podsOf(fmt.Sprint("huge", i), 1, fmt.Sprint(10+i))...)
	}
	log := newRecorder(slog.LevelWarn)
	validPlan(t, threeSizes(), binpack.Request{Pods: pods}, binpack.WithLogHandler(log))

	require.Equal(t, []string{"WARN Could not place 5 pod(s)", "WARN Could not place 52 pod(s)"}, log.messages())
	lost, huge := log.records[0], log.records[1]
	assert.Equal(t, "NodeSelector", lost.text("cause"))
	assert.Equal(t, "no pool or node matches its node selector disk=ssd (none has the label disk)", lost.text("reason"))
	assert.Equal(t, []string{"default/lost-0", "default/lost-1", "default/lost-2"}, lost.attrs["examples"].Any())
	assert.Equal(t, "Resources", huge.text("cause"))
	assert.Regexp(t, `^for 2, it asks for cpu 99,.*; for 1, it asks for cpu 10,.*; for 1, it asks for cpu 11,.*; for 48, other reasons of this kind$`, huge.text("reason"))
}

func TestLogFinishesAfterAFailure(t *testing.T) {
	log := newRecorder(slog.LevelInfo)
	_, err := fastPacker(t, threeSizes(), binpack.WithLogHandler(log)).Pack(t.Context(), binpack.Request{Pods: []*corev1.Pod{nil}})
	require.Error(t, err)
	require.Equal(t, []string{"INFO Prepared catalog", "INFO Finished packing"}, log.messages())
	assert.Equal(t, err.Error(), log.records[1].text("error"))
	assert.Zero(t, log.records[1].count("nodes"))
}

func TestLogRecordsCarryTheCallsContextAndAttributes(t *testing.T) {
	type traceKey struct{}
	log := newRecorder(slog.LevelDebug)
	packer := fastPacker(t, threeSizes(), binpack.WithLogHandler(log))
	req := binpack.Request{Pods: slices.Concat(podsOf("web", 2, "1"), podsOf("huge", 1, "9")), LogAttrs: []slog.Attr{slog.Int("round", 7)}}
	log.records = nil
	_, err := packer.Pack(context.WithValue(t.Context(), traceKey{}, "trace"), req)
	require.NoError(t, err)
	require.NotEmpty(t, log.records)
	for _, record := range log.records {
		assert.Equal(t, "trace", record.ctx.Value(traceKey{}), record.message)
		assert.Equal(t, 7, record.count("round"), record.message)
		assert.Contains(t, record.attrs, "event", record.message)
	}

	_, err = packer.Pack(t.Context(), binpack.Request{})
	require.NoError(t, err)
	assert.NotContains(t, log.records[len(log.records)-1].attrs, "round", "the attributes are for one call")
}

func TestPackerWithoutAHandlerIsSilent(t *testing.T) {
	log := newRecorder(slog.LevelDebug)
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(log))
	validPlan(t, threeSizes(), binpack.Request{Pods: podsOf("huge", 1, "9")})
	assert.Empty(t, log.records)
}

func TestDebugLogHasPhasesRelaxedRulesAndTypesRuledOut(t *testing.T) {
	catalog := catalogOf(typeOf("tiny", 1, 0.05), typeOf("small", 2, 0.1), typeOf("dear", 2, 0.2), typeOf("gone", 4, 0.1), typeOf("banned", 4, 0.1))
	pool := constraints.Pool{Name: "default", Requirements: oneOf(corev1.LabelInstanceTypeStable, "tiny", "small", "dear", "gone")}
	log := newRecorder(slog.LevelDebug)
	validPlan(t, catalog, binpack.Request{Pods: podsOf("web", 1, "2", preferring(1, "disk", "ssd")), Unavailable: []binpack.OfferingKey{{InstanceType: "gone"}}},
		binpack.WithPools(pool), binpack.WithLogHandler(log))

	var phases []string
	for _, record := range log.of("phaseFinished") {
		phases = append(phases, record.text("phase"))
	}
	assert.Equal(t, []string{"compile", "solve", "expand"}, phases)
	ruledOut := map[string]string{}
	for _, record := range log.of("instanceTypeRuledOut") {
		ruledOut[record.text("instanceType")] = record.text("reason")
	}
	assert.Equal(t, map[string]string{
		"banned": "no pool allows it", "gone": "it is unavailable",
		"tiny": "it is too small for any pod beside the DaemonSets", "dear": "another that costs no more holds all that it could",
	}, ruledOut)
	require.Len(t, log.of("ruleRelaxed"), 1)
	assert.Equal(t, "preferred node affinity disk In [ssd]", log.of("ruleRelaxed")[0].text("reason"))
}
