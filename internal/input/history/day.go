package history

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/internal/input/manifest"
)

// leadIn lets the simulated cluster settle before the history begins.
const leadIn = 3600

// A Play is a history as the simulator is to play it, and what really happened.
type Play struct {
	Day simulate.Day
	Facts
}

// Facts are what a history tells, and how far it was understood.
type Facts struct {
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	// Step is the time between samples, and Gaps sums that for which there were none.
	Step simulate.Seconds `json:"step"`
	Gaps simulate.Seconds `json:"gaps"`
	// Understood is the share of the running pods' CPU requests that was played, DaemonSets apart. It is nil if the history does not tell the whole.
	Understood *float64 `json:"understood,omitempty"`
	// Cost is what the nodes cost, if the history has them. Spend has that for each five minutes.
	Cost  *float64 `json:"cost,omitempty"`
	Spend []Spend  `json:"spend,omitempty"`
	// Warnings tell of what was assumed or left out, and could change the figures.
	Warnings []string `json:"warnings,omitempty"`
}

// A builder makes the day of a history.
type builder struct {
	*History
	timeline
	Play
	dump *manifest.Cluster
	// canRun reports whether some pool can take a pod.
	canRun func(*corev1.Pod) bool

	// templates has a pod of each workload of the dump, and replicas counts them.
	templates map[manifest.Workload]*corev1.Pod
	replicas  map[manifest.Workload]int
	// staying has the workloads that run only on nodes that stay, and sizes what the history says that each owner's pods request.
	staying sets.Set[manifest.Workload]
	sizes   map[manifest.Workload]corev1.ResourceList
	// names has the day's name for each workload so far, or "" for one that is left out. cpu is what a pod of each requests.
	names map[manifest.Workload]string
	cpu   map[string]float64
	// played sums the CPU seconds that the history itself accounts for.
	played float64
	notes  map[string][]string
}

// Play joins the history with a dump, which was read from scratch and gives the workloads' rules.
func (h *History) Play(dump *manifest.Cluster, canRun func(*corev1.Pod) bool) (*Play, error) {
	t, err := h.timeline()
	if err != nil {
		return nil, err
	}
	b := &builder{
		History: h, timeline: t, dump: dump, canRun: canRun,
		names: map[manifest.Workload]string{}, cpu: map[string]float64{}, notes: map[string][]string{},
	}
	b.From, b.Until = time.Unix(t.from(), 0).UTC(), time.Unix(t.until(), 0).UTC()
	b.Step, b.Gaps = simulate.Seconds(t.step), simulate.Seconds(t.gaps())
	b.Day = simulate.Day{From: leadIn, Until: b.timeOf(t.until()), DaemonSets: dump.Request.DaemonSets}
	b.readDump()
	b.readSizes()
	b.addServices("Deployment", deploymentReplicas, "deployment")
	b.addServices("StatefulSet", statefulSetReplicas, "statefulset")
	b.addRollouts()
	if err := b.addJobs(); err != nil {
		return nil, err
	}
	b.addOthers()
	b.priceNodes()
	slices.SortStableFunc(b.Day.Events, func(x, y simulate.Event) int { return cmp.Compare(x.At, y.At) })
	b.sumUp()
	return &b.Play, nil
}

func (b *builder) timeOf(at int64) simulate.Seconds { return simulate.Seconds(leadIn + at - b.from()) }

// note takes a sentence with a place for the count of its examples.
func (b *builder) note(sentence, example string) {
	b.notes[sentence] = append(b.notes[sentence], example)
}

func (b *builder) scale(name string, at simulate.Seconds, replicas float64) {
	b.Day.Events = append(b.Day.Events, simulate.Event{At: at, Workload: name, Replicas: new(int(min(replicas, math.MaxInt32)))})
}

func (b *builder) addServices(kind, metric, label string) {
	for _, s := range b.all(metric) {
		id := manifest.Workload{Kind: kind, Namespace: s.labels["namespace"], Name: s.labels[label]}
		if s.highest() == 0 {
			b.names[id] = ""
			continue
		}
		name := b.workload(id)
		if name == "" {
			continue
		}
		now := 0.0
		for i, next := range s.samples {
			if next.value != now {
				b.scale(name, lo.Ternary(b.isGone(b.from()-1, next.at) || i > 0, b.timeOf(b.startOf(next)), 0), next.value)
			}
			end := lo.NthOr(s.samples, i+1, sample{at: b.until() + 1}).at
			if now = next.value; b.isGone(next.at, end) {
				now, end = 0, next.at+b.step
				b.scale(name, b.timeOf(next.at+b.step/2), 0)
			}
			b.played += next.value * b.cpu[name] * float64(min(end, b.until())-next.at)
		}
	}
}

// stemOf drops the hash that a ReplicaSet adds to its Deployment's name, or the time that a Job adds to its CronJob's.
func stemOf(name string) string { return name[:max(0, strings.LastIndex(name, "-"))] }

// addRollouts takes each revision that appears, or comes back, while its workload has had another.
func (b *builder) addRollouts() {
	type appearance struct {
		at       int64
		revision *series
	}
	byWorkload := map[string][]appearance{}
	for _, s := range slices.Concat(b.all(replicaSetReplicas), b.all(statefulSetRevision)) {
		id := manifest.Workload{Kind: "Deployment", Namespace: s.labels["namespace"], Name: stemOf(s.labels["replicaset"])}
		if name := s.labels["statefulset"]; name != "" {
			id.Kind, id.Name = "StatefulSet", name
		}
		last := int64(0)
		for _, next := range s.samples {
			if next.value == 0 {
				continue
			}
			if last == 0 || b.isGone(last, next.at) {
				byWorkload[b.names[id]] = append(byWorkload[b.names[id]], appearance{b.startOf(next), s})
			}
			last = next.at
		}
	}
	delete(byWorkload, "")
	for _, name := range slices.Sorted(maps.Keys(byWorkload)) {
		seen := byWorkload[name]
		slices.SortStableFunc(seen, func(x, y appearance) int { return cmp.Compare(x.at, y.at) })
		for i, next := range seen[1:] {
			if next.revision != seen[i].revision && next.at > b.from() {
				b.Day.Events = append(b.Day.Events, simulate.Event{At: b.timeOf(next.at), Workload: name, Roll: true})
			}
		}
	}
}

// addJobs runs as many pods as a Job had at most, from its start to its end.
func (b *builder) addJobs() error {
	const mostRuns = 150_000
	byJob := func(metric string) map[[2]string]*series {
		return lo.KeyBy(b.all(metric), func(s *series) [2]string { return [2]string{s.labels["namespace"], s.labels["job_name"]} })
	}
	completions, actives, runs := byJob(jobCompletion), byJob(jobActive), 0.0
	for _, s := range b.all(jobStart) {
		key, pods := [2]string{s.labels["namespace"], s.labels["job_name"]}, 1.0
		start, end := int64(s.last().value), b.endOf(s)
		if active := actives[key]; active != nil {
			// A Job that has failed has no time of completion.
			busy, _, found := lo.FindLastIndexOf(active.samples, func(next sample) bool { return next.value > 0 })
			pods, end = max(1, active.highest()), lo.Ternary(found, min(busy.at+b.step/2, b.until()), start+b.step/2)
		}
		if completion := completions[key]; completion != nil {
			end = int64(completion.last().value)
		}
		start, end = max(start, b.from()), min(end, b.until())
		if end <= start {
			continue
		}
		name := b.workload(b.jobOf(key[0], key[1]))
		if name == "" {
			continue
		}
		if runs += pods; runs > mostRuns {
			return fmt.Errorf("the history has more than the limit of %d pods of Jobs; take fewer days", mostRuns)
		}
		run := simulate.Event{At: b.timeOf(start), Workload: name, Run: simulate.Seconds(end - start)}
		if start == b.from() {
			run.At, run.Run = 0, run.Run+leadIn
		}
		b.Day.Events = append(b.Day.Events, slices.Repeat([]simulate.Event{run}, int(pods))...)
		b.played += pods * b.cpu[name] * float64(end-start)
	}
	return nil
}

// addOthers keeps the dump's workloads that the history does not follow, such as an operator's, at their present size.
func (b *builder) addOthers() {
	for _, id := range slices.SortedFunc(maps.Keys(b.replicas), func(x, y manifest.Workload) int { return cmp.Compare(x.String(), y.String()) }) {
		isFollowed := id.Kind == "Job" || id.Kind == "CronJob" || lo.HasKey(b.names, id)
		if isFollowed || b.hasFollowedController(id) {
			continue
		}
		if name := b.workload(id); name != "" {
			b.note("Kept %d workload(s) that the history does not follow at their size in the dump", id.String())
			b.scale(name, 0, float64(b.replicas[id]))
		}
	}
}

func (b *builder) sumUp() {
	total := 0.0
	for _, s := range b.all(load) {
		if kind := s.labels["owner_kind"]; kind != "DaemonSet" && kind != "Node" {
			for i, next := range s.samples {
				end := lo.NthOr(s.samples, i+1, sample{at: b.until()}).at
				total += next.value * float64(lo.Ternary(b.isGone(next.at, end), b.step, end-next.at))
			}
		}
	}
	if total > 0 {
		b.Understood = new(min(1, b.played/total))
	}
	for _, metric := range sets.List(b.unknown) {
		b.note("Passed over %d metric(s) that are not read", metric)
	}
	for metric, lacks := range map[string]string{replicaSetReplicas: "rollouts", nodeCreated: "nodes", podSize: "sizes", load: "load"} {
		if len(b.series[metric]) == 0 {
			b.note("Found no samples for %d of the queries", lacks)
		}
	}
	for _, sentence := range slices.Sorted(maps.Keys(b.notes)) {
		examples := slices.Sorted(slices.Values(lo.Uniq(b.notes[sentence])))
		b.Warnings = append(b.Warnings, fmt.Sprintf(sentence, len(examples))+": "+strings.Join(lo.Slice(examples, 0, 3), ", ")+lo.Ternary(len(examples) > 3, " and more", ""))
	}
}
