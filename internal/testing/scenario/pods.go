package scenario

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

const (
	keyApp     = "app"
	keyVersion = "version"
	// otherNamespace has the label env=test.
	otherNamespace = "other"
)

var apps = []string{"x", "y", "z"}

func (g *generator) addWorkloads(pods int) {
	g.Namespaces = []*corev1.Namespace{
		{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceDefault}},
		{ObjectMeta: metav1.ObjectMeta{Name: otherNamespace, Labels: map[string]string{"env": "test"}}},
	}
	for w := 0; pods > 0; w++ {
		g.used = nil
		template := g.pendingPod(fmt.Sprint("w", w))
		ownDisks := g.use(BoundVolumes, .5)
		replicas := g.between(1, min(pods, g.few(4, 6)))
		for i := range replicas {
			pod := template.DeepCopy()
			pod.Name = fmt.Sprint(template.Name, "-", i)
			if ownDisks {
				mount(pod, g.boundClaim(pod.Namespace, pod.Name, corev1.ReadWriteOnce, true))
			}
			g.Pods = append(g.Pods, pod)
			g.Uses[pod.Namespace+"/"+pod.Name] = slices.Clone(g.used)
		}
		pods -= replicas
	}
}

// pod returns a pod with labels and a size, and no rules.
func (g *generator) pod(name string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{keyApp: pick(g, apps...)}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{
			container("main", pick(g, "0", "250m", "500m", "500m", "1", "1", "1500m", "3"), pick(g, "0", "256Mi", "512Mi", "1Gi", "3Gi")),
		}},
	}
	if g.use(Namespaces, .35) {
		pod.Namespace = otherNamespace
	}
	if g.enabled[MatchLabelKeys] && g.chance(.8) {
		pod.Labels[keyVersion] = pick(g, "1", "2")
	}
	return pod
}

func container(name, cpu, memory string) corev1.Container {
	return corev1.Container{Name: name, Image: "app", Resources: corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)},
	}}
}

func (g *generator) pendingPod(name string) *corev1.Pod {
	pod := g.pod(name)
	g.addResources(&pod.Spec)
	g.addNodeRules(pod)
	g.addTopologyRules(pod)
	g.addPreferences(pod)
	g.addVolumes(pod)
	if g.use(HostPorts, .5) {
		g.addHostPort(&pod.Spec)
	}
	if g.use(Priorities, .7) {
		pod.Spec.Priority = new(int32(100 * g.between(-1, 2)))
	}
	if g.use(Unplaceable, .15) {
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/wait"}}
	}
	if g.use(Unplaceable, .15) {
		mount(pod, "missing")
	}
	return pod
}

func (g *generator) addResources(spec *corev1.PodSpec) {
	main := &spec.Containers[0].Resources
	switch {
	case g.use(InitContainers, .6):
		sidecar := container("sidecar", "250m", "128Mi")
		sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		setup := container("setup", pick(g, "500m", "1750m"), "512Mi")
		spec.InitContainers = pick(g, []corev1.Container{sidecar, setup}, []corev1.Container{setup, sidecar}, []corev1.Container{setup})
	case g.use(PodLevelRequests, .6):
		cpu := main.Requests.Cpu().DeepCopy()
		cpu.Add(resource.MustParse("500m"))
		spec.Resources = &corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: cpu}}
		if g.chance(.4) {
			spec.Resources = &corev1.ResourceRequirements{Limits: spec.Resources.Requests}
			delete(main.Requests, corev1.ResourceCPU)
		}
	case g.chance(.15):
		main.Limits, main.Requests = main.Requests, nil
	}
	if g.use(GPUs, .4) {
		if main.Limits == nil {
			main.Limits = corev1.ResourceList{}
		}
		main.Limits[gpu] = count(1)
	}
}

func (g *generator) addHostPort(spec *corev1.PodSpec) {
	number := pick[int32](g, 80, 80, 443)
	port := corev1.ContainerPort{ContainerPort: number, HostPort: number, Protocol: pick(g, "", "", corev1.ProtocolUDP), HostIP: pick(g, "", "", "10.0.0.1", "10.0.0.2")}
	if spec.HostNetwork = g.chance(.25); spec.HostNetwork {
		port.HostPort = 0
	}
	holder := &spec.Containers[0]
	if len(spec.InitContainers) > 0 && g.chance(.5) {
		holder = &spec.InitContainers[0]
	}
	holder.Ports = []corev1.ContainerPort{port}
}

func (g *generator) addNodeRules(pod *corev1.Pod) {
	if g.use(NodeSelectors, .5) {
		key, values := g.nodeLabel()
		pod.Spec.NodeSelector = map[string]string{key: pick(g, values...)}
	}
	if g.use(OldLabelNames, .5) {
		pod.Spec.NodeSelector = pick(g,
			map[string]string{corev1.LabelFailureDomainBetaZone: pick(g, g.zones...)},
			map[string]string{"beta.kubernetes.io/arch": "amd64"},
			map[string]string{corev1.LabelInstanceType: "t0"})
	}
	if g.use(NodeAffinity, .6) {
		required := &corev1.NodeSelector{}
		for range pick(g, 1, 1, 2) {
			required.NodeSelectorTerms = append(required.NodeSelectorTerms, g.nodeTerm())
		}
		affinity(pod).NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}
	}
	if g.use(Taints, .6) {
		pod.Spec.Tolerations = []corev1.Toleration{pick(g,
			corev1.Toleration{Operator: corev1.TolerationOpExists},
			corev1.Toleration{Key: dedicated.Key, Value: dedicated.Value},
			corev1.Toleration{Key: dedicated.Key, Value: "other"},
			corev1.Toleration{Key: dedicated.Key, Operator: corev1.TolerationOpExists, Effect: dedicated.Effect},
			corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: draining.Effect})}
	}
}

// nodeLabel returns a key that nodes may have, and its values.
func (g *generator) nodeLabel() (string, []string) {
	values := map[string][]string{
		corev1.LabelTopologyZone: g.zones, corev1.LabelArchStable: architectures,
		constraints.LabelCapacityType: {instancetype.OnDemand, instancetype.OnDemand, instancetype.Spot},
		constraints.LabelPool:         {"p0", pick(g, g.Pools...).Name},
		keyTier:                       {"front", "back"}, keyRack: racks, keyTeam: {"red", "blue"},
	}
	key := pick(g, corev1.LabelTopologyZone, corev1.LabelTopologyZone, corev1.LabelArchStable, constraints.LabelCapacityType, constraints.LabelPool)
	if g.use(OwnLabels, .5) {
		key = pick(g, keyTier, keyRack, keyRack, keyTeam)
	}
	return key, values[key]
}

func (g *generator) nodeTerm() corev1.NodeSelectorTerm {
	var term corev1.NodeSelectorTerm
	for range pick(g, 1, 1, 2) {
		key, values := g.nodeLabel()
		test := corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: some(g, values...)}
		switch g.between(0, 9) {
		case 0, 1:
			test.Operator, test.Values = corev1.NodeSelectorOpNotIn, []string{pick(g, values...)}
		case 2:
			test = corev1.NodeSelectorRequirement{Key: pick(g, keyGeneration, keyRack, keyTeam), Operator: pick(g, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist)}
		case 3:
			test = corev1.NodeSelectorRequirement{Key: keyGeneration, Operator: pick(g, corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt), Values: []string{"2"}}
		case 4:
			test = corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: pick(g, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn), Values: []string{"n0"}}
			if g.chance(.5) {
				test.Key = metav1.ObjectNameField
				term.MatchFields = append(term.MatchFields, test)
				continue
			}
		}
		term.MatchExpressions = append(term.MatchExpressions, test)
	}
	return term
}

func affinity(pod *corev1.Pod) *corev1.Affinity {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	return pod.Spec.Affinity
}
