package provision_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/simulate"
)

func TestALostSpareNodeIsBoughtAgain(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.packWith(binpack.WithSurvive(binpack.DomainNode))
		w.addOn(w.addNode("old", "small"), "web", 1, "3")
		w.start()
		w.pass(time.Hour)
		w.assertSettled("small", "small")

		w.fail(simulate.FailureLost, "node-1")
		w.pass(time.Hour)
		assert.Len(t, w.launches, 2)
		assert.Empty(t, w.called("terminate"))
		w.assertSettled("small", "small")
	})
}

func TestHeadroomThatTheSchedulerFillsIsMadeUp(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.packWith(binpack.WithHeadroom(100))
		w.addOn(w.addNode("old", "small"), "web", 2, "1")
		w.start()
		w.pass(10 * time.Minute)
		assert.Empty(t, w.launches)

		w.grow("web", 2)
		w.pass(100 * time.Millisecond)
		assert.Empty(t, w.pending())
		w.pass(time.Hour)
		assert.Len(t, w.launches, 1)
		w.assertSettled("small", "small")
	})
}
