// Package celmatcher evaluates device selectors with Kubernetes' own CEL package, for binpack.WithDeviceMatcher.
//
// It stands apart because CEL doubles the modules that a program links. Programs without device claims need not import it.
package celmatcher

import (
	"context"
	"fmt"
	"sync"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
)

const (
	maxPrograms = 1000
	maxAnswers  = 1 << 16
)

// A Matcher remembers compiled selectors and their answers, so keep one for the life of a program.
// It is safe for concurrent use.
type Matcher struct {
	// programs is lazy, so that a request without devices does not pay for CEL's environment.
	programs func() *cel.Cache

	mutex   sync.Mutex
	reaches map[string]reach
	answers map[question]answer
}

type question struct{ expression, driver, device string }

type answer struct {
	matches bool
	err     error
}

// New returns a Matcher.
func New() *Matcher {
	return &Matcher{
		programs: sync.OnceValue(func() *cel.Cache { return cel.NewCache(maxPrograms, cel.Features{EnableConsumableCapacity: true}) }),
		reaches:  map[string]reach{},
		answers:  map[question]answer{},
	}
}

// Matches reports whether the expression holds for a device of the driver.
// As in kube-scheduler, reading an attribute that the device lacks is an error.
func (m *Matcher) Matches(expression, driver string, device *resourcev1.Device) (bool, error) {
	if len(expression) > resourcev1.CELSelectorExpressionMaxLength {
		return false, fmt.Errorf("is longer than the limit of %d bytes", resourcev1.CELSelectorExpressionMaxLength)
	}
	device = m.reachOf(expression).of(device)
	encoded, err := device.Marshal()
	if err != nil {
		return false, err
	}
	q := question{expression, driver, string(encoded)}
	m.mutex.Lock()
	a, known := m.answers[q]
	m.mutex.Unlock()
	if !known {
		a = m.evaluate(expression, driver, device)
		m.remember(q, a)
	}
	return a.matches, a.err
}

func (m *Matcher) reachOf(expression string) reach {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	r, known := m.reaches[expression]
	if !known {
		if len(m.reaches) >= maxPrograms {
			clear(m.reaches)
		}
		r = reachOf(expression)
		m.reaches[expression] = r
	}
	return r
}

func (m *Matcher) evaluate(expression, driver string, device *resourcev1.Device) answer {
	program := m.programs().GetOrCompile(expression)
	if program.Error != nil {
		return answer{err: program.Error}
	}
	// CEL's cost limit ends every evaluation, and does so alike on every machine.
	matches, _, err := program.DeviceMatches(context.Background(), cel.Device{
		Driver: driver, Attributes: device.Attributes, Capacity: device.Capacity, AllowMultipleAllocations: device.AllowMultipleAllocations,
	})
	return answer{matches, err}
}

func (m *Matcher) remember(q question, a answer) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if len(m.answers) >= maxAnswers {
		clear(m.answers)
	}
	m.answers[q] = a
}
