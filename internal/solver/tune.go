package solver

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

var tune = struct {
	draws, anywhere, more, extra, allSeed, listed, liked, pivots, steadyRounds, perturb, keep, randomPick, tenure, big, sample, most int
	noise, optimism, shapeNoise, binding, cgNoise, revive, leastFull, fraction, dualShare, growth, slack, restartNoise               float64
}{knob("draws", 4), knob("anywhere", 30), knob("more", 3), knob("extra", 2), knob("allSeed", 50), knob("listed", 1), knob("liked", 70), knob("pivots", 10), knob("steadyRounds", 3), knob("perturb", 100), knob("keep", 3), knob("randomPick", 10), knob("tenure", 5), knob("big", 10), knob("sample", 10), knob("most", 4),
	knob("noise", 0.1), knob("optimism", 1.0), knob("shapeNoise", 0.1), knob("binding", 0.3), knob("cgNoise", 0.2), knob("revive", 0.02), knob("leastFull", 0.95), knob("fraction", 0.3), knob("dualShare", 0.98), knob("growth", 0.1), knob("slack", 0.01), knob("rn", 0.2)}

func knob[T int | float64](name string, value T) T {
	for _, kv := range strings.Fields(os.Getenv("TUNE")) {
		if v, ok := strings.CutPrefix(kv, name+"="); ok {
			f, _ := strconv.ParseFloat(v, 64)
			return T(f)
		}
	}
	return value
}

var t0 = time.Now()
var tracing = os.Getenv("TRACE") != ""

func trace(format string, args ...any) {
	if tracing {
		fmt.Fprintf(os.Stderr, "%8.1f "+format+"\n", append([]any{time.Since(t0).Seconds() * 1000}, args...)...)
	}
}
