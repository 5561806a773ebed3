package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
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
	// ChangesFigures is set if the true cost or pod count may differ from the plan's because of it.
	ChangesFigures bool
}

type topic struct {
	event string
	// message has %d where the count goes.
	message        string
	examples       int
	changesFigures bool
}

// A warning about kinds or fields lists more, since each needs its own fix.
const fewExamples, manyExamples = 3, 20

// These tell of something that was lost or guessed.
var (
	warnLinkedFolder   = doubt("linkedFolder", "Did not follow %d link(s) to folders")
	warnUnknownKind    = doubt("unknownKind", "Passed over %d kind(s) that may make pods but are not understood (--kinds can describe them)").listingMany()
	warnUnknownField   = doubt("unknownField", "Ignored %d misspelt or misplaced field(s)").listingMany()
	warnRepeatedKey    = doubt("repeatedKey", "Took the last value of %d key(s) given twice")
	warnNoPods         = topic{event: "noPods", message: "Found no pods in %d object(s)", changesFigures: true}
	warnNoRequests     = doubt("noRequests", "Found %d pod(s) that request neither CPU nor memory, so each takes only a pod slot")
	warnNoScaleTarget  = doubt("missingScaleTarget", "Could not size for %d autoscaler(s) whose workload is not in the input")
	warnNoNode         = doubt("missingNode", "Passed over %d pod(s) that run on nodes not in the input (add the nodes, or use --from-scratch)")
	warnNoDaemonSet    = doubt("missingDaemonSet", "Inferred %d DaemonSet(s) from their pods, which do not show a DaemonSet's node affinity")
	warnNoRuntimeClass = doubt("missingRuntimeClass", "Assumed no overhead and no node selector for %d RuntimeClass(es) not in the input")
	warnNoPriority     = doubt("missingPriorityClass", "Assumed priority 0 for %d PriorityClass(es) not in the input")
	warnNoClaim        = doubt("missingClaim", "Assumed that %d claim(s) not in the input can be used from any node")
	warnNoVolume       = doubt("missingVolume", "Assumed that %d bound volume(s) not in the input can follow their pods to any zone")
	warnNoClass        = doubt("missingNodeClass", "Assumed the catalog's disks and reserves for %d node class(es) not in the input")
	warnWindowsPrices  = doubt("windowsPrices", "Used Linux prices, without the licence, for %d Windows pool(s)")
	warnUnevenOverlay  = doubt("unevenOverlay", "Took the highest price where %d NodeOverlay(s) price one offering differently in two pools")
	warnStaticPool     = doubt("staticPool", "Counted neither the cost nor the room of %d node(s) that static pools have yet to launch")
	warnIdleClaim      = doubt("missingClaimNode", "Counted no room for %d NodeClaim(s) that have not launched, or whose Node is not in the input")
	warnOtherCloud     = doubt("otherCloud", "Found no prices for the cloud of %d kind(s) of node class")
	warnOtherRegion    = doubt("otherRegion", "Found no prices for the cluster's region")
	warnNoSpotPrices   = doubt("noSpotPrices",
		"Found no spot prices (add them with nodepack catalog import, and pass the result with --catalog) for %d pool(s) that allow spot")
	warnNoTemplate    = doubt("missingTemplate", "Counted no pods for %d object(s) whose pod template was not found")
	warnNotModelled   = doubt("notModelled", "Did not model %d setting(s)").listingMany()
	warnNoGroup       = doubt("missingPodGroup", "Placed and moved no pod of %d group(s) whose definition is not in the input")
	warnManyGroups    = doubt("manyNodeGroups", "Formed no pool for %d node(s), as there are too many node groups")
	warnSelectorClash = doubt("namespaceSelector", "Found %d node selector(s) at odds with their namespace's, so their pods fit no node")
)

// These leave the figures as they are.
var (
	warnNoKind         = remark("notAManifest", "Passed over documents without a kind in %d file(s)")
	warnRepeatedObject = remark("repeatedObject", "Counted once %d object(s) given twice")
	warnSuspended      = remark("suspended", "Counted no new pods for %d suspended job(s)")
	warnNoSubnets      = remark("unknownSubnets", "Allowed every zone in %d pool(s) whose node class has no status to list its subnets")
	warnOverQuota      = remark("overQuota", "Left out %d pod(s) that a quota of their namespace or queue has no room for")
	warnHelmTest       = remark("helmTest", "Left out %d object(s) that only helm test makes")
)

func remark(event, message string) topic {
	return topic{event: event, message: message, examples: fewExamples}
}

func doubt(event, message string) topic {
	return topic{event: event, message: message, examples: fewExamples, changesFigures: true}
}

func (t topic) listingMany() topic {
	t.examples = manyExamples
	return t
}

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
		message := strings.Replace(t.message, "%d", strconv.Itoa(count), 1)
		if len(examples) > 0 {
			message += ": " + strings.Join(examples, ", ")
			if more := len(subjects) - len(examples); more > 0 {
				message += fmt.Sprintf(" and %d more", more)
			}
		}
		list = append(list, Warning{Event: t.event, Message: message, Count: count, Examples: examples, ChangesFigures: t.changesFigures})
	}
	slices.SortFunc(list, func(a, b Warning) int { return cmp.Compare(a.Event, b.Event) })
	return list
}
