package scenario

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// Lives is the feature that puts running nodes and their pods at various stages of their lives.
// It is drawn from a stream of its own, and is not among [Features].
const Lives Feature = "nodes and pods in all states"

// Noon is when a cluster is seen whose objects have times.
var Noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(Noon.Add(-d)) }

// A stage changes a sound node. If it passes by itself, the node is settled as it was before.
type stage struct {
	age    time.Duration
	ready  corev1.ConditionStatus
	taint  string
	edit   func(*corev1.Node)
	passes bool
}

func registered(node *corev1.Node) { node.Labels[cluster.LabelRegistered] = "true" }

func withoutGPUs(node *corev1.Node) {
	delete(node.Status.Capacity, gpu)
	delete(node.Status.Allocatable, gpu)
}

var stages = []stage{
	{age: time.Minute, ready: corev1.ConditionFalse, taint: corev1.TaintNodeNotReady, passes: true},
	{age: time.Minute, ready: corev1.ConditionTrue, taint: "readiness.k8s.io/network", edit: registered, passes: true},
	{age: time.Minute, ready: corev1.ConditionTrue, edit: withoutGPUs, passes: true},
	{age: time.Hour, ready: corev1.ConditionTrue, edit: withoutGPUs},
	{age: time.Hour, ready: corev1.ConditionTrue, taint: "readiness.k8s.io/network", edit: registered},
	{age: time.Hour, ready: corev1.ConditionFalse, taint: corev1.TaintNodeNotReady, edit: registered},
	{age: time.Hour, ready: corev1.ConditionUnknown, taint: corev1.TaintNodeUnreachable},
	{age: time.Hour, ready: corev1.ConditionFalse},
	{age: time.Hour, ready: corev1.ConditionTrue, taint: "karpenter.sh/disrupted"},
	{age: time.Hour, ready: corev1.ConditionTrue, edit: func(node *corev1.Node) { node.Spec.Unschedulable = true }},
	{age: time.Hour, ready: corev1.ConditionTrue, edit: func(node *corev1.Node) { node.DeletionTimestamp = new(ago(0)) }},
}

func (s stage) of(sound *corev1.Node) *corev1.Node {
	node := sound.DeepCopy()
	node.CreationTimestamp = ago(s.age)
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: s.ready, LastHeartbeatTime: ago(0), LastTransitionTime: ago(s.age)}}
	if s.taint != "" {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: s.taint, Effect: corev1.TaintEffectNoSchedule})
	}
	if s.edit != nil {
		s.edit(node)
	}
	return node
}

// Unsettle takes some of the request's running nodes to another stage of life. Of their pods, some enter their grace period,
// and some get a controller whose template is larger. It returns each changed node as it will be once all are up.
func Unsettle(req *binpack.Request, random *rand.Rand) map[string]*corev1.Node {
	settled := map[string]*corev1.Node{}
	req.Nodes, req.Pods = slices.Clone(req.Nodes), slices.Clone(req.Pods)
	for i, node := range req.Nodes {
		launched := slices.ContainsFunc(req.Launching, func(l binpack.Launch) bool { return l.Name == node.Name })
		if s := stages[random.IntN(len(stages))]; random.IntN(3) == 0 && !launched && node.Labels[cluster.LabelRegistered] == "" {
			req.Nodes[i] = s.of(node)
			settled[node.Name] = lo.Ternary(s.passes, node, req.Nodes[i])
		}
	}
	for i, pod := range req.Pods {
		if pod.Spec.NodeName == "" || !cluster.NeedsPlace(pod) {
			continue
		}
		switch random.IntN(16) {
		case 0:
			req.Pods[i] = pod.DeepCopy()
			req.Pods[i].DeletionTimestamp, req.Pods[i].DeletionGracePeriodSeconds = new(ago(-time.Minute)), new(int64(60))
		case 1, 2:
			set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name + "-set", UID: "set"}}
			set.Spec.Template.Spec.Containers = []corev1.Container{container(pod.Spec.Containers[0].Name, "1200m", "0")}
			req.Pods[i], req.ReplicaSets = pod.DeepCopy(), append(slices.Clip(req.ReplicaSets), set)
			if pod.Spec.Resources == nil {
				req.Pods[i].OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))}
			}
		}
	}
	return settled
}

func (s *Scenario) addLives(seed uint64) {
	random := rand.New(rand.NewPCG(seed, 1<<32))
	if random.IntN(2) == 0 {
		return
	}
	settled := Unsettle(&s.Request, random)
	for i, node := range s.Settled {
		s.Settled[i] = cmp.Or(settled[node.Name], node)
	}
}
