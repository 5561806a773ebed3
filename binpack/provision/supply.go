package provision

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/binpack"
)

// ErrNoCapacity is wrapped in the error of a launch that the cloud has no capacity for.
var ErrNoCapacity = errors.New("no capacity")

// A CapacityError is an [ErrNoCapacity] that says what is out, and for how long. Launch returns a pointer to one, or wraps that.
type CapacityError struct {
	// Out lists offerings besides the one that was asked for. An empty field matches anything,
	// so {CapacityType: "spot"} is a used-up spot quota, and {Zone: "b"} a zone with no addresses left.
	Out []binpack.OfferingKey
	// For is how long they are left out. The default is [Loop.UnavailableFor].
	For time.Duration
	// Err is the cloud's own error, if there is one.
	Err error
}

// Error returns "no capacity", and then the cloud's error.
func (e *CapacityError) Error() string {
	if e.Err == nil {
		return ErrNoCapacity.Error()
	}
	return ErrNoCapacity.Error() + ": " + e.Err.Error()
}

// Is reports whether the target is [ErrNoCapacity].
func (e *CapacityError) Is(target error) bool { return target == ErrNoCapacity }

// Unwrap returns Err.
func (e *CapacityError) Unwrap() error { return e.Err }

// failuresBorne is how many errors in a row make an offering or a zone suspect. One may be a passing fault.
const failuresBorne = 2

// A supply is what launches have shown of the cloud.
type supply struct {
	// outages are what the cloud has said it lacks.
	outages map[binpack.OfferingKey]time.Time
	// suspects are offerings and zones whose instances came to nothing. Nobody knows why,
	// so they are still bought for pods that nothing else can hold.
	suspects map[binpack.OfferingKey]*backoff
	// dark are those whose nodes are all down, which count as suspects meanwhile.
	dark []binpack.OfferingKey
	// failures counts the launches in a row that have ended in an error.
	failures map[binpack.OfferingKey]int
	// joined is when a node last became ready, by zone.
	joined map[string]time.Time
}

// An avoidance says which suspects a plan avoids.
type avoidance int

const (
	avoidNothing avoidance = iota
	avoidOfferings
	avoidZones // and offerings
)

func avoidanceOf(suspect binpack.OfferingKey) avoidance {
	if suspect.InstanceType == "" {
		return avoidZones
	}
	return avoidOfferings
}

func newSupply() supply {
	return supply{
		outages: map[binpack.OfferingKey]time.Time{}, suspects: map[binpack.OfferingKey]*backoff{},
		failures: map[binpack.OfferingKey]int{}, joined: map[string]time.Time{},
	}
}

func (s *supply) unavailable(at *clock, avoid avoidance) []binpack.OfferingKey {
	maps.DeleteFunc(s.outages, func(_ binpack.OfferingKey, until time.Time) bool { return !at.now.Before(until) })
	keys := slices.Collect(maps.Keys(s.outages))
	for key, suspect := range s.suspects {
		if avoidanceOf(key) <= avoid && at.now.Before(suspect.until) {
			keys = append(keys, key)
		}
	}
	return append(keys, lo.Filter(s.dark, func(key binpack.OfferingKey, _ int) bool { return avoidanceOf(key) <= avoid })...)
}

func (s *supply) hasSuspects(at *clock) bool {
	return len(s.unavailable(at, avoidZones)) > len(s.unavailable(at, avoidNothing))
}

func (s *supply) isOut(at *clock, offering binpack.OfferingKey) bool {
	return slices.ContainsFunc(s.unavailable(at, avoidNothing), covering(offering))
}

// runOut notes a lack of capacity, and returns how long it is taken to last.
func (s *supply) runOut(at *clock, asked binpack.OfferingKey, err error, lasts time.Duration) time.Duration {
	out := []binpack.OfferingKey{asked}
	if said, ok := errors.AsType[*CapacityError](err); ok {
		if out = append(out, said.Out...); said.For > 0 {
			lasts = said.For
		}
	}
	for _, key := range out {
		if until := at.now.Add(lasts); until.After(s.outages[key]) {
			s.outages[key] = until
		}
	}
	return lasts
}

// giveBack ends the outages that an instance of this offering may have been the cause of, as under a quota.
func (s *supply) giveBack(offering binpack.OfferingKey) {
	maps.DeleteFunc(s.outages, func(key binpack.OfferingKey, _ time.Time) bool { return covering(offering)(key) })
}

// suspect returns how long the key is avoided, which doubles with each failure in a row, up to eight times the first.
func (s *supply) suspect(at *clock, key binpack.OfferingKey, first time.Duration) time.Duration {
	if s.suspects[key] == nil {
		s.suspects[key] = &backoff{}
	}
	s.suspects[key].lengthenWithin(at, first, 8*first)
	return s.suspects[key].delay
}

// failureDomains returns the offering and its zone, as far as they are known.
func failureDomains(offering binpack.OfferingKey) []binpack.OfferingKey {
	return lo.Uniq(lo.Compact([]binpack.OfferingKey{lo.Ternary(offering.InstanceType == "", binpack.OfferingKey{}, offering), {Zone: offering.Zone}}))
}

// failed notes an error from a launch, and returns what has now failed too often and is not suspect yet.
func (s *supply) failed(at *clock, offering binpack.OfferingKey) []binpack.OfferingKey {
	return lo.Filter(failureDomains(offering), func(key binpack.OfferingKey, _ int) bool {
		s.failures[key]++
		return s.failures[key] >= failuresBorne && !at.now.Before(lo.FromPtr(s.suspects[key]).until)
	})
}

// answered notes a launch that has worked. What it proves wrong is no longer suspect.
func (s *supply) answered(offering binpack.OfferingKey) {
	for _, key := range failureDomains(offering) {
		if s.failures[key] >= failuresBorne {
			delete(s.suspects, key)
		}
		delete(s.failures, key)
	}
}

// trust notes that a node of this offering has become ready.
func (s *supply) trust(at *clock, offering binpack.OfferingKey) {
	s.joined[offering.Zone] = at.now
	maps.DeleteFunc(s.suspects, func(key binpack.OfferingKey, _ *backoff) bool { return covering(offering)(key) })
}

// covering returns a test for keys, in which an empty field matches anything.
func covering(offering binpack.OfferingKey) func(binpack.OfferingKey) bool {
	matches := func(pattern, value string) bool { return pattern == "" || pattern == value }
	return func(key binpack.OfferingKey) bool {
		return matches(key.InstanceType, offering.InstanceType) && matches(key.Zone, offering.Zone) &&
			matches(key.CapacityType, offering.CapacityType)
	}
}
