package compile

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
)

// rules lists every scheduling rule. A new one is a file that fills in a [rule], and its name here.
// A diagnosis applies them in this order.
var rules = []rule{
	requestsRule, nodeAffinityRule, platformRule, poolDefaultsRule, taintsRule, gatesRule, featuresRule, tokensRule, volumesRule, bansRule, topologyRule, devicesRule,
	replicasRule, nodeSizeRule, zoneRule,
	groupsRule,
}

// A rule is one of the scheduler's filters, as the steps of compiling see it. It leaves out the steps that it has no part in.
type rule struct {
	// key appends all that the rule reads of a pending pod. Pods with equal keys are one workload.
	key func(r *request, key []byte, pod *corev1.Pod) []byte
	// read parses a workload's spec, and returns what keeps its pods out wherever they might go.
	read func(r *request, w *workload) *fault
	// observer returns what notes a bound or DaemonSet pod's part in the rule, or nil if no pending pod could care.
	observer func(r *request) observer
	// filters appends the rule's say on which targets suit a workload, and filterKey all that this depends on.
	filters   func(t *targets, filters []filter, w *workload) []filter
	filterKey func(key []byte, w *workload) []byte
	// constrain gives a class the counters that it owns, the marks by which others count it, and its wishes.
	constrain func(d *draft)
}

type observer func(o *occupants, pod *corev1.Pod)

// A filter narrows a workload's targets. Both the class and the diagnosis are made from it, so they cannot disagree.
type filter struct {
	// targets are those that pass, or with bars set those that fail.
	targets bitset.Set
	bars    bool
	explain func() refusal
	// parts, if set, stands in for explain: it returns the filters that this one sums up.
	parts func() []filter
}

// A refusal describes a filter, and says what to report if it leaves nothing.
type refusal struct {
	rule               string
	cause              model.Cause
	reason, suggestion string
	// terms stand in for the reason where labels decide, so that it can tell what is on offer instead.
	terms []corev1.NodeSelectorTerm
}

// apply removes from a set the targets that fail, and returns it.
func (f *filter) apply(set bitset.Set) bitset.Set {
	if f.bars {
		return set.Drop(f.targets)
	}
	return set.Keep(f.targets)
}

func (r *request) appendWorkloadKey(key []byte, pod *corev1.Pod) []byte {
	key = appendInts(key, priorityOf(pod))
	for i := range rules {
		if rules[i].key != nil {
			key = rules[i].key(r, key, pod)
		}
	}
	return key
}

// readWorkload notes a workload's first fault. A malformed spec goes before all others.
func (r *request) readWorkload(w *workload) {
	for i := range rules {
		if rules[i].read == nil {
			continue
		}
		f := rules[i].read(r, w)
		if w.fault == nil || f != nil && f.cause == model.CauseInvalidSpec && w.fault.cause != model.CauseInvalidSpec {
			w.fault = f
		}
	}
}

func (r *request) observers() []observer {
	var observers []observer
	for i := range rules {
		if rules[i].observer == nil {
			continue
		}
		if observe := rules[i].observer(r); observe != nil {
			observers = append(observers, observe)
		}
	}
	return observers
}

func (t *targets) filtersOf(w *workload) []filter {
	var filters []filter
	for i := range rules {
		if rules[i].filters != nil {
			filters = rules[i].filters(t, filters, w)
		}
	}
	return filters
}

func appendFilterKey(key []byte, w *workload) []byte {
	for i := range rules {
		if rules[i].filterKey != nil {
			key = rules[i].filterKey(key, w)
		}
	}
	return key
}

func (d *draft) constrain() {
	for i := range rules {
		if rules[i].constrain != nil {
			rules[i].constrain(d)
		}
	}
}
