package sizing

import "runtime"

// WithBallast runs a search on a heap that is clear of parsing's garbage and has room to grow.
// The collector paces itself by the live heap, so after a small input it would otherwise run every few megabytes.
func WithBallast(search func() error) error {
	// Never written, so it takes no physical memory; unlike a high GOGC, it does not multiply a large heap.
	ballast := make([]byte, 64<<20)
	defer runtime.KeepAlive(ballast)
	runtime.GC()
	return search()
}
