package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// A Warning tells of something in the input that was passed over or had to be assumed. There is one for each event.
type Warning struct {
	// Event is a constant that names the kind of warning.
	Event string
	// Message holds the count and the examples.
	Message string
	Count   int
	// Examples are the first few of what was counted.
	Examples []string
}

type topic struct {
	event string
	// message takes the count.
	message  string
	examples int
}

// A warning about kinds or fields lists more, since each needs its own fix.
const fewExamples, manyExamples = 3, 20

var (
	warnLinkedFolder   = topic{"linkedFolder", "Did not follow %d link(s) to folders", fewExamples}
	warnNoKind         = topic{"notAManifest", "Passed over documents without a kind in %d file(s)", fewExamples}
	warnUnknownKind    = topic{"unknownKind", "Passed over %d kind(s) that may make pods but are not understood", manyExamples}
	warnUnknownField   = topic{"unknownField", "Ignored %d misspelt or misplaced field(s)", manyExamples}
	warnRepeatedKey    = topic{"repeatedKey", "Took the last value of %d key(s) given twice", fewExamples}
	warnRepeatedObject = topic{"repeatedObject", "Counted once %d object(s) given twice", fewExamples}
	warnNoPods         = topic{"noPods", "Found no pods in %d object(s)", 0}
	warnNoRequests     = topic{"noRequests", "Found %d pod(s) that request neither CPU nor memory, so each takes only a pod slot", fewExamples}
	warnSuspended      = topic{"suspended", "Counted no new pods for %d suspended job(s)", fewExamples}
	warnNoScaleTarget  = topic{"missingScaleTarget", "Could not size for %d autoscaler(s) whose workload is not in the input", fewExamples}
	warnNoNode         = topic{"missingNode", "Passed over %d pod(s) that run on nodes not in the input (add the nodes, or use --from-scratch)", fewExamples}
	warnNoDaemonSet    = topic{"missingDaemonSet", "Inferred %d DaemonSet(s) from their pods, which do not show a DaemonSet's node affinity", fewExamples}
	warnNoRuntimeClass = topic{"missingRuntimeClass", "Assumed no overhead and no node selector for %d RuntimeClass(es) not in the input", fewExamples}
	warnNoPriority     = topic{"missingPriorityClass", "Assumed priority 0 for %d PriorityClass(es) not in the input", fewExamples}
	warnNoClaim        = topic{"missingClaim", "Assumed that %d claim(s) not in the input can be used from any node", fewExamples}
	warnNoVolume       = topic{"missingVolume", "Assumed that %d bound volume(s) not in the input can follow their pods to any zone", fewExamples}
	warnKubelet        = topic{"kubeletReserve", "Used the catalog's overhead, not the kubelet's reserves and eviction thresholds, in %d pool(s)", fewExamples}
)

// warnings gathers subjects by topic. It is safe for concurrent use.
type warnings struct {
	mu sync.Mutex
	// subjects maps a key to its description.
	subjects map[topic]map[string]string
	// counts replace the number of subjects.
	counts map[topic]int
}

func (w *warnings) add(t topic, subject string) {
	w.addOnce(t, subject, func() string { return subject })
}

// addOnce keeps the first description for each key.
func (w *warnings) addOnce(t topic, key string, describe func() string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.subjects == nil {
		w.subjects, w.counts = map[topic]map[string]string{}, map[topic]int{}
	}
	if w.subjects[t] == nil {
		w.subjects[t] = map[string]string{}
	}
	if _, known := w.subjects[t][key]; !known {
		w.subjects[t][key] = describe()
	}
}

// tally is for a topic that counts something other than its subjects, such as the pods of workloads.
func (w *warnings) tally(t topic, subject string, n int) {
	w.add(t, subject)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counts[t] += n
}

func (w *warnings) list() (list []Warning) {
	for t, subjects := range w.subjects {
		count, tallied := w.counts[t]
		if !tallied {
			count = len(subjects)
		}
		examples := slices.Clone(slices.Sorted(maps.Values(subjects))[:min(len(subjects), t.examples)])
		message := fmt.Sprintf(t.message, count)
		if len(examples) > 0 {
			message += ": " + strings.Join(examples, ", ")
			if more := len(subjects) - len(examples); more > 0 {
				message += fmt.Sprintf(" and %d more", more)
			}
		}
		list = append(list, Warning{Event: t.event, Message: message, Count: count, Examples: examples})
	}
	slices.SortFunc(list, func(a, b Warning) int { return cmp.Compare(a.Event, b.Event) })
	return list
}
