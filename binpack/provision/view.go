package provision

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodepack/nodepack/binpack"
)

// A view is the cluster at one look, with the loop's own changes that State does not show yet.
type view struct {
	state binpack.Request
	// nodes are without HoldTaint; held says which have it.
	nodes   map[string]*corev1.Node
	held    map[string]bool
	bound   []*corev1.Pod
	pending map[string]*corev1.Pod
	// outdated is set once the view shows the outcome of a step that has ended.
	outdated bool
}

// unseenChanges are those that the loop has made, each kept until State shows it.
type unseenChanges struct {
	bound      map[podID]string
	released   map[string]bool
	terminated map[string]bool
}

// A podID tells a pod from a later one of the same name.
type podID struct {
	name string
	uid  types.UID
}

func newUnseenChanges() unseenChanges {
	return unseenChanges{bound: map[podID]string{}, released: map[string]bool{}, terminated: map[string]bool{}}
}

func (c *controller) observe(ctx context.Context) (*view, error) {
	state, err := c.loop.Cluster.State(ctx)
	if err != nil {
		return nil, err
	}
	if slices.Contains(state.Pods, nil) || slices.Contains(state.Nodes, nil) {
		return nil, errors.New("the state holds a nil pod or node")
	}
	v := &view{state: state, nodes: map[string]*corev1.Node{}, held: map[string]bool{}, pending: map[string]*corev1.Pod{}}
	c.observeNodes(v)
	c.observePods(v)
	if c.step != nil {
		c.observeStep(v)
	}
	for name, p := range c.places {
		if pod := v.pending[name]; pod == nil || pod.UID != p.uid {
			delete(c.places, name)
			c.stirredAt = time.Now()
		}
	}
	return v, nil
}

func (c *controller) observeNodes(v *view) {
	listed, tainted := map[string]bool{}, map[string]bool{}
	for _, launch := range v.state.Launching {
		listed[launch.Name] = true
	}
	for _, node := range v.state.Nodes {
		listed[node.Name] = true
		if c.isEnding(node.Name) {
			continue
		}
		if c.loop.Hold != nil && slices.ContainsFunc(node.Spec.Taints, isHold) {
			tainted[node.Name] = true
			v.held[node.Name] = !c.unseen.released[node.Name]
			open := *node
			open.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), isHold)
			node = &open
		}
		v.nodes[node.Name] = node
	}
	maps.DeleteFunc(c.unseen.terminated, func(name string, _ bool) bool { return !listed[name] })
	maps.DeleteFunc(c.unseen.released, func(name string, _ bool) bool { return !tainted[name] })
}

func (c *controller) observePods(v *view) {
	stillUnseen := map[podID]string{}
	for _, pod := range v.state.Pods {
		if isFinished(pod) {
			continue
		}
		if pod.Spec.NodeName != "" {
			v.bound = append(v.bound, pod)
			continue
		}
		id := idOf(pod)
		node, wasBound := c.unseen.bound[id]
		switch {
		case wasBound:
			stillUnseen[id] = node
			v.bound = append(v.bound, withNode(pod, node))
		case pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0 || !isWorkload(pod):
		case v.nodes[pod.Status.NominatedNodeName] != nil: // the scheduler is making room for it
			v.bound = append(v.bound, withNode(pod, pod.Status.NominatedNodeName))
		default:
			v.pending[id.name] = pod
		}
	}
	c.unseen.bound = stillUnseen
}

// request returns what to pack: the pending pods that a batch has let in, each held to its place so far.
func (c *controller) request(v *view) binpack.Request {
	req := v.state
	req.Pods, req.Nodes, req.Launching = slices.Clone(v.bound), nil, nil
	for name := range c.places {
		req.Pods = append(req.Pods, v.pending[name])
	}
	planned := c.podsByNode()
	for name, node := range v.nodes {
		t := c.targets[name]
		switch {
		case c.isEnding(name):
			continue
		case c.step.removes(name):
			node = cordoned(node)
		case t != nil && t.launch != nil && t.booting: // any other taint is taken to be a startup one, declared or not
			expected := *node
			expected.Spec.Taints = t.template.Spec.Taints
			node = &expected
		case t != nil && t.launch != nil:
		case len(planned[name]) > 0 && isUp(node):
			req.Launching = append(req.Launching, binpack.Launch{Name: name, Pods: planned[name]})
		}
		req.Nodes = append(req.Nodes, node)
	}
	for name, t := range c.targets {
		if t.launch != nil && !t.ending {
			req.Launching = append(req.Launching, binpack.Launch{Name: name, NodeSpec: *t.launch, Pods: planned[name]})
		}
	}
	maps.DeleteFunc(c.outages, func(_ binpack.OfferingKey, until time.Time) bool { return !time.Now().Before(until) })
	req.Unavailable = slices.AppendSeq(slices.Clone(req.Unavailable), maps.Keys(c.outages))
	return req
}

// workloads returns the pods on each node that would have to move for it to go.
func (v *view) workloads() map[string][]*corev1.Pod {
	byNode := map[string][]*corev1.Pod{}
	for _, pod := range v.bound {
		if isWorkload(pod) && !isOverdue(pod) {
			byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], pod)
		}
	}
	return byNode
}

func (v *view) runningPods() int {
	n := 0
	for _, pod := range v.bound {
		if pod.DeletionTimestamp == nil && isWorkload(pod) {
			n++
		}
	}
	return n
}

func idOf(pod *corev1.Pod) podID {
	return podID{name: namespaceOf(pod.Namespace) + "/" + pod.Name, uid: pod.UID}
}

func namespaceOf(namespace string) string { return cmp.Or(namespace, metav1.NamespaceDefault) }

func withNode(pod *corev1.Pod, node string) *corev1.Pod {
	moved := *pod
	moved.Spec.NodeName = node
	return &moved
}

func cordoned(node *corev1.Node) *corev1.Node {
	closed := *node
	closed.Spec.Taints = append(slices.Clone(node.Spec.Taints), corev1.Taint{Key: HoldTaint, Effect: corev1.TaintEffectNoSchedule})
	closed.Spec.Unschedulable = true
	return &closed
}

func isHold(taint corev1.Taint) bool { return taint.Key == HoldTaint }

func isUp(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func isFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// isOverdue reports whether a pod has outlived its grace period, as those on a dead node do for good.
func isOverdue(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && !time.Now().Before(pod.DeletionTimestamp.Time)
}

// isWorkload is false for the pods that come and go with their node.
func isWorkload(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOfNoCopy(pod)
	return !mirror && (owner == nil || owner.Kind != "DaemonSet")
}
