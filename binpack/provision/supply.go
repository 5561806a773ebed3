package provision

import (
	"errors"
	"maps"
	"slices"
	"time"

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

// A supply is what launches have shown of the cloud.
type supply struct {
	// outages are what the cloud has said it lacks.
	outages map[binpack.OfferingKey]time.Time
	// doubts are offerings and zones whose instances came to nothing. Nobody knows why,
	// so they are still bought for pods that nothing else can hold.
	doubts map[binpack.OfferingKey]*backoff
	// joined is when a node last became ready, by zone.
	joined map[string]time.Time
}

// A caution says which doubts a plan heeds.
type caution int

const (
	heedNoDoubts caution = iota
	heedOfferings
	heedZones // and offerings
)

func cautionFor(doubt binpack.OfferingKey) caution {
	if doubt.InstanceType == "" {
		return heedZones
	}
	return heedOfferings
}

func newSupply() supply {
	return supply{outages: map[binpack.OfferingKey]time.Time{}, doubts: map[binpack.OfferingKey]*backoff{}, joined: map[string]time.Time{}}
}

func (s *supply) unavailable(at *clock, heed caution) []binpack.OfferingKey {
	maps.DeleteFunc(s.outages, func(_ binpack.OfferingKey, until time.Time) bool { return !at.now.Before(until) })
	keys := slices.Collect(maps.Keys(s.outages))
	for key, doubt := range s.doubts {
		if cautionFor(key) <= heed && at.now.Before(doubt.until) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (s *supply) isOut(at *clock, offering binpack.OfferingKey) bool {
	return slices.ContainsFunc(s.unavailable(at, heedNoDoubts), covering(offering))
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

// doubt returns how long the key is avoided, which doubles with each failure in a row, up to eight times the first.
func (s *supply) doubt(at *clock, key binpack.OfferingKey, first time.Duration) time.Duration {
	if s.doubts[key] == nil {
		s.doubts[key] = &backoff{}
	}
	s.doubts[key].lengthenWithin(at, first, 8*first)
	return s.doubts[key].delay
}

// trust notes that a node of this offering has become ready.
func (s *supply) trust(at *clock, offering binpack.OfferingKey) {
	s.joined[offering.Zone] = at.now
	maps.DeleteFunc(s.doubts, func(key binpack.OfferingKey, _ *backoff) bool { return covering(offering)(key) })
}

// covering returns a test for keys, in which an empty field matches anything.
func covering(offering binpack.OfferingKey) func(binpack.OfferingKey) bool {
	matches := func(pattern, value string) bool { return pattern == "" || pattern == value }
	return func(key binpack.OfferingKey) bool {
		return matches(key.InstanceType, offering.InstanceType) && matches(key.Zone, offering.Zone) &&
			matches(key.CapacityType, offering.CapacityType)
	}
}
