package provision_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
)

func (w *world) guarantee(option binpack.Option) {
	w.consolidating = true
	w.also(func(loop *provision.Loop) { loop.Options, loop.Taint = append(loop.Options, option), w.taint })
}

func TestALostSpareNodeIsBoughtAgain(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.guarantee(binpack.WithSurvive(binpack.DomainNode))
		w.add("web", 1, "3", w.addNode("old", "small"))
		w.restart()
		time.Sleep(time.Hour)
		w.assertSettled("small", "small")

		w.change(func() { w.lose("node-1") })
		time.Sleep(time.Hour)
		assert.Len(t, w.launches(), 2)
		assert.Empty(t, w.called("terminate"))
		w.assertSettled("small", "small")
	})
}

func TestHeadroomThatTheSchedulerFillsIsMadeUp(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.guarantee(binpack.WithHeadroom(100))
		w.add("web", 2, "1", w.addNode("old", "small"))
		w.restart()
		time.Sleep(10 * time.Minute)
		assert.Empty(t, w.launches())

		w.add("web", 2, "1")
		assert.Empty(t, w.pending())
		time.Sleep(time.Hour)
		assert.Len(t, w.launches(), 1)
		w.assertSettled("small", "small")
	})
}
