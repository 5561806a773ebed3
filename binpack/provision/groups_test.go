package provision_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
)

// addGang adds four pods that each need a large node, all in one zone.
func (w *world) addGang() {
	group := binpack.Group{Name: "train", TopologyKey: corev1.LabelTopologyZone}
	for i := range 4 {
		group.Pods = append(group.Pods, fmt.Sprint("default/train-", i))
	}
	w.change(func() { w.storage.Groups = []binpack.Group{group} })
	w.add("train", 4, "12")
}

// stock lets each zone launch so many more nodes.
func (w *world) stock(left map[string]int) {
	w.onLaunch = func(_ int, packing binpack.Packing) (int, error) {
		granted := min(len(packing.Nodes), left[packing.Zone])
		if left[packing.Zone] -= granted; granted < len(packing.Nodes) {
			return granted, provision.ErrNoCapacity
		}
		return granted, nil
	}
}

func (w *world) zonesOfInstances() map[string]int {
	w.Lock()
	defer w.Unlock()
	zones := map[string]int{}
	for _, instance := range w.instances {
		zones[instance.Zone]++
	}
	return zones
}

func TestAGroupWhoseLaunchFailsInPartMovesWhole(t *testing.T) {
	for _, steered := range []bool{false, true} {
		inWorld(t, func(t *testing.T, w *world) {
			w.steered = steered
			w.stock(map[string]int{"a": 3, "b": 4})
			w.addGang()
			w.start()
			time.Sleep(2 * time.Minute)
			assert.Empty(t, w.pending())
			assert.Equal(t, map[string]int{"b": 4}, w.zonesOfInstances())
			assert.Len(t, w.called("terminate"), 3)
			assert.Len(t, w.log.find("Giving back"), 3)
		})
	}
}

func TestAGroupThatFitsNowhereKeepsNoNode(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.steered = true
		stock := map[string]int{"a": 3, "b": 2}
		w.stock(stock)
		w.addGang()
		w.start()
		time.Sleep(time.Minute)
		assert.Len(t, w.pending(), 4)
		assert.Empty(t, w.zonesOfInstances())

		w.change(func() { stock["b"] = 4 })
		time.Sleep(15 * time.Minute)
		assert.Empty(t, w.pending())
		assert.Equal(t, map[string]int{"b": 4}, w.zonesOfInstances())
	})
}

func TestNoMemberIsBoundBeforeTheGroupsNodesAreReady(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.steered = true
		w.onBoot = func(node *corev1.Node) time.Duration {
			if node.Name == "node-4" {
				return 4 * time.Minute
			}
			return bootTime
		}
		w.addGang()
		w.start()
		time.Sleep(3 * time.Minute)
		assert.Len(t, w.pending(), 4)
		time.Sleep(2 * time.Minute)
		assert.Len(t, w.called("bind"), 4)
		assert.Empty(t, w.called("terminate"))
	})
}

func TestAGroupWhoseNodeNeverJoinsGetsAnother(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.steered = true
		w.onBoot = func(node *corev1.Node) time.Duration {
			if node.Name == "node-4" {
				return 24 * time.Hour
			}
			return bootTime
		}
		w.addGang()
		w.start()
		time.Sleep(time.Hour)
		assert.Len(t, w.called("bind"), 4, "none is left to the scheduler while the group is short")
		zones := w.zonesOfInstances()
		assert.Len(t, zones, 1)
		assert.Equal(t, 4, zones["a"]+zones["b"])
	})
}
