package scenario

import (
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

var longAgo = metav1.Unix(1e9, 0)

func (g *generator) addDaemonSets() {
	if !g.use(DaemonSets, 1) {
		return
	}
	for i := range g.between(1, 2) {
		name := fmt.Sprint("agent", i)
		template := corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"agent": name}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{container("agent", pick(g, "100m", "500m"), pick(g, "0", "512Mi"))}},
		}
		if g.chance(.15) {
			template.Labels[keyApp] = pick(g, apps...)
		}
		if g.chance(.4) {
			template.Spec.NodeSelector = pick(g,
				map[string]string{corev1.LabelArchStable: pick(g, architectures...)},
				map[string]string{corev1.LabelTopologyZone: pick(g, g.zones...)},
				map[string]string{keyRack: pick(g, racks...)})
		}
		if g.chance(.5) {
			template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}
		if g.use(HostPorts, .3) {
			g.addHostPort(&template.Spec)
		}
		if g.use(PodAntiAffinity, .1) {
			template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: g.topologyKey(), LabelSelector: selectApp(pick(g, apps...))}},
			}}
		}
		g.DaemonSets = append(g.DaemonSets, &appsv1.DaemonSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, UID: types.UID(name)},
			Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"agent": name}}, Template: template},
		})
	}
}

func (g *generator) addNodes() {
	if g.use(RunningNodes, 1) {
		for i := range g.few(1, 3) {
			g.addRunningNode(fmt.Sprint("n", i))
		}
	}
	if g.use(LaunchingNodes, 1) {
		for i := range g.few(1, 1) {
			g.addLaunchingNode(fmt.Sprint("l", i))
		}
	}
}

// launch returns a random node of a pool once it is up, with what was asked for to get it.
func (g *generator) launch(name string, pool constraints.Pool) (*corev1.Node, binpack.NodeSpec) {
	t := pick(g, g.Catalog.InstanceTypes...)
	offering := pick(g, t.Offerings...)
	spec := binpack.NodeSpec{Pool: pool.Name, OfferingKey: binpack.OfferingKey{InstanceType: t.Name, Zone: offering.Zone, CapacityType: offering.CapacityType}}
	for _, r := range pool.Requirements {
		if r.Key == keyRack || r.Key == keyTeam {
			if spec.Labels == nil {
				spec.Labels = map[string]string{}
			}
			spec.Labels[r.Key] = "blue"
			if r.Key == keyRack {
				spec.Labels[r.Key] = pick(g, r.Values...)
			}
		}
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelInstanceTypeStable: t.Name,
			corev1.LabelTopologyZone: offering.Zone, constraints.LabelCapacityType: offering.CapacityType, constraints.LabelPool: pool.Name,
		}},
		Spec: corev1.NodeSpec{Taints: slices.Clone(pool.Taints)},
	}
	for _, labels := range []map[string]string{t.Labels, pool.Labels, spec.Labels} {
		maps.Copy(node.Labels, labels)
	}
	node.Status.Capacity = t.Capacity.DeepCopy()
	node.Status.Capacity[corev1.ResourcePods] = count(podCapacity(t, pool))
	node.Status.Allocatable = node.Status.Capacity.DeepCopy()
	for name, kept := range t.Overhead {
		left := node.Status.Allocatable[name]
		left.Sub(kept)
		node.Status.Allocatable[name] = left
	}
	return node, spec
}

func podCapacity(t instancetype.InstanceType, pool constraints.Pool) int {
	pods := instancetype.DefaultPods
	if stated, ok := t.Capacity[corev1.ResourcePods]; ok {
		pods = int(stated.Value())
	}
	if pool.MaxPods > 0 {
		pods = int(pool.MaxPods)
	}
	if pool.PodsPerCore > 0 {
		pods = min(pods, int(pool.PodsPerCore)*int(t.Capacity.Cpu().Value()))
	}
	return pods
}

func (g *generator) addRunningNode(name string) {
	pool := &g.Pools[g.random.IntN(len(g.Pools))]
	node, _ := g.launch(name, *pool)
	switch g.between(0, 9) {
	case 0:
		delete(node.Labels, constraints.LabelPool)
	case 1:
		delete(node.Labels, constraints.LabelPool)
		node.Labels["group"] = pool.Name
		pool.Members = []constraints.Requirement{{Key: "group", Operator: corev1.NodeSelectorOpIn, Values: []string{pool.Name}}}
	case 2:
		delete(node.Labels, corev1.LabelTopologyZone)
	case 3:
		node.Labels[corev1.LabelTopologyZone] = "z"
	case 4:
		node.Spec.Unschedulable = true
	case 5:
		if g.chance(.5) {
			node.DeletionTimestamp = &longAgo
		}
	}
	if g.use(Taints, .3) && !slices.Contains(node.Spec.Taints, dedicated) {
		node.Spec.Taints = append(node.Spec.Taints, dedicated)
	}
	if g.hasVolumes() && g.use(AttachLimits, .7) {
		g.CSINodes = append(g.CSINodes, CSINode(name, map[string]int32{Driver: int32(g.between(1, 2))}))
	}
	g.Nodes, g.Settled = append(g.Nodes, node), append(g.Settled, node)
	for i := range g.between(0, 3) {
		g.addBoundPod(fmt.Sprint(name, "-pod", i), name)
	}
	for _, set := range g.DaemonSets {
		if g.chance(.5) {
			g.Pods = append(g.Pods, DaemonPod(set, name))
		}
	}
}

// addLaunchingNode adds a node that has been asked for, has registered, or both.
func (g *generator) addLaunchingNode(name string) {
	pool := pick(g, g.Pools...)
	settled, spec := g.launch(name, pool)
	g.Settled = append(g.Settled, settled)
	for _, t := range g.Catalog.InstanceTypes {
		if t.Name == spec.InstanceType && t.VolumeLimits != nil {
			g.LateCSINodes = append(g.LateCSINodes, CSINode(name, t.VolumeLimits))
		}
	}
	stage := g.between(0, 2)
	if stage <= 1 {
		g.Launching = append(g.Launching, binpack.Launch{Name: name, NodeSpec: spec})
	}
	if stage >= 1 {
		settled.Labels["karpenter.sh/registered"] = "true"
		node := settled.DeepCopy()
		node.Spec.Taints = slices.Concat(node.Spec.Taints, pool.StartupTaints,
			[]corev1.Taint{{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}})
		delete(node.Status.Capacity, gpu)
		delete(node.Status.Allocatable, gpu)
		g.Nodes = append(g.Nodes, node)
	}
}

func (g *generator) addBoundPod(name, node string) {
	pod := g.pod(name)
	pod.Spec.NodeName = node
	if g.use(HostPorts, .3) {
		g.addHostPort(&pod.Spec)
	}
	if g.use(PodAntiAffinity, .25) {
		term := g.affinityTerm(pod)
		term.MatchLabelKeys, term.MismatchLabelKeys = nil, nil
		affinity(pod).PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}}
	}
	if g.use(BoundVolumes, .4) {
		mount(pod, g.boundClaim(pod.Namespace, name, corev1.ReadWriteOnce, false))
	}
	if g.use(SharedClaims, .2) {
		mount(pod, g.sharedClaim(pod.Namespace))
	}
	switch g.between(0, 11) {
	case 0:
		pod.Status.Phase = corev1.PodSucceeded
	case 1:
		pod.DeletionTimestamp = &longAgo
	case 2:
		// It is being resized, and still holds its old share.
		old := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1500m")}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: pod.Spec.Containers[0].Name, AllocatedResources: old, Resources: &corev1.ResourceRequirements{Requests: old},
		}}
	}
	g.Pods = append(g.Pods, pod)
}

// DaemonPod returns a DaemonSet's pod, bound to a node.
func DaemonPod(set *appsv1.DaemonSet, node string) *corev1.Pod {
	template := set.Spec.Template.DeepCopy()
	template.Spec.NodeName = node
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace, Name: set.Name + "-" + node, Labels: template.Labels,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))},
		},
		Spec: template.Spec,
	}
}

// CSINode returns the object that states a node's attach limits.
func CSINode(node string, limits map[string]int32) *storagev1.CSINode {
	object := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node}}
	for _, driver := range slices.Sorted(maps.Keys(limits)) {
		object.Spec.Drivers = append(object.Spec.Drivers, storagev1.CSINodeDriver{
			Name: driver, NodeID: node, Allocatable: &storagev1.VolumeNodeResources{Count: new(limits[driver])},
		})
	}
	return object
}
