package cluster

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/device"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// Lessons are what a cluster's nodes and pods show of those that do not exist yet.
type Lessons struct {
	// Pools has, by name, those that have a node.
	Pools map[string]*PoolLessons
	// Daemons has the newest pod of each DaemonSet.
	Daemons map[Workload]*corev1.Pod
	// Storage is nil if no driver reports its capacity.
	Storage *StorageCapacity
	// DeclaresFeatures is set if the scheduler reads the features that nodes declare.
	DeclaresFeatures bool
}

// PoolLessons say how a pool's next node will be like its running ones.
type PoolLessons struct {
	// Labels are, by key, those that neither the pool nor the catalog speaks of.
	Labels map[string]LabelLesson
	// Sizes has, by instance type, the least that its nodes report of each resource.
	Sizes map[string]map[corev1.ResourceName]Seen[int64]
	// Replaced names a witness for each device that all nodes offer in another form, as a GPU that is cut into slices.
	Replaced map[corev1.ResourceName]string
	// StaticPods are those that every node runs. Each is named without its node.
	StaticPods []Seen[*corev1.Pod]
	// Features are those that any node declares, since the next is no older. It is nil without a sound node.
	Features sets.Set[string]
}

// Seen is a value, and the node that shows it.
type Seen[T any] struct {
	Value T
	On    string
}

// A LabelLesson has a label's value for each type, zone or capacity type whose nodes agree on it, or under "" for the whole pool.
type LabelLesson struct {
	Scope  nodelabel.Scope
	Values map[string]Seen[string]
}

// A Supply is what is known of new nodes before any has run.
type Supply struct {
	Pools Pools
	// Type returns nil for a name that the catalog lacks.
	Type func(name string) *instancetype.InstanceType
	// HasLabel reports whether the catalog has a key.
	HasLabel func(key string) bool
}

// A witness is a node that a pool learns from.
type witness struct {
	Member
	// sound nodes are up, so what they lack, new ones will lack too.
	sound bool
}

// Learn reads the snapshot's nodes and samples. Those of the control plane, and virtual ones, are like no other.
func (s *Snapshot) Learn(supply Supply) *Lessons {
	l := &Lessons{Pools: map[string]*PoolLessons{}, Daemons: map[Workload]*corev1.Pod{}}
	nodes := lo.Compact(slices.Concat(s.Nodes, s.Samples))
	if len(nodes) == 0 {
		return l
	}
	static := l.readPods(s.Pods)
	l.Storage, l.DeclaresFeatures = s.storageCapacity(nodes), declaresFeatures(nodes)
	for pool, witnesses := range s.witnesses(nodes, supply) {
		sound := lo.Filter(witnesses, func(w witness, _ int) bool { return w.sound })
		lessons := &PoolLessons{Labels: commonLabels(pool, sound, supply.HasLabel), StaticPods: commonStaticPods(sound, static)}
		lessons.readSizes(witnesses, l.Storage)
		for _, w := range sound {
			if lessons.Features == nil {
				lessons.Features = sets.New[string]()
			}
			lessons.Features.Insert(w.Status.DeclaredFeatures...)
		}
		l.Pools[pool.Name] = lessons
	}
	return l
}

// witnesses returns each pool's nodes, by name. The default pool stands for whatever made the cluster, and so has them all.
func (s *Snapshot) witnesses(nodes []*corev1.Node, supply Supply) map[*constraints.Pool][]witness {
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	launching := lo.FilterSliceToMap(s.Launching, func(l model.Launch) (string, bool, bool) { return l.Name, true, l.Bought() })
	byPool, now, drivers := map[*constraints.Pool][]witness{}, s.Now(), device.Drivers(s.Devices.Slices)
	for _, node := range nodes {
		if nodelabel.IsVirtual(node) || nodelabel.IsControlPlane(node.Labels) {
			continue
		}
		m := Member{Node: node, Pool: supply.Pools.Of(node), Type: supply.Type(nodelabel.Type(node.Labels)), Launching: launching[node.Name], Drivers: drivers}
		state := m.State(now)
		for _, pool := range lo.Uniq(lo.Compact([]*constraints.Pool{m.Pool, supply.Pools.standIn})) {
			byPool[pool] = append(byPool[pool], witness{m, state == Ready || state == Cordoned})
		}
	}
	return byPool
}

// readPods notes the DaemonSets' pods, and returns each node's static ones.
func (l *Lessons) readPods(pods []*corev1.Pod) (static map[string][]*corev1.Pod) {
	static = map[string][]*corev1.Pod{}
	for _, pod := range pods {
		if pod == nil || pod.Spec.NodeName == "" || Finished(pod) {
			continue
		}
		if IsStatic(pod) {
			static[pod.Spec.NodeName] = append(static[pod.Spec.NodeName], pod)
		} else if w := WorkloadOf(pod); w.Kind == "DaemonSet" && (l.Daemons[w] == nil || ByAge(pod, l.Daemons[w]) > 0) {
			l.Daemons[w] = pod
		}
	}
	return static
}

func commonStaticPods(witnesses []witness, static map[string][]*corev1.Pod) (common []Seen[*corev1.Pod]) {
	if len(witnesses) == 0 {
		return nil
	}
	for _, pod := range static[witnesses[0].Name] {
		key := StaticKey(pod)
		runsIt := func(w witness) bool {
			return slices.ContainsFunc(static[w.Name], func(other *corev1.Pod) bool { return StaticKey(other) == key })
		}
		if lo.EveryBy(witnesses, runsIt) {
			like := On(pod, "")
			like.Name = key.Name
			common = append(common, Seen[*corev1.Pod]{like, pod.Spec.NodeName})
		}
	}
	slices.SortFunc(common, func(a, b Seen[*corev1.Pod]) int { return cmp.Compare(Key(a.Value), Key(b.Value)) })
	return common
}

// commonLabels returns the labels on which all witnesses of a scope agree.
func commonLabels(pool *constraints.Pool, witnesses []witness, inCatalog func(key string) bool) map[string]LabelLesson {
	lessons, tried := map[string]LabelLesson{}, map[string]bool{}
	for _, w := range witnesses {
		for key := range w.Labels {
			if tried[key] {
				continue
			}
			tried[key] = true
			if inCatalog(key) || nodelabel.Original(key) != key || Mentions(pool, key) {
				continue
			}
			if lesson := commonLabel(pool, key, witnesses); len(lesson.Values) > 0 {
				lessons[key] = lesson
			}
		}
	}
	return lessons
}

func commonLabel(pool *constraints.Pool, key string, witnesses []witness) LabelLesson {
	lesson, automatic := LabelLesson{Scope: nodelabel.ScopeOf(key)}, nodelabel.IsAutomatic(key)
	if lesson.Scope == nodelabel.OfNode {
		return lesson
	}
	lesson.Values = map[string]Seen[string]{}
	for scope, peers := range lo.GroupBy(witnesses, func(w witness) string { return lesson.Scope.Of(w.Labels) }) {
		first := peers[0]
		agrees := func(w witness) bool {
			value, has := w.Labels[key]
			return has && value == first.Labels[key] && !NamesNode(value, w.Node) && (automatic || w.Pool == pool)
		}
		// One node may have been labelled by hand.
		if (automatic || pool.NodeGroup || len(peers) > 1) && lo.EveryBy(peers, agrees) {
			lesson.Values[scope] = Seen[string]{first.Labels[key], first.Name}
		}
	}
	return lesson
}

// LabelsFor returns the learned labels of a node that has these others. The lessons may be nil.
func (p *PoolLessons) LabelsFor(labels map[string]string) map[string]Seen[string] {
	if p == nil {
		return nil
	}
	learned := map[string]Seen[string]{}
	for key, lesson := range p.Labels {
		if seen, known := lesson.Values[lesson.Scope.Of(labels)]; known {
			learned[key] = seen
		}
	}
	return learned
}

// declaresFeatures goes by the nodes' version too, since from 1.36 the scheduler bars a node that declares nothing.
func declaresFeatures(nodes []*corev1.Node) bool {
	return NewestMinor(nodes) >= 36 || lo.SomeBy(nodes, func(node *corev1.Node) bool { return len(node.Status.DeclaredFeatures) > 0 })
}
