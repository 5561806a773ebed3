package benchmarks

import (
	"flag"
	"testing"
)

var (
	long  = flag.Bool("long", false, "run the benchmarks that take minutes, too")
	scale = flag.Float64("scale", 1, "multiplies the sizes in the long benchmarks")
)

// onRequest marks a benchmark as long.
func onRequest(b *testing.B) {
	if !*long {
		b.Skip("it needs -long")
	}
}

func scaled(size int) int { return max(1, int(*scale*float64(size))) }
