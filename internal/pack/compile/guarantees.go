package compile

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// This file holds what the search for guarantees asks of a single call.

// A Cap limits the CPUs of the new nodes that have certain labels.
type Cap struct {
	Labels   map[string]string
	MilliCPU int64
}

// ReplicasApart is the text of the wishes that [Settings.SpreadOver] makes.
const ReplicasApart = "spread-replicas"

// replicasRule wishes, above all that pods prefer, that no domain holds more than half of a controller's pods, rounded up.
var replicasRule = rule{
	key: func(r *request, key []byte, pod *corev1.Pod) []byte {
		if len(r.SpreadOver) == 0 {
			return key
		}
		if owner := controllerOf(pod); r.replicas()[owner] > 1 {
			return appendStrings(key, owner.Namespace, owner.Kind, owner.Name)
		}
		return appendStrings(key, "", "", "")
	},
	observer: func(r *request) observer {
		if len(r.SpreadOver) == 0 {
			return nil
		}
		counted := r.countedNodes()
		return func(o *occupants, pod *corev1.Pod) {
			if counted[pod.Spec.NodeName] {
				o.marks = append(o.marks, controllerOf(pod))
			}
		}
	},
	constrain: func(d *draft) {
		if len(d.request.SpreadOver) == 0 {
			return
		}
		owner := controllerOf(d.pod)
		replicas := d.request.replicas()[owner]
		if replicas < 2 {
			return
		}
		d.marks = append(d.marks, owner)
		for i, key := range d.request.SpreadOver {
			// A wish that cannot come true would take all lesser ones with it.
			if layout := d.layouts.plain(key); d.hasChoice(layout) {
				counter := d.counters.add(counterKey{about: owner, layout: layout, max: (replicas + 1) / 2, soft: true}, model.CauseTopology, owner, owner)
				d.wish(d.targets.all, counter, math.MaxInt32-int32(i), ReplicasApart)
			}
		}
	},
}

// A controller marks its pods. The zero value stands for none.
type controller cluster.Workload

func (c controller) String() string {
	return fmt.Sprintf("the pods of %s %s/%s", c.Kind, c.Namespace, c.Name)
}

func controllerOf(pod *corev1.Pod) controller {
	if !cluster.IsReplica(pod) {
		return controller{}
	}
	return controller(cluster.WorkloadOf(pod))
}

// countedNodes says by name whether a node's pods count as replicas.
func (r *request) countedNodes() map[string]bool {
	return lo.SliceToMap(r.nodes, func(n *node) (string, bool) { return n.name, !n.draining })
}

// replicas counts each controller's pods.
func (r *request) replicas() map[controller]int {
	if r.replicaCounts == nil {
		r.replicaCounts = map[controller]int{}
		counted := r.countedNodes()
		for _, pod := range r.Pods {
			if counted[pod.Spec.NodeName] || pod.Spec.NodeName == "" {
				r.replicaCounts[controllerOf(pod)]++
			}
		}
		delete(r.replicaCounts, controller{})
	}
	return r.replicaCounts
}

// hasChoice reports whether the draft's pods could go to more than one domain.
func (d *draft) hasChoice(layout int) bool {
	l, first := &d.layouts.list[layout], int32(-1)
	for target := range d.allowed.All() {
		if l.perNode || (first >= 0 && l.domain(target) >= 0 && l.domain(target) != first) {
			return true
		}
		first = max(first, l.domain(target))
	}
	return false
}

// addCaps adds a limit for each cap.
func (ls *limits) addCaps(t *targets, caps []Cap) {
	for _, c := range caps {
		offers := t.all.Clone()
		for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
			offers.Keep(t.matching(equals(nodelabel.Original(key), c.Labels[key])))
		}
		ls.list = append(ls.list, limit{owner: "the largest share", resource: corev1.ResourceCPU, amount: c.MilliCPU, offers: offers})
		ls.headroom = append(ls.headroom, c.MilliCPU)
	}
}

// hintsFrom numbers pods' homes as the problem of some classes on some nodes does.
func (d *Drill) hintsFrom(homes map[string]string, nodes, classes []int) []solver.Placement {
	counts := map[solver.Placement]int{}
	for pod, home := range homes {
		shape, exists := d.shapeOf(home)
		node, kept := slices.BinarySearch(nodes, shape-d.problem.Offers)
		if class, wanted := slices.BinarySearch(classes, lo.ValueOr(d.classOf, pod, -1)); exists && kept && wanted {
			counts[solver.Placement{Node: node, Class: class}]++
		}
	}
	return hintsOf(counts)
}

// keepCounters drops all but some counters from a problem whose shapes have residents of their own, and numbers those anew.
// The solver's work on a few pods is otherwise mostly spent on the rules of pods that are not there.
func keepCounters(p *solver.Problem, kept []int) {
	renumber := func(counter, _ int) (int, bool) { return slices.BinarySearch(kept, counter) }
	p.Counters = lo.Map(kept, func(old, _ int) solver.Counter {
		counter := p.Counters[old]
		counter.Siblings = lo.FilterMap(counter.Siblings, renumber)
		return counter
	})
	for i := range p.Classes {
		cl := &p.Classes[i]
		cl.Owns, cl.Feeds, cl.Shares = lo.FilterMap(cl.Owns, renumber), lo.FilterMap(cl.Feeds, renumber), slices.Clone(cl.Shares)
		for j := range cl.Shares {
			cl.Shares[j].Counter, _ = renumber(cl.Shares[j].Counter, j)
		}
	}
	for _, shape := range p.Shapes {
		for j := range shape.Residents {
			shape.Residents[j].Of, _ = renumber(shape.Residents[j].Of, j)
		}
	}
}

// IsBroadEnough reports whether a packing's options span the values that its pool and the caller ask for.
func (c *Catalog) IsBroadEnough(packing *model.Packing) bool {
	return !slices.ContainsFunc(c.pool(packing.Pool).minValues, func(r constraints.Requirement) bool {
		values, spec := sets.New[string](), packing.Spec
		for _, option := range packing.Options {
			spec.InstanceType = option.InstanceType
			if node, err := c.Template("", spec); err == nil && node.Labels[r.Key] != "" {
				values.Insert(node.Labels[r.Key])
			}
		}
		return len(values) < r.MinValues
	})
}

// LabelsRead returns the keys on which the pools' defaults, the limits and the reservations depend.
func (c *Catalog) LabelsRead() []string {
	var keys []string
	for _, p := range c.pools {
		keys = slices.AppendSeq(keys, maps.Keys(p.Defaults))
	}
	for _, l := range c.limits {
		for _, r := range l.Selector {
			keys = append(keys, r.Key)
		}
	}
	if len(c.reserved) > 0 {
		keys = append(keys, corev1.LabelInstanceTypeStable)
	}
	return keys
}

// Zones returns those in which some pool could launch.
func (c *Catalog) Zones() []string { return c.offers.column(corev1.LabelTopologyZone).values }

// Offers reports whether a new node could have a label.
func (c *Catalog) Offers(key string) bool {
	return len(c.offers.column(c.keyInCatalog(key)).values) > 0
}
