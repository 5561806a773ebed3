package history

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/input/decode"
)

const (
	maxFileBytes = 1 << 30
	// maxSamples is a month of 2,500 series, at one a minute.
	maxSamples = 110_000_000
)

// A History is the replies that have been read so far. The zero value has none.
type History struct {
	// series is by metric, and then by identity.
	series  map[string]map[string]*series
	samples int
	// unknown names the metrics that were passed over.
	unknown sets.Set[string]
}

type series struct {
	labels  map[string]string
	samples []sample
}

// A sample's time is in Unix seconds.
type sample struct {
	at    int64
	value float64
}

// UnmarshalJSON reads [time, "value"].
func (s *sample) UnmarshalJSON(text []byte) error {
	at, value, _ := bytes.Cut(bytes.Trim(text, "[] \t\r\n"), []byte(","))
	seconds, timeErr := strconv.ParseFloat(string(bytes.TrimSpace(at)), 64)
	number, valueErr := strconv.ParseFloat(string(bytes.Trim(value, "\" \t\r\n")), 64)
	if timeErr != nil || valueErr != nil || !(0 < seconds && seconds < 1e10) {
		return fmt.Errorf("values: %.40s is not a time in seconds and a number", text)
	}
	s.at, s.value = int64(seconds), number
	return nil
}

type result struct {
	Metric map[string]string
	Values []sample
}

// A reply is that of Prometheus's HTTP API. promtool prints only its list of results.
type reply struct {
	Status, Error string
	Warnings      []string
	Data          struct {
		ResultType string
		Result     []result
	}
}

// Read adds the replies in a file. The caller adds its name to an error.
func (h *History) Read(r io.Reader) error {
	data, err := decode.Text(r, maxFileBytes)
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return errors.New("is empty; did the query fail?")
	}
	for decoder := json.NewDecoder(bytes.NewReader(data)); decoder.More(); {
		var next reply
		if bytes.HasPrefix(bytes.TrimSpace(data[decoder.InputOffset():]), []byte("[")) {
			next.Status, next.Data.ResultType, err = "success", "matrix", decoder.Decode(&next.Data.Result)
		} else {
			err = decoder.Decode(&next)
		}
		switch {
		case err != nil:
			return fmt.Errorf("is not the reply to a range query: %w", decode.Describe(err, data))
		case next.Status == "error":
			return fmt.Errorf("the query failed: %.300q", next.Error)
		case next.Status != "success" || next.Data.ResultType != "matrix":
			return errors.New("is not the reply to a range query; nodepack replay --queries prints those that are needed")
		case len(next.Warnings) > 0:
			return fmt.Errorf("the reply may lack data, so ask again: %.300q", next.Warnings[0])
		}
		for i, found := range next.Data.Result {
			if err := h.add(found); err != nil {
				return fmt.Errorf("result[%d]: %w", i, err)
			}
		}
	}
	return nil
}

func (h *History) add(found result) error {
	if h.series == nil {
		h.series, h.unknown = map[string]map[string]*series{}, sets.New[string]()
	}
	metric := found.Metric["__name__"]
	keys, known := identities[metric]
	if !known {
		h.unknown.Insert(cmp.Or(metric, "a series with no name"))
		return nil
	}
	if h.samples += len(found.Values); h.samples > maxSamples {
		return fmt.Errorf("the history has more than the limit of %d samples; take fewer days", maxSamples)
	}
	for _, s := range found.Values {
		if !(0 <= s.value && s.value < 1e18) {
			return fmt.Errorf("%s: %v is no count, time or request", metric, s.value)
		}
	}
	if h.series[metric] == nil {
		h.series[metric] = map[string]*series{}
	}
	labels := lo.PickByKeys(found.Metric, keys)
	identity := fmt.Sprintf("%q", lo.Map(keys, func(key string, _ int) string { return labels[key] }))
	s := cmp.Or(h.series[metric][identity], &series{labels: labels})
	if s.samples = append(s.samples, found.Values...); len(s.samples) > 0 {
		h.series[metric][identity] = s
	}
	return nil
}

// all returns a metric's series in the order of their labels, each with one sample for each time, the highest.
func (h *History) all(metric string) []*series {
	return lo.Map(slices.Sorted(maps.Keys(h.series[metric])), func(identity string, _ int) *series {
		s := h.series[metric][identity]
		slices.SortFunc(s.samples, func(a, b sample) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(b.value, a.value)) })
		s.samples = slices.CompactFunc(s.samples, func(a, b sample) bool { return a.at == b.at })
		return s
	})
}

func (s *series) last() sample { return s.samples[len(s.samples)-1] }

func (s *series) highest() float64 {
	return slices.MaxFunc(s.samples, func(a, b sample) int { return cmp.Compare(a.value, b.value) }).value
}

// A timeline is the times at which Prometheus had samples of the workloads.
type timeline struct {
	times []int64
	// step is the usual time between two.
	step int64
}

func (h *History) timeline() (timeline, error) {
	seen, gaps := sets.New[int64](), map[int64]int{}
	for _, s := range slices.Concat(h.all(deploymentReplicas), h.all(statefulSetReplicas), h.all(nodeCreated), h.all(jobStart)) {
		for i, next := range s.samples {
			if seen.Insert(next.at); i > 0 {
				gaps[next.at-s.samples[i-1].at]++
			}
		}
	}
	t := timeline{times: sets.List(seen)}
	for _, gap := range slices.Sorted(maps.Keys(gaps)) {
		t.step = lo.Ternary(gaps[gap] > gaps[t.step], gap, t.step)
	}
	switch {
	case len(h.series[deploymentReplicas])+len(h.series[statefulSetReplicas])+len(h.series[jobStart]) == 0:
		return t, fmt.Errorf("the history has no samples of %s; does that Prometheus scrape kube-state-metrics?", deploymentReplicas)
	case t.step == 0 || t.until()-t.from() < 10*60:
		return t, errors.New("the history covers less than ten minutes")
	case t.until()-t.from() > int64(Longest.Seconds()):
		return t, fmt.Errorf("the history runs from %s to %s, which is past the limit of 30 days", dateOf(t.from()), dateOf(t.until()))
	}
	return t, nil
}

func dateOf(at int64) string { return time.Unix(at, 0).UTC().Format(time.DateOnly) }

func (t timeline) from() int64  { return t.times[0] }
func (t timeline) until() int64 { return t.times[len(t.times)-1] }

// gaps sums the time for which there are no samples at all.
func (t timeline) gaps() (seconds int64) {
	for i := range t.times[1:] {
		seconds += max(0, t.times[i+1]-t.times[i]-t.step)
	}
	return seconds
}

// isGone reports whether others were sampled for a good while between two samples of a series. A gap in all of them ends nothing.
func (t timeline) isGone(after, before int64) bool {
	const patience = 10 * 60
	first, _ := slices.BinarySearch(t.times, after+1)
	end, _ := slices.BinarySearch(t.times, before)
	return int64(end-first)*t.step > patience
}

// endOf returns when a series is likely to have ended.
func (t timeline) endOf(s *series) int64 { return min(s.last().at+t.step/2, t.until()) }

// startOf returns when a sample is likely to have become true.
func (t timeline) startOf(s sample) int64 { return max(s.at-t.step/2, t.from()) }
