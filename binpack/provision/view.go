package provision

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

var holdTaint = corev1.Taint{Key: HoldTaint, Effect: corev1.TaintEffectNoSchedule}

// A view is the cluster at one look, with the loop's own changes that State does not show yet.
type view struct {
	state binpack.Request
	taken time.Time
	// nodes are without the loop's own taints; held says which have HoldTaint.
	nodes map[string]*corev1.Node
	held  map[string]bool
	// ending are the nodes that wait to be terminated, or to disappear afterwards. They are not among the others.
	ending    map[string]*corev1.Node
	instances map[string]binpack.Launch
	// going names the nodes that the caller wants replaced.
	going   map[string]bool
	bound   []*corev1.Pod
	pending map[string]*corev1.Pod
	// daemons are the DaemonSets' pods that have no room yet.
	daemons []*corev1.Pod
	devices deviceView
	drains
	// shunned names the nodes that a step keeps held, so that a replica does not join all its others there.
	shunned map[string]bool
	// givenUp holds the new nodes that this look has stopped waiting for.
	givenUp map[string]bool
	// outdated is set once the view shows the outcome of a step that has ended.
	outdated bool
}

// drains is what the other machines need to know of the steps under way.
type drains struct {
	leaving, destinations map[string]bool
	// standIns are pending in the view, and in truth still to be evicted or replaced.
	standIns map[podID]bool
	// repelled are replacements that an evicted pod, which the view no longer shows, may still be in the way of.
	repelled map[podID]bool
	// racing names the stand-ins and replacements of steps with a deadline.
	racing []string
}

// unseenChanges are those that the loop has made, each kept until State shows it.
type unseenChanges struct {
	bound      map[podID]string
	evicted    map[podID]bool
	released   map[string]bool
	terminated map[string]bool
}

// A podID tells a pod from a later one of the same name.
type podID struct {
	name string
	uid  types.UID
}

func newUnseenChanges() unseenChanges {
	return unseenChanges{bound: map[podID]string{}, evicted: map[podID]bool{}, released: map[string]bool{}, terminated: map[string]bool{}}
}

func newView(state binpack.Request, l *ledger, now time.Time) (*view, error) {
	if slices.Contains(state.Pods, nil) || slices.Contains(state.Nodes, nil) {
		return nil, errors.New("the state holds a nil pod or node")
	}
	v := &view{
		state: state, taken: now, ending: map[string]*corev1.Node{}, instances: map[string]binpack.Launch{},
		nodes: map[string]*corev1.Node{}, held: map[string]bool{}, pending: map[string]*corev1.Pod{},
		givenUp: map[string]bool{}, shunned: map[string]bool{},
	}
	v.devices = newDeviceView(&v.state, l.catalog)
	v.readNodes(l)
	v.readPods(l)
	return v, nil
}

func (v *view) readNodes(l *ledger) {
	listed, stillHeld := map[string]bool{}, map[string]bool{}
	for _, launch := range v.state.Launching {
		listed[launch.Name], v.instances[launch.Name] = true, launch
	}
	for _, node := range v.state.Nodes {
		listed[node.Name], node = true, asListed(node, v.instances[node.Name])
		if l.isEnding(node.Name) {
			v.ending[node.Name] = node
			continue
		}
		if l.loop.Taint != nil && slices.ContainsFunc(node.Spec.Taints, isHold) {
			stillHeld[node.Name] = true
			v.held[node.Name] = !l.unseen.released[node.Name]
			node = without(node, isHold)
		}
		if slices.ContainsFunc(node.Spec.Taints, cluster.IsAvoidMark) {
			node = without(node, cluster.IsAvoidMark)
		}
		v.nodes[node.Name] = node
	}
	maps.DeleteFunc(l.unseen.terminated, func(name string, _ bool) bool { return !listed[name] })
	maps.DeleteFunc(l.unseen.released, func(name string, _ bool) bool { return !stillHeld[name] })
}

func without(node *corev1.Node, matches func(corev1.Taint) bool) *corev1.Node {
	copied := *node
	copied.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), matches)
	return &copied
}

func (v *view) readPods(l *ledger) {
	v.bound = make([]*corev1.Pod, 0, len(v.state.Pods))
	stillUnseen, stillRunning := map[podID]string{}, map[podID]bool{}
	for _, pod := range v.state.Pods {
		if cluster.Finished(pod) {
			continue
		}
		if pod.Spec.NodeName != "" {
			v.bound = append(v.bound, pod)
			if len(l.unseen.evicted) > 0 && pod.DeletionTimestamp == nil && l.unseen.evicted[idOf(pod)] {
				stillRunning[idOf(pod)] = true
			}
			continue
		}
		id := idOf(pod)
		node, wasBound := l.unseen.bound[id]
		switch {
		case wasBound:
			stillUnseen[id] = node
			v.bound = append(v.bound, cluster.On(pod, node))
		case cluster.DaemonNode(pod) != "" && pod.DeletionTimestamp == nil && !v.held[cluster.DaemonNode(pod)]:
			v.daemons = append(v.daemons, pod)
		case !cluster.NeedsPlace(pod) || len(pod.Spec.SchedulingGates) > 0:
		case v.nodes[pod.Status.NominatedNodeName] != nil: // the scheduler is making room for it
			v.bound = append(v.bound, cluster.On(pod, pod.Status.NominatedNodeName))
		default:
			v.pending[id.name] = pod
		}
	}
	l.unseen.bound, l.unseen.evicted = stillUnseen, stillRunning
}

// workloads returns the pods on each node that would have to move for it to go.
func (v *view) workloads() map[string][]*corev1.Pod {
	byNode := map[string][]*corev1.Pod{}
	for _, pod := range v.bound {
		if !cluster.OfNode(pod) && !cluster.Overdue(pod, v.taken) {
			byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], pod)
		}
	}
	return byNode
}

func idOf(pod *corev1.Pod) podID {
	return podID{name: cluster.Key(pod), uid: pod.UID}
}

// isDown reports whether a node is missing, or says that it is not ready.
func (v *view) isDown(name string) bool {
	node := v.nodes[name]
	return node == nil || len(node.Status.Conditions) > 0 && !cluster.NodeReady(node)
}

// launched returns when a machine was made, as nearly as is known, or the zero time.
func (v *view) launched(name string) time.Time {
	if node := v.nodes[name]; node != nil && v.instances[name].Launched.IsZero() {
		return node.CreationTimestamp.Time
	}
	return v.instances[name].Launched
}

func (v *view) offering(name string) binpack.OfferingKey {
	if instance, listed := v.instances[name]; listed || v.nodes[name] == nil {
		return instance.OfferingKey
	}
	return binpack.OfferingKey(cluster.OfferingOf(v.nodes[name].Labels))
}

func (v *view) pool(name string) string {
	return cmp.Or(v.instances[name].Pool, lo.FromPtr(v.nodes[name]).Labels[constraints.LabelPool])
}

func isHold(taint corev1.Taint) bool { return taint.Key == HoldTaint }
