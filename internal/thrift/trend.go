package thrift

import (
	"cmp"
	"math"
	"time"
)

// clearChange is the share by which the quick average must differ from the slow one.
const clearChange = 0.005

// A Trend tells whether an amount is on its way up or down, by a quick and a slow moving average. The zero value has seen nothing.
type Trend struct {
	last, quick, slow float64
	seen              time.Time
}

// Observe takes the amount from now on.
func (t *Trend) Observe(amount float64, now time.Time) {
	if t.quick == 0 {
		t.quick, t.slow = amount, amount
	} else {
		follow := func(average *float64, lag time.Duration) {
			*average = t.last + float64((*average-t.last)*math.Exp(-now.Sub(t.seen).Seconds()/lag.Seconds()))
		}
		follow(&t.quick, Horizon/4)
		follow(&t.slow, Horizon)
	}
	t.last, t.seen = amount, now
}

// Direction is 1 if the last quarter of an hour stands clearly above the last hour, -1 if clearly below, and otherwise 0.
func (t *Trend) Direction() int {
	if math.Abs(t.quick-t.slow) <= clearChange*t.slow {
		return 0
	}
	return cmp.Compare(t.quick, t.slow)
}
