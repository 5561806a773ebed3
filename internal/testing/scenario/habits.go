package scenario

import (
	"math/rand/v2"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// Habits are the ways in which a cluster differs from its catalog and templates, and that only its running objects show.
type Habits struct {
	// Pools have nodes with one more label, more pod slots, sliced GPUs and a static pod.
	Pools []string
	// Injected names the DaemonSets whose pods get a sidecar.
	Injected []string
	// Space is what a new node of any pool has for the volumes of [LocalClass], if that is not zero.
	Space resource.Quantity
	// Preempted names the pods that are gone by the time that a plan is carried out.
	Preempted []string
}

// LocalClass is the storage class whose driver may report its capacity.
const LocalClass = "anywhere"

const keyAgent = "node.kubernetes.io/agent-ready"

// WithHabits bends a scenario, by a random stream of its own. Some of its pods become placeholders, too.
func (s *Scenario) WithHabits(seed uint64) *Scenario {
	g := &generator{Scenario: s, random: rand.New(rand.NewPCG(seed, 1<<33))}
	sound := lo.Filter(s.Nodes, func(node *corev1.Node, _ int) bool {
		return slices.Contains(s.Settled, node) && len(node.Status.Conditions) == 0 && node.DeletionTimestamp == nil
	})
	pending := lo.Filter(s.Pods, func(pod *corev1.Pod, _ int) bool { return cluster.Pending(pod) && cluster.NeedsPlace(pod) })
	if len(sound) == 0 || len(pending) == 0 {
		return s
	}
	for _, bend := range []func(sound []*corev1.Node, pending []*corev1.Pod){g.setUpPools, g.injectSidecars, g.preempt, g.reportSpace, g.addPlaceholders} {
		if g.chance(.6) {
			bend(sound, pending)
		}
	}
	return s
}

func (g *generator) setUpPools(sound []*corev1.Node, pending []*corev1.Pod) {
	name := pick(g, sound...).Labels[constraints.LabelPool]
	pool, found := lo.Find(g.Pools, func(pool constraints.Pool) bool { return pool.Name == name })
	if !found || len(pool.Members) > 0 {
		return
	}
	g.Habits.Pools = []string{name}
	for _, node := range lo.Uniq(slices.Concat(g.Nodes, g.Settled)) {
		if static := g.Boot(node); static != nil && slices.Contains(g.Nodes, node) {
			g.Pods = append(g.Pods, static)
		}
	}
	if len(g.DaemonSets) > 0 && g.chance(.5) {
		g.DaemonSets[0].Spec.Template.Spec.NodeSelector = map[string]string{keyAgent: "true"}
	}
	if pod := pick(g, pending...); g.chance(.5) {
		pod.Spec.NodeSelector = lo.Assign(pod.Spec.NodeSelector, map[string]string{keyAgent: "true"})
	}
}

// Boot gives a node the habits of its pool, and returns its static pod, or nil.
func (s *Scenario) Boot(node *corev1.Node) *corev1.Pod {
	if !slices.Contains(s.Habits.Pools, node.Labels[constraints.LabelPool]) {
		return nil
	}
	if node.Labels[keyAgent] == "" {
		node.Labels[keyAgent] = "true"
		for _, list := range []corev1.ResourceList{node.Status.Capacity, node.Status.Allocatable} {
			for name, quantity := range lo.PickByKeys(list, []corev1.ResourceName{corev1.ResourcePods, gpu}) {
				list[name] = count(2 * int(quantity.Value()))
			}
		}
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault, Name: "proxy-" + node.Name, Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "1"},
		},
		Spec: corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{container("proxy", "200m", "0")}},
	}
}

func (g *generator) injectSidecars([]*corev1.Node, []*corev1.Pod) {
	for _, pod := range g.Pods {
		if w := cluster.WorkloadOf(pod); w.Kind == "DaemonSet" && pod.Spec.NodeName != "" {
			g.Habits.Injected = append(g.Habits.Injected, w.Name)
		}
	}
	for _, pod := range g.Pods {
		g.Admit(pod)
	}
}

// Admit is the webhook that gives some DaemonSets' pods a sidecar.
func (s *Scenario) Admit(pod *corev1.Pod) {
	if w := cluster.WorkloadOf(pod); w.Kind == "DaemonSet" && slices.Contains(s.Habits.Injected, w.Name) {
		pod.Spec.Containers = append(slices.Clip(pod.Spec.Containers), container("sidecar", "300m", "128Mi"))
	}
}

// preempt fills a node with a pod that is ending, and nominates another for its room.
func (g *generator) preempt(sound []*corev1.Node, pending []*corev1.Pod) {
	node, pod := pick(g, sound...), pick(g, pending...)
	pod.Status.NominatedNodeName, pod.Spec.Priority = node.Name, new(int32(1000))
	victim := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "victim", DeletionTimestamp: &longAgo},
		Spec:       corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{container("main", node.Status.Allocatable.Cpu().String(), "0")}},
	}
	g.Pods = append(g.Pods, victim)
	for _, other := range g.Pods {
		if other.Spec.NodeName == node.Name && other.DeletionTimestamp != nil {
			g.Habits.Preempted = append(g.Habits.Preempted, other.Name)
		}
	}
}

func (g *generator) reportSpace(sound []*corev1.Node, _ []*corev1.Pod) {
	if len(g.StorageClasses) == 0 {
		return
	}
	g.Habits.Space = gibibytes(3)
	for _, node := range sound {
		g.StorageCapacities = append(g.StorageCapacities, SpaceOn(node.Name, gibibytes(g.between(0, 3))))
	}
}

// SpaceOn returns the report of a node's space for [LocalClass].
func SpaceOn(node string, space resource.Quantity) *storagev1.CSIStorageCapacity {
	return &storagev1.CSIStorageCapacity{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: node}, StorageClassName: LocalClass, Capacity: &space,
		NodeTopology: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelHostname: node}},
	}
}

func (g *generator) addPlaceholders([]*corev1.Node, []*corev1.Pod) {
	for _, pod := range g.Pods {
		if cluster.NeedsPlace(pod) && pod.Status.NominatedNodeName == "" && g.chance(.2) {
			pod.Spec.Priority = new(int32(-5))
		}
	}
}
