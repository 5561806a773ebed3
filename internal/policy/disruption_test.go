package policy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAStepPaysForWhatItDisturbs(t *testing.T) {
	o := Objective{EvictionCost: 0.1}
	for name, c := range map[string]struct {
		step Step
		gain float64
	}{
		"moves":     {Step{Removed: 10, Moves: 5}, 9.5},
		"new nodes": {Step{Removed: 10, Added: 5, Moves: 5}, 4.45},
		"churn":     {Step{Removed: 10, Added: 5, Moves: 5, Churn: 1}, 3.45},
		"stranding": {Step{Removed: 10, Moves: 5, Stranded: 0.2}, 6.775},
	} {
		assert.InDelta(t, c.gain, o.Gain(c.step), 1e-9, name)
	}
}

func TestADriftInPricesDoesNotWakeASearchThatHasEnded(t *testing.T) {
	left := Step{Removed: 101, Added: 100}
	assert.InDelta(t, 0, Objective{}.Gain(left), 1e-9)
	left.Removed, left.Added = left.Removed*1.02, left.Added*0.98
	assert.InDelta(t, 0, Objective{AtRest: true}.Gain(left), 1e-9)
}

func TestOnlyLargeYoungPodsChurn(t *testing.T) {
	large, small := Load{MilliCPU: 96_000}, Load{MilliCPU: 500}
	assert.InDelta(t, mostChurn, Churn(large, time.Minute), 1e-9)
	assert.Zero(t, Churn(large, 24*time.Hour))
	assert.Less(t, Churn(small, time.Minute), 0.01)
}
