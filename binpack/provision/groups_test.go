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
	w.Edit(func(c *binpack.Request) { c.Groups = []binpack.Group{group} })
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

func TestAGroupWhoseLaunchFailsInPartMovesWhole(t *testing.T) {
	for _, options := range [][]option{nil, {steered}} {
		w := newWorld(t, options...)
		w.stock(map[string]int{"a": 3, "b": 4})
		w.addGang()
		w.start()
		w.pass(2 * time.Minute)
		assert.Empty(t, w.pending())
		assert.Equal(t, map[string]int{"b": 4}, w.zones())
		assert.Len(t, w.called("terminate"), 3)
		assert.Len(t, w.log.find("Giving back"), 3)
	}
}

func TestAGroupThatFitsNowhereKeepsNoNode(t *testing.T) {
	w := newWorld(t, steered)
	stock := map[string]int{"a": 3, "b": 2}
	w.stock(stock)
	w.addGang()
	w.start()
	w.pass(time.Minute)
	assert.Len(t, w.pending(), 4)
	assert.Empty(t, w.zones())

	stock["b"] = 4
	w.pass(15 * time.Minute)
	assert.Empty(t, w.pending())
	assert.Equal(t, map[string]int{"b": 4}, w.zones())
}

func TestNoMemberIsBoundBeforeTheGroupsNodesAreReady(t *testing.T) {
	w := newWorld(t, steered)
	w.onBoot = func(node *corev1.Node) time.Duration {
		if node.Name == "node-4" {
			return 4 * time.Minute
		}
		return bootTime
	}
	w.addGang()
	w.start()
	w.pass(3 * time.Minute)
	assert.Len(t, w.pending(), 4)
	w.pass(2 * time.Minute)
	assert.Len(t, w.called("bind"), 4)
	assert.Empty(t, w.called("terminate"))
}

func TestAGroupWhoseNodeNeverJoinsGetsAnother(t *testing.T) {
	w := newWorld(t, steered)
	w.onBoot = func(node *corev1.Node) time.Duration {
		if node.Name == "node-4" {
			return never
		}
		return bootTime
	}
	w.addGang()
	w.start()
	w.pass(time.Hour)
	assert.Len(t, w.called("bind"), 4, "none is left to the scheduler while the group is short")
	zones := w.zones()
	assert.Len(t, zones, 1)
	assert.Equal(t, 4, zones["a"]+zones["b"])
}
