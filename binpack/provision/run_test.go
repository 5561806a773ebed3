package provision_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/instancetype"
)

// slowLaunches has each take five seconds.
func slowLaunches(w *world) {
	w.apply(simulate.Event{Trouble: &simulate.Trouble{Delay: 5, Until: seconds(never)}})
}

func TestNotifyWakesARunningLoop(t *testing.T) {
	for notified, wait := range map[bool]time.Duration{true: 100 * time.Millisecond, false: 7 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, following)
			w.start()
			if !notified {
				w.loop.Store(nil)
			}
			w.pass(3 * time.Second)
			added := w.Now()
			w.add("web", 16, "1")
			w.pass(2 * time.Minute)
			assert.Equal(t, wait, w.log.find("Waiting to batch")[0].at.Sub(added))
			w.assertSettled("large")
		})
	}
}

func TestCancellingLosesNoNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, following)
		slowLaunches(w)
		w.add("web", 20, "1")
		loop := w.start()
		w.pass(2 * time.Second)
		w.stop()
		assert.Equal(t, []string{"large"}, w.bill(), "the call under way is finished, and the next is not begun")
		assert.Len(t, w.log.find("Launched instance"), 1)
		assert.Equal(t, "[node-1]", w.log.find("Stopped provisioning loop")[0].attrs["nodeNames"].String())

		w.run(loop)
		w.pass(2 * time.Minute)
		assert.Empty(t, w.log.find("Resuming"), "the same loop remembers")
		w.assertSettled("large", "small")
	})
}

func TestANewLoopResumesAtAnyMoment(t *testing.T) {
	for _, moment := range []time.Duration{500 * time.Millisecond, 3 * time.Second, 8 * time.Second, 20 * time.Second, 46500 * time.Millisecond, 48 * time.Second} {
		t.Run(moment.String(), func(t *testing.T) {
			eachMode(t, func(t *testing.T, mode option) {
				synctest.Test(t, func(t *testing.T) {
					w := newWorld(t, mode, following)
					slowLaunches(w)
					w.add("web", 36, "1")
					w.start()
					w.pass(moment)
					w.start()
					w.pass(2 * time.Minute)
					w.assertSettled("large", "large", "small")
				})
			})
		})
	}
}

func onlyLarge() *instancetype.Catalog {
	return &instancetype.Catalog{InstanceTypes: newCatalog().InstanceTypes[1:]}
}

func TestANewCatalogMayLackABootingNodesOffering(t *testing.T) {
	eachMode(t, func(t *testing.T, mode option) {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, mode, following)
			loop := w.start()
			w.add("first", 1, "3")
			w.pass(10 * time.Second)
			w.stop()
			loop.Catalog = onlyLarge()
			w.run(loop)
			w.add("second", 1, "16")
			w.pass(time.Minute)
			assert.Empty(t, w.log.find("Failed"))
			w.assertSettled("large", "small")
		})
	})
}

func TestReconcileTakesUpANewCatalog(t *testing.T) {
	w := newWorld(t)
	loop := w.start()
	w.add("first", 1, "3")
	w.pass(10 * time.Second)
	assert.Equal(t, []string{"small"}, w.bill())
	assert.Len(t, w.log.find("Prepared catalog"), 1, "the same catalog is prepared once")

	loop.Catalog = onlyLarge()
	w.add("second", 1, "3")
	w.pass(10 * time.Second)
	assert.Equal(t, []string{"large", "small"}, w.bill())
	assert.Len(t, w.log.find("Prepared catalog"), 2)
	assert.Empty(t, w.log.find("Resuming"), "the loop remembers its booting node")
}

func TestReconcileCarriesOnAfterABadCatalog(t *testing.T) {
	w := newWorld(t)
	loop := w.start()
	w.add("web", 1, "3")
	w.pass(10 * time.Second)
	good := loop.Catalog
	for _, bad := range []*instancetype.Catalog{nil, {InstanceTypes: []instancetype.InstanceType{sized("odd", "4", -1, "a")}}} {
		loop.Catalog = bad
		for range 2 {
			_, err := loop.Reconcile(t.Context())
			assert.Error(t, err)
		}
		loop.Catalog = good
		w.grow("web", 1)
		w.pass(time.Minute)
		assert.Empty(t, w.pending())
	}
}

func TestReconcileSaysWhenItIsDue(t *testing.T) {
	w := newWorld(t)
	loop := w.start()
	untilDue := func() time.Duration {
		next, err := loop.Reconcile(t.Context())
		require.NoError(t, err)
		return next.Sub(w.Now())
	}
	assert.Equal(t, 10*time.Second, untilDue(), "an idle cluster is looked at now and then")
	w.add("web", 1, "3")
	assert.Equal(t, time.Second, untilDue(), "the batch ends then")
}

func TestRecordsCarryTheLoopsTime(t *testing.T) {
	start := time.Date(2031, time.May, 4, 3, 2, 1, 0, time.UTC)
	w := newWorld(t, func(w *world) { w.config.Start = start })
	w.start()
	w.add("web", 1, "3")
	w.pass(time.Minute)
	for message, after := range map[string]time.Duration{
		"Prepared catalog": 0, "Starting provisioning loop": 0, "Computed packing": time.Second, "Launched instance": time.Second,
	} {
		assert.Equal(t, start.Add(after), w.log.find(message)[0].at, message)
	}
	ready := w.log.find("Node is ready")[0]
	assert.Equal(t, w.launches[0].Add(ready.attrs["duration"].Duration()), ready.at)
}

func TestABadLoopIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, following)
		catalog := w.config.Catalog
		for want, loop := range map[string]*provision.Loop{
			"no Cluster":      {Catalog: catalog},
			"no Catalog":      {Cluster: w},
			"need Taint":      {Cluster: w, Catalog: catalog, Bind: w.Bind},
			"need Evict":      {Cluster: w, Catalog: catalog, Deadlines: w.Deadlines},
			"negative":        {Cluster: w, Catalog: catalog, Timeout: -1},
			"hard":            {Cluster: w, Catalog: catalog, Options: []binpack.Option{binpack.WithEffort("hard")}},
			"already running": w.start(),
		} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			assert.ErrorContains(t, loop.Run(ctx), want)
			_, err := loop.Reconcile(ctx)
			assert.ErrorContains(t, err, want)
			cancel()
		}
	})
}
